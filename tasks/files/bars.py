"""Reads the bars of one table."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from storage.errors import DataError
from storage.schemas.market import BAR_VALUES
from tasks.files import limits
from tasks.files.dates import read_days
from tasks.files.header import Fields, Header
from tasks.files.numbers import find_decimal_mark, read_numbers
from tasks.files.reading import UNREADABLE_ROW, UNREADABLE_VALUE, Finding, Table, undated_rows
from tasks.files.settings import FileSettings
from tasks.files.sheet import Body, excerpt
from tasks.files.stamps import UNIX_EPOCH
from tasks.files.tickers import UNNAMED_SHEET, clean_ticker, file_stem, restore_zeros, ticker_of_file
from tasks.files.vocabulary import ASIAN, THOUSANDS, recognise
from tasks.grid import Array

CLOSE, ADJ_CLOSE = BAR_VALUES.index("close"), BAR_VALUES.index("adj_close")


@dataclass(frozen=True)
class Series:
    """One ticker's bars from one table, oldest first."""

    ticker: str
    name: str | None
    source: str
    days: Array
    values: Array  # BAR_VALUES by days


@dataclass
class PriceTable:
    header: Header
    series: list[Series] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)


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


def read_bars(name: str, table: Table, settings: FileSettings) -> PriceTable:
    header, result = table.header, PriceTable(table.header)
    _check_holds_closes(name, table)
    body = table.sheet.body(header.start, len(header.cells))
    days, date_order = read_days(body.columns[header.roles["date"]], settings.date_order)
    mark = _decimal_mark(table, body, settings)
    dropped = undated_rows(header, body, days)
    rows = np.flatnonzero(~np.isnan(days))
    is_newest_first = bool(np.sign(np.diff(days[rows])).sum() < 0)
    rows = rows[::-1] if is_newest_first else rows
    rows = rows[np.argsort(days[rows], kind="stable")]

    if "" in header.fields:
        owners = _rows_by_ticker(header, body, rows, own_ticker(_folder_if_yearly(name, days[rows]), table))
        dropped += [f"{body.place(row)}: no ticker" for row in owners.pop("", rows[:0]).tolist()]
        parts = [(header.fields[""], owners)]
    else:
        tickers = _tidy(list(header.fields), header)
        parts = [(fields, {ticker: rows}) for ticker, fields in zip(tickers, header.fields.values(), strict=True)]
    for fields, owners in parts:
        values, is_unreadable = _read_fields(header, body, fields, mark)
        for ticker, own in owners.items():
            result.findings += _unreadable_values(table, body, fields, ticker, days, own, is_unreadable)
            if len(parts) > 1 or header.is_bare:
                own = own[~np.isnan(values[:, own]).all(axis=0)]
            series = Series(ticker, _company(header, body, own), table.label, days[own], values[:, own])
            _check_daily(series)
            result.series.append(series)

    sole = result.series[0].ticker if len(result.series) == 1 else None
    result.findings += [Finding(sole, UNREADABLE_ROW, "dropped", f"{table.label}, {reason}") for reason in dropped]
    result.layout = _describe(table, result.series, days[rows]) | {
        "date_order": date_order,
        "decimal_mark": mark,
        "is_newest_first": is_newest_first,
    }
    return result


def as_datetime(day: float) -> datetime:
    return UNIX_EPOCH + timedelta(days=day)


def _check_holds_closes(name: str, table: Table) -> None:
    if table.header.is_bare and own_ticker(name, table) not in table.header.fields:
        words = re.split(r"[\W_]+", (table.sheet_name or file_stem(name)).lower())
        roles = {recognise(word.removesuffix("s"))[0] for word in words} | {w for w in words if w == "returns"}
        if (other := roles & {"open", "high", "low", "volume", "returns"}) and "close" not in roles:
            raise DataError(f"by its name it holds {min(other)}, and a wide table must hold closes: use a long table.")


def _decimal_mark(table: Table, body: Body, settings: FileSettings) -> str:
    header = table.header
    priced = {column for fields in header.fields.values() for column in fields.values()}
    others = [cells for column, cells in enumerate(body.columns) if column not in {*priced, *header.roles.values()}]
    names = "".join(header.cells)
    # Korea and Japan write a decimal point, as do those who put commas between English headers.
    is_english = header.cells[header.roles["date"]].lower() not in ("data", "datum", "fecha") and names.isascii()
    custom = "." if ASIAN.search(names) or (table.sheet.separator == "," and is_english) else ""
    return find_decimal_mark([body.columns[column] for column in sorted(priced)], others, settings.decimal_mark, custom)


