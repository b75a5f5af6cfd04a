"""Daily bars through FinanceDataReader: Korean stocks from Naver, KRX's indices, and Yahoo's symbols."""

import re
import sys
from types import SimpleNamespace

import FinanceDataReader
import pandas as pd
import requests

from tasks.sources.prices.replies import NoBars, check_symbol

KOREAN_CODE = re.compile(r"(\d{4}[0-9A-Z]{2})(\.K[SQ])?", re.IGNORECASE)


def _get_checked(url: str) -> requests.Response:
    reply = requests.get(url)
    reply.raise_for_status()
    return reply


# The library ignores Naver's status, so a 429 would pass for an empty reply.
vars(sys.modules["FinanceDataReader.naver.data"])["requests"] = SimpleNamespace(get=_get_checked)
# These print their failed replies, and redirecting stdout isn't safe among threads.
for module in ("naver.data", "naver.listing"):
    vars(sys.modules[f"FinanceDataReader.{module}"])["print"] = lambda *args: None


def list_market(market: str) -> pd.DataFrame:
    return FinanceDataReader.StockListing(market)


def gives_ranges(ticker: str) -> bool:
    """Whether a download keeps to the dates asked for. Naver sends all that it has."""
    return not KOREAN_CODE.fullmatch(ticker)


def download(ticker: str, start: pd.Timestamp, last_close: pd.Timestamp, timeout: float) -> pd.DataFrame:
    check_symbol(ticker)
    code = KOREAN_CODE.fullmatch(ticker)
    tomorrow = pd.Timestamp.now().normalize() + pd.Timedelta(days=1)
    reply = FinanceDataReader.DataReader(f"NAVER:{code[1]}" if code else ticker, start - pd.Timedelta(days=1), tomorrow)
    if reply.empty:
        raise NoBars("an empty reply")
    # An index comes as a file for each year, and one that fails is skipped in silence.
    if reply.attrs.get("data") == "INDEX" and reply.index.year.to_series().diff().max() > 1:
        raise NoBars("a reply with a year missing")
    return reply
