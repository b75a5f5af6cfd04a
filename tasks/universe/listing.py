"""Reads a listing: JPX's, KRX's, any table with a ticker column, or one ticker on each line."""

from pathlib import Path

import pandas as pd

from storage.errors import DataError, SettingsError
from tasks.files.cells import read_rows
from tasks.files.vocabulary import header_key
from tasks.universe.settings import NAMED_UNIVERSES

# Headers in order of preference, lower case and without spaces or punctuation.
TICKER_HEADERS = (
    *("ticker", "tickers", "symbol", "symbols", "code"),
    *("コード", "銘柄コード", "localcode", "종목코드", "단축코드"),
)
NAME_HEADERS = (
    *("name", "security", "company", "companyname"),
    *("銘柄名", "nameenglish", "종목명", "한글종목약명", "회사명"),
)
KRX_MARKET_HEADERS = ("marketid", "시장구분", "market")
JPX_SECTION_HEADERS = ("市場商品区分", "sectionproducts")
YAHOO_SUFFIXES = {"STK": ".KS", "KOSPI": ".KS", "유가": ".KS", "KSQ": ".KQ", "KOSDAQ": ".KQ", "코스닥": ".KQ"}
# Leaves out funds, REITs and the professionals' market.
JPX_STOCKS = r"株式|^(?:Prime|Standard|Growth)"
LAST_HEADER_ROW = 20


def check_listing_file(path: Path) -> Path:
    if not path.is_file():
        raise SettingsError(f"universe.members: {path} is not a file, nor one of {', '.join(NAMED_UNIVERSES)}.")
    return path


def read_listing(path: Path, provider: str) -> pd.DataFrame:
    rows = read_rows(path)
    for number, row in enumerate(rows[:LAST_HEADER_ROW]):
        if any(header_key(cell) in TICKER_HEADERS for cell in row):
            listing = from_table(pd.DataFrame(rows[number + 1 :], columns=row), provider)
            break
    else:
        if len(rows) > 1 and len(rows[0]) > 1:
            raise DataError(f"{path.name} has no column of tickers: head one with ticker, symbol or code.")
        listing = from_table(pd.DataFrame({"ticker": [cell for row in rows for cell in row]}), provider)
    if listing.empty:
        raise DataError(f"{path.name} lists no tickers.")
    return listing


def from_table(table: pd.DataFrame, provider: str) -> pd.DataFrame:
    """`ticker`, as the provider spells it, and `name`."""
    codes, market = _column(table, TICKER_HEADERS), _column(table, KRX_MARKET_HEADERS)
    suffixes = market.str.split().str[0].map(YAHOO_SUFFIXES)
    section = _column(table, JPX_SECTION_HEADERS)
    if section.any():
        # Five characters mark a preferred share, which Yahoo lacks.
        codes = (codes + ".T").where(section.str.contains(JPX_STOCKS) & (codes.str.len() == 4), "")
    elif suffixes.notna().any() or provider == "fdr" or _column(table, ("종목코드", "단축코드")).any():
        # Spreadsheets drop the leading zeros of Korean codes.
        codes = codes.mask(codes.str.fullmatch(r"\d{1,5}"), codes.str.zfill(6))
        if provider == "yahoo" and suffixes.notna().any():
            codes = codes.mask(codes.str.len() == 6, (codes + suffixes.astype(str)).fillna(""))
    return listing_of(list(codes), list(_column(table, NAME_HEADERS)))


def listing_of(tickers: list[str], names: list[str] | None = None) -> pd.DataFrame:
    listing = pd.DataFrame({"ticker": [ticker.strip().upper() for ticker in tickers], "name": names or ""}, dtype=str)
    listing["name"] = listing["name"].mask(listing["name"] == "")
    return listing[listing["ticker"] != ""].drop_duplicates("ticker").sort_values("ticker", ignore_index=True)


def _column(table: pd.DataFrame, headers: tuple[str, ...]) -> pd.Series:
    """The first of these columns that the table has, as text, or blanks."""
    found = [header_key(str(header)) for header in table.columns]
    for header in headers:
        if header in found:
            return table.iloc[:, found.index(header)].astype(str).fillna("").str.normalize("NFKC").str.strip()
    return pd.Series("", table.index, str)