def _tidy(cells: list[str], header: Header) -> list[str]:
    limits.check_limit("it", len(cells), limits.MAX_TICKERS, "tickers", "keep fewer, or check columns.ticker")
    longest = max(map(len, cells), default=0)
    limits.check_limit("a ticker", longest, limits.MAX_TICKER_LENGTH, "characters", "check columns.ticker")
    return restore_zeros(list(map(clean_ticker, cells)), bool(re.search("[가-힣]", "".join(header.cells))))


def _rows_by_ticker(header: Header, body: Body, rows: Array, own: str) -> dict[str, Array]:
    column = header.roles.get("ticker", header.roles.get("name"))
    if column is None or not len(rows):
        return {own: rows}
    distinct = body.text(column).take(rows).dictionary_encode()
    tickers, codes = np.unique(_tidy(distinct.dictionary.to_pylist(), header), return_inverse=True)
    named = [ticker for ticker in tickers.tolist() if ticker]
    if len(named) <= 1:
        return {named[0] if named and "ticker" in header.roles else own: rows}
    codes = codes[distinct.indices.to_numpy()]
    groups = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(tickers.tolist(), groups, strict=True))


def _company(header: Header, body: Body, rows: Array) -> str | None:
    if "name" not in header.roles or not len(rows):
        return None
    return body.row(int(rows[-1]))[header.roles["name"]] or None


def _read_fields(header: Header, body: Body, fields: Fields, mark: str) -> tuple[Array, Array]:
    values = np.full((len(BAR_VALUES), len(body.columns[0])), np.nan)
    is_unreadable = np.zeros(values.shape, bool)
    for role, column in fields.items():
        values[BAR_VALUES.index(role)], unreadable = read_numbers(body.columns[column], mark)
        is_unreadable[BAR_VALUES.index(role), unreadable] = True
        if role == "volume" and THOUSANDS.search(header.cells[column]) and "" in header.fields:
            values[BAR_VALUES.index(role)] *= 1000
    if "close" not in fields:
        values[CLOSE] = values[ADJ_CLOSE]
    return values, is_unreadable


def _unreadable_values(
    table: Table, body: Body, fields: Fields, ticker: str, days: Array, rows: Array, is_unreadable: Array
) -> list[Finding]:
    findings = []
    for role, column in fields.items():
        for row in rows[is_unreadable[BAR_VALUES.index(role)][rows]].tolist():
            cell = excerpt(str(body.columns[column][row].as_py()))
            detail = f"{table.label}, {body.place(row)}: the {role} {cell} is not a number"
            findings.append(Finding(ticker, UNREADABLE_VALUE, "left empty", detail, as_datetime(days[row])))
    return findings


def _check_daily(series: Series) -> None:
    """A few repeated days are bad data; different closes on most days are not daily bars of one ticker."""
    is_repeat = (np.diff(series.days) == 0) & (np.abs(np.diff(series.values[CLOSE])) > 0)
    if is_repeat.sum() >= 3 and is_repeat.sum() > len(np.unique(series.days)) / 2:
        raise DataError(
            f"it has several different bars a day for {series.ticker}, as on "
            f"{as_datetime(series.days[is_repeat.argmax()]):%Y-%m-%d}: use daily bars, or set columns.ticker."
        )


def _describe(table: Table, series: list[Series], days: Array) -> dict[str, Any]:
    header = table.header
    is_wide = header.is_bare or len(header.fields) > 1
    used = {role: column for role, column in header.roles.items() if role in ("date", "ticker", "name")}
    used |= {} if header.is_bare else next(iter(header.fields.values()))
    names = {role: header.cells[column] for role, column in used.items()}
    if header.start > header.index + 1 and recognise(names["date"])[0] != "date":
        names["date"] = ""
    return {
        "file": table.label,
        "shape": "wide" if is_wide else "long" if len(series) > 1 else "one ticker",
        "header_row": header.index + 1,
        "columns": ", ".join(f"{role}={names[role] or f'column {used[role] + 1}'}" for role in used),
        "tickers": [one.ticker for one in series],
        "bars": sum(len(one.days) for one in series),
        "first_date": as_datetime(days[0]) if len(days) else None,
        "last_date": as_datetime(days[-1]) if len(days) else None,
    }
