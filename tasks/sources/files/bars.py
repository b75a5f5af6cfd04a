"""Reads the bars of one table."""

import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from storage.errors import DataError
from storage.notes import Finding
from storage.schemas.market import BAR_VALUES
from tasks.arrays.grid import Array
from tasks.sources.files import limits
from tasks.sources.files.adjustments import is_steady, is_whole_cents
from tasks.sources.files.dates import as_datetime, read_days, read_iso_days
from tasks.sources.files.header import Fields, Header, is_index
from tasks.sources.files.numbers import find_decimal_mark, is_text, read_numbers, read_ratios, shown_decimal_mark
from tasks.sources.files.reading import UNREADABLE_ROW, UNREADABLE_VALUE, Table, undated_rows
from tasks.sources.files.settings import FileSettings
from tasks.sources.files.sheet import Body, as_text, excerpt
from tasks.sources.files.tickers import UNNAMED_SHEET, clean_ticker, file_stem, restore_zeros, ticker_of_file
from tasks.sources.files.vendors import Vendor
from tasks.sources.files.vocabulary import ADJUSTMENTS, ASIAN, THOUSANDS, find_columns, recognise, vendor_of

CLOSE, ADJ_CLOSE, VOLUME = map(BAR_VALUES.index, ("close", "adj_close", "volume"))
# Shorter runs of dates are rows out of order, and not downloads pasted one below another.
MIN_DOWNLOAD_BARS = 3
# Minus signs mark the down days if they and the falls coincide this often.
MIN_SIGNS_MATCHING = 0.9


@dataclass(frozen=True)
class TickerBars:
    """One security's bars from one table, oldest first."""

    ticker: str
    source: str
    days: Array
    values: Array  # BAR_VALUES by days
    adjustments: dict[str, Array]  # the table's columns of ADJUSTMENTS, where it has no adjusted close
    vendor: Vendor
    name: str | None = None
    security: str = ""  # what tells it from other securities under its ticker
    share_class: str = ""
    extra: dict[str, Array] = field(default_factory=dict)  # the user's own columns


class Numbers(NamedTuple):
    """What a table's rows hold for a ticker, or for each row's own."""

    values: Array  # BAR_VALUES by rows
    is_unreadable: Array
    adjustments: dict[str, Array]


@dataclass
class PriceTable:
    header: Header
    parts: list[TickerBars] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    # Whether its rows are one ticker's bars, oldest first, and no rule had to guess what a date or a number means.
    is_plain: bool = False
    has_decimals: bool = False


def own_ticker(name: str, table: Table) -> str:
    """The ticker of a table that names none."""
    if table.sheet_name and not UNNAMED_SHEET.fullmatch(table.sheet_name):
        return ticker_of_file(table.sheet_name)
    return ticker_of_file(name)


def _folder_if_yearly(name: str, days: Array) -> str:
    """AAPL/2002.csv is a year of its folder's ticker if it holds just that year, and else Tokyo's 2002."""
    folder = PurePosixPath(name).parent
    is_yearly = folder.name and len(days) and {str(as_datetime(day).year) for day in days[[0, -1]]} == {file_stem(name)}
    return str(folder) if is_yearly else name


