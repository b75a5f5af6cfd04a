"""Finds a table's header among its titles, and says which column holds what."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from storage.errors import DataError
from storage.schemas.market import BAR_VALUES
from tasks.sources.files.dates import UNIX_TIME, is_date
from tasks.sources.files.delimited import ENCODING_ADVICE
from tasks.sources.files.limits import MAX_HEADER_ROW
from tasks.sources.files.numbers import read_number
from tasks.sources.files.settings import ColumnSettings
from tasks.sources.files.sheet import Row, Sheet, excerpt, pad
from tasks.sources.files.tickers import TICKER_LIKE
from tasks.sources.files.vocabulary import ADJUSTMENTS, NUMBER_ROLES, find_roles, recognise, vendor_of

ROWS_ABOVE = ROWS_BELOW = 6
MIN_TICKER_SHARE = 0.8
CURRENCIES = ("USD", "KRW", "JPY", "EUR", "GBP", "INR")
# Close_AAPL, AAPL.Close and ('Close', 'AAPL').
JOINED = (
    re.compile(r"\('(?P<field>[^']+)', '(?P<ticker>[^']+)'\)"),
    re.compile(r"\('(?P<ticker>[^']+)', '(?P<field>[^']+)'\)"),
    re.compile(r"(?P<field>(?i:adj[ _.])?[A-Za-z]+)[ _.](?P<ticker>.+)"),
    re.compile(r"(?P<ticker>(?!PREV).+?)[ _.](?P<field>(?i:adj[ _.])?[A-Za-z]+)"),
)

Fields = dict[str, int]


class NoTableError(DataError):
    """A sheet has no header that we know, which in a workbook may just be its cover."""


@dataclass(frozen=True)
class Candidate:
    """A row that may be the header, with its neighbours."""

    index: int
    cells: Row
    above: list[Row]  # nearest first
    below: list[Row]


@dataclass(frozen=True)
class Header:
    index: int
    cells: Row
    start: int  # the first row of data
    roles: Fields  # the date, and whichever other columns of text the table has
    # The price columns of each ticker. The key is "" where the header names no ticker.
    fields: dict[str, Fields] = field(default_factory=dict)
    is_closes_only: bool = False  # whether the columns are headed by tickers alone


def find_price_header(sheet: Sheet, columns: ColumnSettings, is_wide: bool) -> Header:
    for row in _candidates(sheet):
        # A vendor's short headers may be tickers, if the user says so.
        if (header := _price_header(row, columns)) and not (is_wide and vendor_of(header.cells).max_columns):
            return header
    if header := _wide_header(sheet, columns, is_wide):
        return header
    advice = "set columns.date and columns.close, or files.wide=true if each column is a ticker's closes"
    raise _no_header(sheet, "a date and a close", advice)


def find_news_header(sheet: Sheet, columns: ColumnSettings) -> Header:
    for row in _candidates(sheet):
        roles = find_roles(row.cells, columns)
        # A title such as "News,2024-01-09" has a date of its own.
        if "text" in roles and not any(map(is_date, row.cells)):
            date = _date_column(row, roles)
            if date is not None and date != roles["text"][0] and not _has_better_below(row, roles, columns):
                return Header(row.index, row.cells, row.index + 1, _first_columns(roles, date))
    raise _no_header(sheet, "a date and a headline", "set columns.date and columns.text")


def _candidates(sheet: Sheet) -> Iterator[Candidate]:
    rows = sheet.rows()
    window, above = deque(islice(rows, ROWS_BELOW + 1)), deque[Row](maxlen=ROWS_ABOVE)
    for index in range(MAX_HEADER_ROW):
        if not window:
            return
        cells = window.popleft()
        if any(cells) and _lacks_first_header(cells, list(window)):
            cells = ["", *cells]
        if any(cells) and len(cells) >= 2:
            yield Candidate(index, cells, *([pad(row, len(cells)) for row in near] for near in (above, window)))
        above.appendleft(cells)
        window.extend(islice(rows, 1))


def _lacks_first_header(cells: Row, below: list[Row]) -> bool:
    """Whether each row has one cell more than the header, as when R or pandas writes row labels."""
    rows = [row for row in below if any(row)]
    if not rows or any(len(row) != len(cells) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    named = find_roles(cells, ColumnSettings()).get("date")
    if not named:
        return not is_date(cells[0]) and "close" in find_roles(cells, ColumnSettings()) and is_date(rows[0][0])
    return is_date(rows[0][named[0] + 1]) and not is_date(rows[0][named[0]])


def _no_header(sheet: Sheet, needed: str, advice: str) -> NoTableError:
    rows = [row for row in islice(sheet.rows(), MAX_HEADER_ROW) if any(row)]
    if not rows:
        return NoTableError("it is empty: download or export it again.")
    widest = max(rows, key=len)
    advice = "add one above the rows" if all(any(map(is_date, row)) for row in rows) else advice
    if sheet.separator and not all(cell.isascii() for row in rows for cell in row):
        advice += f". If those words look garbled, {ENCODING_ADVICE}"
    return NoTableError(f"no header row names {needed} (it has {excerpt(', '.join(widest))}): {advice}.")


def _first_columns(roles: dict[str, list[int]], date: int) -> Fields:
    return {role: found[0] for role, found in roles.items() if role not in NUMBER_ROLES and found[0] != date} | {
        "date": date
    }


def _has_better_below(row: Candidate, roles: dict[str, list[int]], columns: ColumnSettings) -> bool:
    """Whether a row just below has more of a header's words, so that this one is a title or a group's name."""
    wordy = (cells for cells in row.below[:3] if sum(not cell[-1:].isdigit() for cell in cells) > len(roles))
    return any(len(find_roles(cells, columns)) > len(roles) for cells in wordy)


def _date_column(row: Candidate, roles: dict[str, list[int]]) -> int | None:
    """The column named as the date, else the first that holds dates."""
    named = roles.get("date", []) + roles.get("time", [])
    for column in chain(named, range(len(row.cells))):
        # Under no name, a bare number may as well be a price or a row's index.
        needs_shape = column not in named and row.cells[column].lower() not in ("", "index")
        cells = (cells[column] for cells in row.below)
        has_dates = any(
            (is_date(cell) or UNIX_TIME.fullmatch(cell)) and not (needs_shape and re.fullmatch(r"-?\d+(\.\d+)?", cell))
            for cell in cells
        )
        if has_dates and (column in named or any(len(cells[column]) >= 7 for cells in row.below)):
            return column
    labelled = (column for cells in row.below[:2] for column in find_roles(cells, ColumnSettings()).get("date", []))
    return next(chain(roles.get("date", []), labelled), None)


def _price_header(row: Candidate, columns: ColumnSettings) -> Header | None:
    roles = find_roles(row.cells, columns)
    has_close = "close" in roles or "adj_close" in roles
    joined = {} if has_close else _joined_fields(row.cells)
    date = _date_column(row, roles) if has_close or joined else None
    if date is None or is_date(row.cells[date]) or _has_better_below(row, roles, columns):
        return None
    # yfinance heads its dates with "Price".
    roles = find_roles(row.cells, columns, without=date)
    closes = roles.get("close") or roles.get("adj_close") or [min(found.values()) for found in joined.values()]
    has_data = any(is_date(cells[date]) for cells in row.below)
    has_prices = any(read_number(cells[column]) is not None for cells in row.below for column in closes)
    is_named = recognise(row.cells[date])[0] == "date" or len(set(roles) - set(ADJUSTMENTS)) > 3
    if not closes or (not is_named and has_data and not has_prices):
        return None
    tickers = _ticker_row(row, roles, date, len(closes) > 1)
    fields = joined or _group_fields(row.cells, tickers, roles)
    labels = (cells for cells in row.below[:2] if cells is tickers or _is_label_row(cells, date))
    return Header(row.index, row.cells, row.index + 1 + len(list(labels)), _first_columns(roles, date), fields)


def _is_label_row(cells: Row, date: int) -> bool:
    return recognise(cells[date])[0] == "date" and sum(map(bool, cells)) == 1


def _ticker_row(row: Candidate, roles: dict[str, list[int]], date: int, has_several: bool) -> Row | None:
    """The row over or under the header that gives each column's ticker."""
    priced = [column for role in BAR_VALUES for column in roles.get(role, [])]
    below = row.below[:1]
    labelled = [cells for cells in below + row.above if recognise(cells[date])[0] == "ticker"]
    for cells in labelled + below + row.above[:1]:
        names = {cells[column] for column in priced}
        if not priced or "" in names or is_date(cells[date]):
            continue
        is_sole = cells in below and not cells[date] and len(names) == 1 and "volume" in roles
        is_sole = is_sole and bool(TICKER_LIKE.fullmatch(min(names))) and min(names) not in CURRENCIES
        if cells in labelled or has_several or is_sole:
            return cells
    return None


