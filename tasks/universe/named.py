"""Today's members of a named universe, from the first of its sources that answers."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from storage.errors import SourceError
from tasks.files.settings import FileSettings
from tasks.prices.settings import SourceSettings
from tasks.providers import describe_failure, get, within
from tasks.universe.listing import from_table, listing_of, read_listing, spell_for_provider

SP500_URL = "https://raw.githubusercontent.com/datasets/s-and-p-500-companies/main/data/constituents.csv"
JPX_URL = "https://www.jpx.co.jp/markets/statistics-equities/misc/tvdivq0000001vg2-att/data_j.xls"
# FinanceDataReader deletes the dot of a share class, which Yahoo spells with a hyphen.
SHARE_CLASSES = {"BRKB": "BRK-B", "BFB": "BF-B"}
# A listing can take dozens of requests.
TIMEOUTS_PER_LISTING = 4
# No index or exchange loses this much overnight, so the reply was cut short.
LARGEST_SHRINK = 0.2


def _from_url(url: str, source: SourceSettings) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, url.rpartition("/")[2])
        body, content_type = get(url, source.timeout_seconds)
        if "html" in content_type or body.lstrip().startswith(b"<"):
            raise ValueError("a web page in place of a listing")
        path.write_bytes(body)
        return read_listing(path, source.provider, FileSettings())[["ticker", "name"]]


def _from_fdr(market: str, source: SourceSettings) -> pd.DataFrame:
    from tasks.prices.fdr import list_market

    return from_table(list_market(market), source.provider)


def _sp500_from_csv(source: SourceSettings) -> pd.DataFrame:
    return spell_for_provider(_from_url(SP500_URL, source))


def _sp500_from_wikipedia(source: SourceSettings) -> pd.DataFrame:
    return _from_fdr("S&P500", source).replace({"ticker": SHARE_CLASSES})


def _tse_from_naver(source: SourceSettings) -> pd.DataFrame:
    from tasks.prices.fdr import list_market

    table = list_market("TSE")
    return listing_of(list(table["Symbol"] + ".T"), list(table["Name"]))


SOURCES: dict[str, list[Callable[[SourceSettings], pd.DataFrame]]] = {
    "sp500": [_sp500_from_csv, _sp500_from_wikipedia],
    "kospi": [partial(_from_fdr, "KOSPI")],
    "kosdaq": [partial(_from_fdr, "KOSDAQ")],
    "tse": [partial(_from_url, JPX_URL), _tse_from_naver],
}


def download_listing(name: str, source: SourceSettings, last_count: int) -> pd.DataFrame:
    causes = []
    for read in SOURCES[name]:
        try:
            listing = within(TIMEOUTS_PER_LISTING * source.timeout_seconds, partial(read, source))
        except Exception as error:
            # The library fails in many ways, down to UnboundLocalError.
            causes.append(describe_failure(error))
            continue
        if len(listing) and len(listing) >= (1 - LARGEST_SHRINK) * last_count:
            return listing
        causes.append(f"only {len(listing):,} tickers")
    raise SourceError(", then ".join(dict.fromkeys(causes)))