def read_bars(name: str, table: Table, extra_columns: list[str], settings: FileSettings) -> PriceTable:
    header, result = table.header, PriceTable(table.header)
    _check_holds_closes(name, table)
    body = table.sheet.body(header.start, len(header.cells))
    dates = body.columns[header.roles["date"]]
    days, date_order = read_days(dates, settings.date_order)
    priced = sorted({column for fields in header.fields.values() for column in _prices_of(fields).values()})
    shown = shown_decimal_mark([body.columns[column] for column in priced])
    mark = _guess_decimal_mark(table, body, priced, settings) if shown is None else shown or "."
    dropped = undated_rows(header, body, days)
    rows = np.flatnonzero(~np.isnan(days))
    is_newest_first = bool(np.sign(np.diff(days[rows])).sum() < 0)
    rows = rows[::-1] if is_newest_first else rows
    vendor = vendor_of(header.cells)
    by_date = rows[np.argsort(days[rows], kind="stable")]

    if "" in header.fields:
        own = own_ticker(_folder_if_yearly(name, days[by_date]), table)
        ticker_rows = _rows_by_ticker(header, body, rows, own, vendor)
        unnamed = ticker_rows.pop(("", ""), rows[:0])
        limits.check_limit("it", len(unnamed), limits.MAX_UNREADABLE, "rows with no ticker", "fill them in")
        dropped += [f"{body.place(row)}: no ticker" for row in unnamed.tolist()]
        groups = [(header.fields[""], ticker_rows)]
    else:
        tickers = _clean_tickers(list(header.fields), header, vendor)
        groups = [(own, {(ticker, ""): rows}) for ticker, own in zip(tickers, header.fields.values(), strict=True)]
    extra_at = find_columns(header.cells, extra_columns) if "" in header.fields else {}
    extra = {own: read_ratios(body.columns[column], mark) for own, column in extra_at.items()}
    for fields, ticker_rows in groups:
        numbers = _read_fields(header, body, fields, mark, vendor)
        for (ticker, security), own_rows in ticker_rows.items():
            result.findings += _unreadable_values(table, body, fields, ticker, days, own_rows, numbers.is_unreadable)
            if len(groups) > 1 or header.is_closes_only:
                own_rows = own_rows[~np.isnan(numbers.values[:, own_rows]).all(axis=0)]
            downloads = _split_downloads(own_rows, days)
            for part in downloads:
                source = f"{table.label} from {body.place(part.min())}" if len(downloads) > 1 else table.label
                bars = TickerBars(ticker, source, days[part], *_take(numbers, part, vendor), vendor, security=security)
                company, share_class = (_last_cell(header, body, part, role) for role in ("name", "share_class"))
                own_values = {own: values[part] for own, values in extra.items()}
                result.parts.append(
                    replace(bars, name=company or None, share_class=share_class.upper(), extra=own_values)
                )

    found = list(dict.fromkeys(part.ticker for part in result.parts))
    sole = found[0] if len(found) == 1 else None
    result.findings += [Finding(sole, UNREADABLE_ROW, "dropped", f"{table.label}, {reason}") for reason in dropped]
    result.layout = _describe(table, found, days[by_date], extra_at) | {
        "bars": sum(len(part.days) for part in result.parts),
        "date_order": date_order,
        "decimal_mark": mark,
        "is_newest_first": is_newest_first,
    }
    if len(groups) == len(result.parts) == 1 and shown in ("", ".") and not (result.findings or extra):
        is_in_order = np.array_equal(days, result.parts[0].days) and np.diff(days).all()
        is_as_written = not (numbers.adjustments or (numbers.values[CLOSE] < 0).any())
        result.is_plain = bool(is_in_order and is_as_written and read_iso_days(dates) is not None)
        result.has_decimals = bool(shown)
    return result


def _check_holds_closes(name: str, table: Table) -> None:
    if table.header.is_closes_only and own_ticker(name, table) not in table.header.fields:
        words = re.split(r"[\W_]+", (table.sheet_name or file_stem(name)).lower())
        roles = {recognise(word.removesuffix("s"))[0] for word in words} | {w for w in words if w == "returns"}
        if (other := roles & {"open", "high", "low", "volume", "returns"}) and "close" not in roles:
            raise DataError(f"by its name it holds {min(other)}, and a wide table must hold closes: use a long table.")


def _guess_decimal_mark(table: Table, body: Body, priced: list[int], settings: FileSettings) -> str:
    header = table.header
    others = [cells for column, cells in enumerate(body.columns) if column not in {*priced, *header.roles.values()}]
    names = "".join(header.cells)
    # Korea and Japan write a decimal point, as do those who put commas between English headers.
    is_english = header.cells[header.roles["date"]].lower() not in ("data", "datum", "fecha") and names.isascii()
    customary = "." if ASIAN.search(names) or (table.sheet.separator == "," and is_english) else ""
    return find_decimal_mark([body.columns[column] for column in priced], others, settings.decimal_mark, customary)