def _group_fields(header: Row, tickers: Row | None, roles: dict[str, list[int]]) -> dict[str, Fields]:
    if len(roles.get("date", [])) > 1 and len(roles.get("close", [])) > 1:
        raise DataError("it has tables side by side, each with its own dates: save each as a file or a sheet.")
    groups: dict[str, Fields] = {}
    for role in BAR_VALUES:
        for column in roles.get(role, []):
            fields = groups.setdefault(tickers[column] if tickers else "", {})
            if role in fields:
                raise DataError(f"two of its columns are called {excerpt(header[column])}: rename or remove one.")
            fields[role] = column
    for role in ADJUSTMENTS:
        for column in roles.get(role, []):
            groups.get(tickers[column] if tickers else "", {}).setdefault(role, column)
    return groups


def _joined_fields(header: Row) -> dict[str, Fields]:
    groups: dict[str, Fields] = {}
    for column, cell in enumerate(header):
        for found in filter(None, (pattern.fullmatch(cell) for pattern in JOINED)):
            role = recognise(found["field"])[0]
            if role in BAR_VALUES and TICKER_LIKE.fullmatch(found["ticker"]):
                groups.setdefault(found["ticker"], {})[role] = column
                break
    return {ticker: fields for ticker, fields in groups.items() if "close" in fields or "adj_close" in fields}


