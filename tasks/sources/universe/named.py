"""Today's members of a named universe, from each of its sources in turn."""

import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path

import pandas as pd

from storage.schemas.market import LISTED_FACTS
from tasks.sources.files.settings import FileSettings
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.providers import describe_failure, get, http_status, within
from tasks.sources.universe.listing import from_table, listing_of, read_listing, spell_for_provider

SP500_URL = "https://raw.githubusercontent.com/datasets/s-and-p-500-companies/main/data/constituents.csv"
JPX_FOLDER = "https://www.jpx.co.jp/markets/statistics-equities/misc/tvdivq0000001vg2-att"
# FinanceDataReader's copy of KRX's listing. The library asks only for the latest day's file, which is often late.
KRX_FOLDER = "https://raw.githubusercontent.com/FinanceData/fdr_krx_data_cache/refs/heads/master/data/listing/krx"
KRX_DAYS_BACK = 60
# FinanceDataReader deletes the dot of a share class, which Yahoo spells with a hyphen.
SHARE_CLASSES = {"BRKB": "BRK-B", "BFB": "BF-B"}
# A listing can take dozens of requests.
TIMEOUTS_PER_LISTING = 4
# Worse than a stored list, however old.
LAST_RESORT = "Naver's Tokyo list, which includes funds"


@dataclass(frozen=True)
class Download:
    """A source's listing, or an empty one and the cause."""

    origin: str
    listing: pd.DataFrame
    failure: str = ""
    age_days: int = 0


# Gives the listing for a day, and how many days older than that it is known to be.
Reader = Callable[[SourceSettings, pd.Timestamp], tuple[pd.DataFrame, int]]


def download_listings(
    name: str, source: SourceSettings, day: pd.Timestamp, has_stored_list: bool
) -> Iterator[Download]:
    """What each source gives, the best first. The next is asked only if the caller goes on."""
    for origin, read in SOURCES[name].items():
        if has_stored_list and origin == LAST_RESORT:
            continue
        try:
            listing, age_days = within(TIMEOUTS_PER_LISTING * source.timeout_seconds, partial(read, source, day))
        except Exception as error:
            # The library fails in many ways, down to UnboundLocalError.
            yield Download(origin, listing_of([]), describe_failure(error))
        else:
            yield Download(origin, listing, "" if len(listing) else "no tickers", age_days)


def _from_url(url: str, source: SourceSettings, day: pd.Timestamp) -> tuple[pd.DataFrame, int]:
    body, content_type = get(url, source.timeout_seconds)
    if "html" in content_type or body.lstrip().startswith(b"<"):
        raise ValueError("a web page in place of a listing")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, url.rpartition("/")[2])
        path.write_bytes(body)
        return spell_for_provider(read_listing(path, source.provider, FileSettings())[["ticker", *LISTED_FACTS]]), 0


def _from_krx_cache(market_id: str, source: SourceSettings, day: pd.Timestamp) -> tuple[pd.DataFrame, int]:
    for age_days in range(KRX_DAYS_BACK + 1):
        try:
            body, _ = get(f"{KRX_FOLDER}/{day - pd.Timedelta(days=age_days):%Y-%m-%d}.csv", source.timeout_seconds)
            break
        except OSError as error:
            if http_status(error) != HTTPStatus.NOT_FOUND or age_days == KRX_DAYS_BACK:
                raise
    table = pd.read_csv(io.BytesIO(body), dtype=str, keep_default_na=False)
    return from_table(table[table["MarketId"] == market_id], source.provider), age_days


def _sp500_from_wikipedia(source: SourceSettings, day: pd.Timestamp) -> tuple[pd.DataFrame, int]:
    from tasks.sources.prices.fdr import list_market

    return from_table(list_market("S&P500"), source.provider).replace({"ticker": SHARE_CLASSES}), 0


def _tse_from_naver(source: SourceSettings, day: pd.Timestamp) -> tuple[pd.DataFrame, int]:
    from tasks.sources.prices.fdr import list_market

    table = list_market("TSE")
    return listing_of(list(table["Symbol"] + ".T"), list(table["Name"])), 0


SOURCES: dict[str, dict[str, Reader]] = {
    "sp500": {"the list on GitHub": partial(_from_url, SP500_URL), "Wikipedia": _sp500_from_wikipedia},
    "kospi": {"FinanceDataReader's copy of KRX's list": partial(_from_krx_cache, "STK")},
    "kosdaq": {"FinanceDataReader's copy of KRX's list": partial(_from_krx_cache, "KSQ")},
    "tse": {
        "JPX's data_j.xlsx": partial(_from_url, f"{JPX_FOLDER}/data_j.xlsx"),
        "JPX's data_j.xls": partial(_from_url, f"{JPX_FOLDER}/data_j.xls"),
        LAST_RESORT: _tse_from_naver,
    },
}
