"""Reads the user's price files into one table of bars."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.common import DAY, notes_table
from storage.schemas.files import LAYOUTS
from storage.schemas.market import BAR_VALUES, MEMBERS, STEADY_BARS, UNDATED_LISTING
from storage.tables import ROW_GROUP_ROWS
from tasks.files import limits
from tasks.files.bars import CLOSE, PriceTable, Series, own_ticker, read_bars
from tasks.files.header import find_price_header
from tasks.files.listing import UserFiles
from tasks.files.reading import (
    UNREADABLE_FILE,
    Finding,
    Table,
    check_columns_found,
    find_tables,
    quality_table,
    read_each,
    warnings_of,
)
from tasks.files.settings import ColumnSettings, FileSettings
from tasks.files.tickers import YEAR, TickerIndex, clean_ticker, loose_key, ticker_of_file
from tasks.wording import name_some

DAY_MICROSECONDS = 86_400_000_000
# Two files are of one series if their closes on the days that they share are typically this near.
AGREEMENT = 0.01


def read_price_files(files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings) -> Outputs:
    limits.check_limit("tickers", len(tickers), limits.MAX_TICKERS, "entries", "ask for fewer")
    tables, failures, notes = _read_tables(files, tickers, columns, settings)
    check_columns_found(columns, BAR_VALUES, [table.header for table in tables])
    found: dict[str, list[Series]] = defaultdict(list)
    for series in (series for table in tables for series in table.series):
        found[series.ticker].append(series)
    findings = [Finding(ticker_of_file(name), UNREADABLE_FILE, "excluded", why) for name, why in failures.items()]
    findings += [finding for table in tables for finding in table.findings]

    members = sorted({*found, *map(ticker_of_file, failures)})
    if tickers:
        members, findings = _select(tickers, members, findings)
    limits.check_limit("The universe", len(members), limits.MAX_TICKERS, "tickers", "choose some with --tickers")
    usable = {}
    for ticker in members:
        parts = sorted((part for part in found.get(ticker, []) if len(part.days)), key=lambda part: part.days[-1])
        if conflict := _find_conflict(parts):
            findings.append(Finding(ticker, UNREADABLE_FILE, "excluded", conflict))
        elif parts:
            usable[ticker] = parts
        elif ticker in found:
            findings.append(Finding(ticker, "no bars", "excluded", f"{found[ticker][0].source} has no bars for it."))
    if not usable:
        reasons = [finding.detail for finding in findings if finding.action == "excluded"]
        others = f" {len(reasons) - 1:,} more can't be used either." if len(reasons) > 1 else ""
        raise DataError(f"No bars were read. {reasons[0]}{others}")

    names = {ticker: parts[-1].name for ticker, parts in usable.items()}
    listing = [{"date": UNDATED_LISTING, "ticker": ticker, "name": names.get(ticker)} for ticker in members]
    layouts = [table.layout for table in tables] + [{"file": name, "problem": why} for name, why in failures.items()]
    absent = [str(finding.ticker) for finding in findings if finding.kind == "no file"]
    warnings = warnings_of(findings) + ([f"No price file has {name_some(absent)}."] if absent else [])
    return {
        "bars": _bar_tables(usable),
        "members": pa.Table.from_pylist(listing, MEMBERS),
        "quality": quality_table(findings),
        "layouts": pa.Table.from_pylist(layouts, LAYOUTS).sort_by("file"),
        "notes": notes_table(notes + files.ignored_notes(), warnings),
    }


def _read_tables(
    files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings
) -> tuple[list[PriceTable], dict[str, str], list[str]]:
    """The tables, why each of the other files failed, and notes."""
    wanted = set(map(loose_key, tickers))

    def may_be_wanted(name: str, table: Table) -> bool:
        names_tickers = "" not in table.header.fields or {"ticker", "name"} & set(table.header.roles)
        own = own_ticker(name, table)
        return bool(not wanted or names_tickers or loose_key(own) in wanted or YEAR.fullmatch(own))

    def read(name: str, path: Path) -> tuple[list[PriceTable], list[str]]:
        found, notes = find_tables(
            path, name, settings.encodings, lambda sheet: find_price_header(sheet, columns, settings.wide)
        )
        return [read_bars(name, table, settings) for table in found if may_be_wanted(name, table)], notes

    tables, failures, notes = [], {}, []
    for name, result in read_each(files, "Reading prices", read):
        if isinstance(result, DataError):
            failures[name] = str(result)
        else:
            tables += result[0]
            notes += result[1]
    return tables, failures, notes


def _select(tickers: list[str], known: list[str], findings: list[Finding]) -> tuple[list[str], list[Finding]]:
    """The tickers asked for, as the files spell them, and the findings that concern them."""
    index = TickerIndex(known)
    members = sorted({index.find(ticker) or clean_ticker(ticker) for ticker in tickers})
    absent = sorted(set(members) - set(known))
    concerned = {None, *members}
    # A ticker that is absent may be in any file that couldn't be read.
    kept = [
        finding if finding.ticker in concerned else finding._replace(ticker=None)
        for finding in findings
        if finding.ticker in concerned or (absent and finding.kind == UNREADABLE_FILE)
    ]
    return members, kept + [Finding(one, "no file", "excluded", f"No price file has {one}.") for one in absent]


def _find_conflict(parts: list[Series]) -> str | None:
    """Files of one ticker are joined, unless they are on different bases, or not of one ticker after all."""
    for first, second in combinations(parts, 2):
        if first.days[-1] < second.days[0]:
            continue
        _, here, there = np.intersect1d(first.days, second.days, return_indices=True)
        closes = first.values[CLOSE, here], second.values[CLOSE, there]
        differing = (np.abs(closes[0] - closes[1]) > AGREEMENT * np.abs(closes[0])).sum()
        if differing > max(1, len(here) / 2):
            return (
                f"{first.source} and {second.source} give different closes for {first.ticker} on the same days: "
                "remove or rename one."
            )
    return None


def _bar_tables(usable: dict[str, list[Series]]) -> Iterator[pa.Table]:
    """The bars by ticker and date, a row group at a time. Of a repeated day, the newest comes last."""
    batch: list[Series] = []
    size = 0
    for ticker, parts in usable.items():
        series = parts[0]
        if len(parts) > 1:
            days = np.concatenate([part.days for part in parts])
            order = np.argsort(days, kind="stable")
            series = Series(ticker, None, "", days[order], np.hstack([part.values for part in parts])[:, order])
        if batch and size + len(series.days) > ROW_GROUP_ROWS:
            yield _as_table(batch)
            batch, size = [], 0
        batch.append(series)
        size += len(series.days)
    yield _as_table(batch)


def _as_table(batch: list[Series]) -> pa.Table:
    days = np.concatenate([series.days for series in batch]).astype(np.int64) * DAY_MICROSECONDS
    owners = np.repeat(np.arange(len(batch)), [len(series.days) for series in batch])
    tickers = pa.array([series.ticker for series in batch], pa.string()).take(owners)
    values = [pa.array(row, from_pandas=True) for row in np.hstack([series.values for series in batch])]
    return pa.Table.from_arrays([pa.array(days, DAY), tickers, *values, values[CLOSE]], schema=STEADY_BARS)
