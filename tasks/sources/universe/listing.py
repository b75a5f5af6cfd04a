"""Reads a listing: JPX's, KRX's, any table with a ticker column, or one ticker on each line.

A listing has `ticker`, `name` and `industry`. A dated one has a row for each span of membership, with its
`first_date`, its `last_date` or both. A null date leaves that end open.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError, SettingsError
from storage.schemas.market import LISTED_FACTS
from tasks.sources.files.cells import naming_errors, read_rows
from tasks.sources.files.dates import is_date, read_days
from tasks.sources.files.settings import FileSettings
from tasks.sources.files.sheet import Row, excerpt
from tasks.sources.files.tickers import clean_ticker
from tasks.sources.files.vocabulary import header_key
from tasks.sources.universe.settings import NAMED_UNIVERSES

# Headers in order of preference, lower case and without spaces or punctuation.
TICKER_HEADERS = (
    *("ticker", "tickers", "symbol", "symbols", "code", "tic", "cotic", "ric", "instrument"),
    *("コード", "銘柄コード", "localcode", "종목코드", "단축코드"),
)
NAME_HEADERS = (
    *("name", "security", "company", "companyname"),
    *("銘柄名", "nameenglish", "종목명", "한글종목약명", "회사명"),
)
INDUSTRY_HEADERS = ("33業種区分", "33sectorname", "業種", "업종명", "업종", "gicssector", "sector", "industry")
KRX_MARKET_HEADERS = ("marketid", "시장구분", "market")
JPX_SECTION_HEADERS = ("市場商品区分", "sectionproducts")
YAHOO_SUFFIXES = {"STK": ".KS", "KOSPI": ".KS", "유가": ".KS", "KSQ": ".KQ", "KOSDAQ": ".KQ", "코스닥": ".KQ"}
# Leaves out funds, REITs and the professionals' market.
JPX_STOCKS = r"株式|^(?:Prime|Standard|Growth)"
LAST_HEADER_ROW = 20


def _date_headers(words: str) -> tuple[str, ...]:
    """Each word alone, and as in start_date, Date added or valid_from."""
    forms = ("{}", "{}date", "date{}", "{}day", "{}on", "{}dt", "{}datetime", "{}일", "{}일자", "{}日", "{}年月日")
    prefixes = ("", "member", "membership", "mbr", "index", "valid", "effective")
    return tuple(prefix + form.format(word) for word in words.split() for form in forms for prefix in prefixes)


FIRST_DATE_HEADERS = _date_headers("start first from begin since in joined inclusion 시작 편입 開始 採用 組入")
LAST_DATE_HEADERS = _date_headers(
    "end ending last to thru through until out left removed removal deleted deletion dropped exclusion "
    "delisted delisting 종료 편출 제외 상장폐지 폐지 終了 除外 上場廃止"
)
# Without "date", these head a watchlist's prices.
FIRST_DATE_HEADERS += ("entrydate",)
LAST_DATE_HEADERS += ("exitdate", "stopdate")
# Lists of today's members have these too, so they begin a span only beside a column that ends it.
JOINING_DATE_HEADERS = _date_headers("added addition listed listing list ipo 상장 上場")
OPEN_END = re.compile(r"|0+|na[nt]?|none|null|present|current|now|today|active|open|ongoing|현재|現在|.*9999.*")
# As in Qlib's instrument files, which have no header.
HEADERLESS_SPAN = ["ticker", "first_date", "last_date"]

# Other vendors' spellings, and what each is at Yahoo. FinanceDataReader takes Yahoo's spellings too.
VENDOR_SPELLINGS = {
    r" EQUITY$|^(NASDAQ|NYSE|AMEX|KRX):": "",
    r"( U[SNWQ]|\.(US|O|OQ|N))$": "",
    r"^([A-Z]{1,5})[./_ ]([ABC])$": r"\1-\2",
    r"^A(\d{4}[\dA-Z]{2})$": r"\1",
    r"^(\d{4}[\dA-Z]{2}) (K[SQ])$": r"\1.\2",
    r"^(?:TSE|TYO):(\d{3}[\dA-Z])$|^(\d{3}[\dA-Z])[ .]J[PT]$": r"\1\2.T",
}


def check_listing_file(path: Path) -> Path:
    if not path.is_file():
        raise SettingsError(f"universe.members: {path} is not a file, nor one of {', '.join(NAMED_UNIVERSES)}.")
    return path


def read_listing(path: Path, provider: str, files: FileSettings) -> pd.DataFrame:
    rows = read_rows(path, files.encodings)
    with naming_errors(path.name):
        table = _find_table(rows)
        listing = _tickers_and_names(table, provider)
        listing = _in_order(listing.join(_read_spans(table[listing["ticker"] != ""], files.date_order)))
    if listing.empty:
        raise DataError(f"{path.name} lists no tickers.")
    return listing


def from_table(table: pd.DataFrame, provider: str) -> pd.DataFrame:
    """The undated listing in a provider's table."""
    return _in_order(_tickers_and_names(table, provider))


def listing_of(tickers: list[str], names: list[str] | None = None) -> pd.DataFrame:
    tickers = [ticker.strip().upper() for ticker in tickers]
    return _in_order(pd.DataFrame({"ticker": tickers, "name": names or "", "industry": ""}, dtype=str))


def is_dated(listing: pd.DataFrame) -> bool:
    return "first_date" in listing or "last_date" in listing