def _clean_tickers(cells: list[str], header: Header, vendor: Vendor) -> list[str]:
    limits.check_limit("it", len(cells), limits.MAX_TICKERS, "tickers", "keep fewer, or check columns.ticker")
    longest = max(map(len, cells), default=0)
    limits.check_limit("a ticker", longest, limits.MAX_TICKER_LENGTH, "characters", "check columns.ticker")
    tickers = list(map(clean_ticker, cells))
    if vendor.code_spelling:
        tickers = [found[1] if (found := re.fullmatch(vendor.code_spelling, one)) else one for one in tickers]
    return restore_zeros(tickers, bool(re.search("[가-힣]", "".join(header.cells))))


def _rows_by_ticker(header: Header, body: Body, rows: Array, own: str, vendor: Vendor) -> dict[tuple[str, str], Array]:
    """The rows of each ticker and security, in the order given. `own` is the ticker that the file's name gives."""
    roles = header.roles
    column = next((roles[role] for role in ("ticker", "name", "security") if role in roles), None)
    if column is None or not len(rows):
        return {(own, ""): rows}
    tickers, codes = _distinct_tickers(header, body, column, rows, vendor)
    if len(named := [ticker for ticker in tickers if ticker]) <= 1:
        tickers, codes = [named[0] if named and "ticker" in roles else own], np.zeros(len(rows), int)
    securities = [""]
    if (column := roles.get("security", roles.get("share_class"))) is not None:
        securities, security_codes = _distinct_tickers(header, body, column, rows, vendor)
        codes = codes * len(securities) + security_codes
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    keys = [(tickers[code // len(securities)], securities[code % len(securities)]) for code in codes[order[starts]]]
    limits.check_limit("it", len(keys), limits.MAX_TICKERS, "securities", "keep fewer")
    groups = np.split(rows[order], starts[1:])
    return {(ticker or security, security): group for (ticker, security), group in zip(keys, groups, strict=True)}


def _distinct_tickers(header: Header, body: Body, column: int, rows: Array, vendor: Vendor) -> tuple[list[str], Array]:
    """A column's different tickers, and each row's position among them."""
    distinct = body.text(column).take(rows).dictionary_encode()
    tickers, codes = np.unique(_clean_tickers(distinct.dictionary.to_pylist(), header, vendor), return_inverse=True)
    return tickers.tolist(), codes[distinct.indices.to_numpy()]


def _split_downloads(rows: Array, days: Array) -> list[Array]:
    """A ticker's rows by date: as one part, or one for each download if their days overlap."""
    by_date = rows[np.argsort(days[rows], kind="stable")]
    if np.diff(days[by_date]).all():
        return [by_date]
    starts = np.flatnonzero(np.diff(days[rows]) <= 0) + 1
    lengths = np.diff(starts, prepend=0, append=len(rows))
    return np.split(rows, starts) if np.median(lengths) >= MIN_DOWNLOAD_BARS else [by_date]


def _last_cell(header: Header, body: Body, rows: Array, role: str) -> str:
    if role not in header.roles or not len(rows):
        return ""
    return str(as_text(body.columns[header.roles[role]].slice(rows[-1], 1))[0].as_py())


def _read_fields(header: Header, body: Body, fields: Fields, mark: str, vendor: Vendor) -> Numbers:
    values = np.full((len(BAR_VALUES), len(body.columns[0])), np.nan)
    is_unreadable = np.zeros(values.shape, bool)
    for role, column in _prices_of(fields).items():
        values[BAR_VALUES.index(role)], unreadable = read_numbers(body.columns[column], mark)
        is_unreadable[BAR_VALUES.index(role), unreadable] = True
        if role == "volume" and THOUSANDS.search(header.cells[column]) and "" in header.fields:
            values[VOLUME] *= 1000
    limits.check_limit(
        "it", int(np.count_nonzero(is_unreadable)), limits.MAX_UNREADABLE, "values that aren't numbers", "correct them"
    )
    if "close" not in fields:
        values[CLOSE] = values[ADJ_CLOSE]
    elif (values[CLOSE] < 0).any() and (vendor.has_signed_prices or _has_plus_signs(body, fields["close"])):
        np.abs(values, out=values)
    adjustments = {role: read_ratios(body.columns[fields[role]], mark) for role in _adjustments_of(header, fields)}
    return Numbers(values, is_unreadable, adjustments)


def _prices_of(fields: Fields) -> Fields:
    return {role: column for role, column in fields.items() if role in BAR_VALUES}


def _adjustments_of(header: Header, fields: Fields) -> list[str]:
    """The roles that are needed to adjust the closes: none, if the vendor has done that."""
    if "factor" in fields and vendor_of(header.cells).is_scaled:
        return ["factor"]
    if "adj_close" in fields or "close" not in fields or recognise(header.cells[fields["close"]])[0] == "adj_close":
        return []
    return [role for role in ADJUSTMENTS if role in fields]


def _has_plus_signs(body: Body, column: int) -> bool:
    return is_text(body.columns[column]) and bool(pc.any(pc.starts_with(body.text(column), "+")).as_py())


def _take(numbers: Numbers, rows: Array, vendor: Vendor) -> tuple[Array, dict[str, Array]]:
    """One ticker's values and adjustments."""
    values = numbers.values.take(rows, axis=1)
    adjustments = {role: column[rows] for role, column in numbers.adjustments.items()}
    factors = adjustments.get("factor")
    if vendor.is_scaled and factors is not None and is_steady(factors) and not is_whole_cents(values[CLOSE]):
        factors = np.where(factors > 0, factors, 1)
        values[ADJ_CLOSE] = values[CLOSE]
        values[: CLOSE + 1] /= factors
        values[VOLUME] *= factors
        return values, {}
    if "change" in adjustments and len(rows) > 1 and adjustments["change"][0] == 0:
        adjustments["change"][0] = np.nan  # filler, since the writer had no earlier close
    return np.abs(values) if _signs_show_direction(values[CLOSE]) else values, adjustments


def _signs_show_direction(close: Array) -> bool:
    """Korean brokers sign each price by the day's direction, and a spreadsheet then drops the plus signs."""
    # One value over and over is a placeholder.
    if len(set(close[close < 0])) < 2:
        return False
    is_negative, has_fallen = close[1:] < 0, np.diff(np.abs(close)) < 0
    return bool((is_negative & has_fallen).sum() >= MIN_SIGNS_MATCHING * (is_negative | has_fallen).sum())


def _unreadable_values(
    table: Table, body: Body, fields: Fields, ticker: str, days: Array, rows: Array, is_unreadable: Array
) -> list[Finding]:
    findings = []
    for role, column in _prices_of(fields).items():
        for row in rows[is_unreadable[BAR_VALUES.index(role)][rows]].tolist():
            cell = excerpt(str(body.columns[column][row].as_py()))
            detail = f"{table.label}, {body.place(row)}: the {role} {cell} is not a number"
            findings.append(Finding(ticker, UNREADABLE_VALUE, "left empty", detail, as_datetime(days[row])))
    return findings


def _describe(table: Table, tickers: list[str], days: Array, extra: Fields) -> dict[str, Any]:
    header = table.header
    is_wide = header.is_closes_only or len(header.fields) > 1
    used = {role: column for role, column in header.roles.items() if role not in ("time", "text")}
    columns = {*used.values(), *extra.values()}
    for number, fields in enumerate(header.fields.values()):
        own = _prices_of(fields) | {role: fields[role] for role in _adjustments_of(header, fields)}
        columns |= set(own.values())
        used |= {} if number or header.is_closes_only else own
    names = {role: header.cells[column] for role, column in used.items()}
    if header.start > header.index + 1 and recognise(names["date"])[0] != "date":
        names["date"] = ""
    unused = (cell for column, cell in enumerate(header.cells) if column not in columns and not is_index(cell))
    return {
        "file": table.label,
        "shape": "wide" if is_wide else "long" if len(tickers) > 1 else "one ticker",
        "header_row": header.index + 1,
        "columns": ", ".join(f"{role}={names[role] or f'column {used[role] + 1}'}" for role in used),
        "unused": list(dict.fromkeys(unused)),
        "tickers": tickers,
        "first_date": as_datetime(days[0]) if len(days) else None,
        "last_date": as_datetime(days[-1]) if len(days) else None,
    }