def _wide_header(sheet: Sheet, columns: ColumnSettings, is_wide: bool) -> Header | None:
    """The row of tickers that is nearest above the data, unless an earlier one also names the date."""
    best = None
    for row in _candidates(sheet):
        roles = find_roles(row.cells, columns)
        date = _date_column(row, roles)
        if date is None:
            continue
        if is_date(row.cells[date]):
            if best:
                break
            continue
        tickers = {cell: column for column, cell in enumerate(row.cells) if column != date and not is_index(cell)}
        if not tickers or len(tickers) < sum(not is_index(cell) for cell in row.cells) - 1:
            continue
        if is_wide or _are_tickers(list(tickers)):
            start = row.index + 1 + any(_is_label_row(cells, date) for cells in row.below[:1])
            fields = {ticker: {"close": column} for ticker, column in tickers.items()}
            best = Header(row.index, row.cells, start, {"date": date}, fields, is_closes_only=True)
        else:
            best = None
        if date in roles.get("date", []) and any(is_date(cells[date]) for cells in row.below[:2]):
            break
    return best


def is_index(cell: str) -> bool:
    return cell in ("", "index") or cell.startswith(("Unnamed: ", "__index_level_"))


def _are_tickers(names: list[str]) -> bool:
    """Whether the headers look like tickers. OPEN and LOW do, but not beside HIGH or VOLUME."""
    if any(recognise(name)[0] in ("high", "volume", "ticker", "text") for name in names) and len(names) < 20:
        return False
    is_lower = len(names) > 1 and all(re.fullmatch(r"[a-z]{1,5}([.-][a-z]+)?", name) for name in names)
    usual = sum(bool(TICKER_LIKE.fullmatch(name)) for name in names)
    return (is_lower and max(map(len, names)) > 2) or usual >= MIN_TICKER_SHARE * len(names)