def spell_for_provider(listing: pd.DataFrame) -> pd.DataFrame:
    """The listing with tickers that can be asked for: BRK.B becomes BRK-B, and 7203 JP Equity becomes 7203.T."""
    tickers = listing["ticker"]
    for pattern, replacement in VENDOR_SPELLINGS.items():
        tickers = pd.Series([re.sub(pattern, replacement, ticker) for ticker in tickers], listing.index, str)
    return _in_order(listing.assign(ticker=tickers))


def _find_table(rows: list[Row]) -> pd.DataFrame:
    for number, row in enumerate(rows[:LAST_HEADER_ROW]):
        if any(header_key(cell) in TICKER_HEADERS for cell in row):
            return pd.DataFrame(rows[number + 1 :], columns=row)
    width = len(rows[0]) if rows else 0
    if width == len(HEADERLESS_SPAN) and is_date(rows[0][1]) and not rows[0][1].isdigit():
        return pd.DataFrame(rows, columns=HEADERLESS_SPAN)
    if len(rows) > 1 and width > 1:
        raise DataError("it has no column of tickers: head one with ticker, symbol or code.")
    return pd.DataFrame({"ticker": [cell for row in rows for cell in row]})


def _tickers_and_names(table: pd.DataFrame, provider: str) -> pd.DataFrame:
    """A row for each of the table's. The ticker is blank where the provider has no such stock."""
    codes, market = _column(table, TICKER_HEADERS).map(clean_ticker).astype(str), _column(table, KRX_MARKET_HEADERS)
    suffixes = market.str.split().str[0].map(YAHOO_SUFFIXES)
    section = _column(table, JPX_SECTION_HEADERS)
    if section.any():
        # Five characters mark a preferred share, which Yahoo lacks.
        codes = (codes + ".T").where(section.str.contains(JPX_STOCKS) & (codes.str.len() == 4), "")
    elif _has_column(table, ("コード", "銘柄コード")):
        codes = codes.mask(codes.str.len() == 4, codes + ".T")
    elif suffixes.notna().any() or provider == "fdr" or _has_column(table, ("종목코드", "단축코드")):
        # Spreadsheets drop the leading zeros of Korean codes.
        codes = codes.mask(codes.str.fullmatch(r"\d{1,5}"), codes.str.zfill(6))
        if provider == "yahoo" and suffixes.notna().any():
            codes = codes.mask(codes.str.len() == 6, (codes + suffixes.astype(str)).fillna(""))
    return pd.DataFrame(
        {"ticker": codes, "name": _column(table, NAME_HEADERS), "industry": _column(table, INDUSTRY_HEADERS)}
    )


def _read_spans(table: pd.DataFrame, date_order: str) -> pd.DataFrame:
    """`first_date` and `last_date`, of which the table may have one or neither."""
    has_ends = _has_column(table, LAST_DATE_HEADERS) and not _are_prices(table)
    first_headers = FIRST_DATE_HEADERS + JOINING_DATE_HEADERS if has_ends else FIRST_DATE_HEADERS
    cells = pd.DataFrame(index=table.index)
    if _has_column(table, first_headers):
        cells["first_date"] = _column(table, first_headers)
    if has_ends:
        cells["last_date"] = _column(table, LAST_DATE_HEADERS)
    if cells.empty:
        return cells

    # Both columns at once, so that either can show which part is the day.
    texts = cells.stack()
    texts = texts[[not OPEN_END.fullmatch(header_key(text)) for text in texts]]
    days = read_days(pa.array(texts.tolist(), pa.string()), date_order)[0] if len(texts) else np.empty(0)
    tickers = _column(table, TICKER_HEADERS)
    if np.isnan(days).any():
        (row, _), text = next(iter(texts[np.isnan(days)].items()))
        raise DataError(f"{tickers[row]} has {excerpt(text)} for a date: write it as YYYY-MM-DD, or leave it blank.")
    dates = pd.Series(pd.to_datetime(days, unit="D"), texts.index).unstack()
    spans = dates.reindex(index=cells.index, columns=cells.columns).astype("datetime64[us]")
    if len(spans.columns) == 2 and (is_reversed := spans["last_date"] < spans["first_date"]).any():
        row = is_reversed.idxmax()
        first, last = cells.loc[row]
        raise DataError(f"{tickers[row]} ends on {last}, before it begins on {first}: correct that row.")
    return spans


def _are_prices(table: pd.DataFrame) -> bool:
    """Whether the column that seems to end the spans is a screener's Last price."""
    return _has_column(table, ("last",)) and not _has_column(table, FIRST_DATE_HEADERS)


def _in_order(listing: pd.DataFrame) -> pd.DataFrame:
    """Sorted, without blank tickers or repeats, and with null for a blank name or industry."""
    key = [column for column in listing.columns if column not in LISTED_FACTS]
    listing = listing.assign(**{fact: listing[fact].mask(listing[fact] == "") for fact in LISTED_FACTS})
    return listing[listing["ticker"] != ""].drop_duplicates(key).sort_values(key, ignore_index=True)


def _has_column(table: pd.DataFrame, headers: tuple[str, ...]) -> bool:
    return any(header_key(str(header)) in headers for header in table.columns)


def _column(table: pd.DataFrame, headers: tuple[str, ...]) -> pd.Series:
    """The first of these columns that the table has, as text, or blanks."""
    found = [header_key(str(header)) for header in table.columns]
    for header in headers:
        if header in found:
            return table.iloc[:, found.index(header)].astype(str).fillna("").str.normalize("NFKC").str.strip()
    return pd.Series("", table.index, str)
