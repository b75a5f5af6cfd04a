"""Reads what the user holds, from a table as a broker or a spreadsheet saves it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from tasks.sources.files.cells import naming_errors, open_sheets
from tasks.sources.files.listing import read_file
from tasks.sources.files.numbers import MARKS, find_decimal_mark, read_number
from tasks.sources.files.settings import FileSettings
from tasks.sources.files.sheet import Row, cell_text, excerpt, pad
from tasks.sources.files.tickers import TickerIndex, clean_ticker
from tasks.sources.files.vocabulary import header_key
from tasks.sources.universe.listing import NAME_HEADERS, TICKER_HEADERS

# In order of preference. Some brokers give only the company's name.
STOCK_HEADERS = (*TICKER_HEADERS, "종목번호", "証券コード", "stock", *NAME_HEADERS, "종목", "銘柄")
SHARES_HEADERS = (
    *("shares", "quantity", "qty", "qtyquantity", "sharesheld", "numberofshares", "position", "units"),
    *("보유수량", "잔고수량", "수량", "보유주식수", "주식수", "보유량", "잔고"),
    *("保有株数", "保有数量", "株数", "数量"),
)
UNIT = re.compile(r"[(\[（].*")
TOTAL = re.compile(r"(account|grand|sub)?totals?|합계|총계|소계|合計|総合計|小計")
# More than any company has issued.
MAX_SHARES = 1e12


def read_holdings(source: Path | pd.DataFrame, names: Mapping[str, str], files: FileSettings) -> dict[str, float]:
    """The shares of each ticker. `names` has the known tickers, to which any spelling or company name is matched."""
    with naming_errors(source.name if isinstance(source, Path) else "holdings"):
        if isinstance(source, pd.DataFrame):
            return _read_rows(_rows_of(source), names, ".")
        sheets = [list(sheet.rows()) for sheet in open_sheets(*read_file(source), files.encodings)]
        tables = [rows for rows in sheets if any(map(_find_columns, rows))]
        if len(tables) > 1:
            raise DataError(f"{len(tables)} of its sheets have holdings: keep one, or put them all on one.")
        return _read_rows(tables[0] if tables else [], names, MARKS.get(files.decimal_mark, ""))


def _rows_of(frame: pd.DataFrame) -> list[Row]:
    frame = frame.reset_index(drop=not any(frame.index.names)).astype(object).fillna("")
    return [list(map(cell_text, row)) for row in [frame.columns, *frame.to_numpy()]]


def _read_rows(rows: list[Row], names: Mapping[str, str], mark: str) -> dict[str, float]:
    index, by_name = TickerIndex(names), _tickers_by_name(names)
    lines = list(_lines(rows))
    mark = mark or _decimal_mark([count for _, _, count in lines], rows)
    holdings: dict[str, float] = defaultdict(float)
    for number, stock, count in lines:
        ticker, shares = index.find(stock) or by_name.get(header_key(stock)), read_number(count, mark)
        if not ticker and (shares is None or TOTAL.fullmatch(header_key(stock))):
            # A footnote, a total or the cash.
            continue
        if not stock:
            raise DataError(f"row {number} has {count} shares of no ticker: name it, or delete the row.")
        if shares is None or not 0 <= shares <= MAX_SHARES:
            raise DataError(
                f"row {number} has {excerpt(count)} shares of {excerpt(stock)}: write a count of 0 or more. "
                "The account is long only, so leave short positions out."
            )
        holdings[ticker or clean_ticker(stock)] += shares
    return {ticker: shares for ticker, shares in holdings.items() if shares}


def _lines(rows: list[Row]) -> Iterable[tuple[int, str, str]]:
    """The number, the stock and the count of each row under a header. A file may have a table for each account."""
    columns = None
    for number, row in enumerate(rows, 1):
        if found := _find_columns(row):
            columns = found
        elif columns and not any(TOTAL.fullmatch(header_key(cell)) for cell in row[:1]):
            stock, count = (pad(row, max(columns) + 1)[column] for column in columns)
            yield number, stock, count
    if not columns:
        raise DataError("it has no table of holdings: head one column with ticker, and another with shares.")


def _find_columns(row: Row) -> tuple[int, int] | None:
    keys = [header_key(UNIT.sub("", cell)) for cell in row]
    stocks, counts = ([keys.index(name) for name in known if name in keys] for known in (STOCK_HEADERS, SHARES_HEADERS))
    return (stocks[0], counts[0]) if stocks and counts else None


def _decimal_mark(counts: list[str], rows: list[Row]) -> str:
    """Brokers give fractions of a share to three places, so 1.500 is read only if other numbers show the mark."""
    others = pa.array([cell for row in rows for cell in row], pa.string())
    is_whole = all(re.fullmatch(r"[^.]*", count) for count in counts)
    return find_decimal_mark([pa.array(counts, pa.string())], [others], "auto", "." if is_whole else "")


def _tickers_by_name(names: Mapping[str, str]) -> dict[str, str]:
    """Each company name's ticker, unless several share the name."""
    keys = pd.Series({ticker: header_key(name) for ticker, name in names.items() if isinstance(name, str)}, dtype=str)
    return {key: str(ticker) for ticker, key in keys.drop_duplicates(keep=False).items() if key}
