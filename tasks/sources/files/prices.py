"""Reads the user's price files into one table of bars."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from storage.cache import Outputs
from storage.errors import DataError, SettingsError
from storage.notes import Finding, Note, note, note_rows, quality_table, warning
from storage.schemas.common import DAY
from storage.schemas.files import LAYOUTS
from storage.schemas.market import BAR_VALUES, MEMBERS, STEADY_BARS, UNDATED_LISTING
from storage.tables import ROW_GROUP_ROWS, Refs
from tasks.sources.files import limits
from tasks.sources.files.appended import Bookmark, EarlierReading, bookmark_table
from tasks.sources.files.bars import PriceTable, TickerBars, own_ticker, read_bars
from tasks.sources.files.header import find_price_header
from tasks.sources.files.joining import join_parts, separate_securities
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.reading import (
    UNREADABLE_FILE,
    Table,
    check_columns_found,
    find_tables,
    read_each,
    warnings_of,
)
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.files.sheet import Sheet, excerpt
from tasks.sources.files.tickers import YEAR, TickerIndex, clean_ticker, loose_key, ticker_of_file
from tasks.sources.files.vocabulary import ADJUSTMENTS

NO_FILE = "no file"
DAY_MICROSECONDS = 86_400_000_000
ADJUSTMENT_WORDS = re.compile(r"split|dividend|adj|분할|배당|수정|分割|配当|調整", re.I)


def read_price_files(
    files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings, earlier: Refs | None = None
) -> Outputs:
    limits.check_limit("tickers", len(tickers), limits.MAX_TICKERS, "entries", "ask for fewer")
    tables, bookmarks, failures, notes = _read_tables(files, tickers, columns, settings, earlier)
    check_columns_found(columns, BAR_VALUES, [table.header for table in tables])
    found = separate_securities([part for table in tables for part in table.parts])
    findings = [Finding(ticker_of_file(name), UNREADABLE_FILE, "excluded", why) for name, why in failures.items()]
    findings += [finding for table in tables for finding in table.findings]

    members = sorted({*found, *map(ticker_of_file, failures)})
    if tickers:
        members, findings = _select(tickers, members, findings)
    limits.check_limit("The universe", len(members), limits.MAX_TICKERS, "tickers", "choose some with --tickers")
    usable, excluded, join_notes = _join_each({ticker: found[ticker] for ticker in members if ticker in found})
    findings += excluded
    if not usable:
        reasons = [finding.detail for finding in findings if finding.action == "excluded"]
        others = f" {len(reasons) - 1:,} more can't be used either." if len(reasons) > 1 else ""
        raise DataError(f"No bars were read. {reasons[0]}{others}")

    names = {ticker: bars.name for ticker, bars in usable.items()}
    listing = [{"date": UNDATED_LISTING, "ticker": ticker, "name": names.get(ticker)} for ticker in members]
    layouts = [table.layout for table in tables] + [{"file": name, "problem": why} for name, why in failures.items()]
    warnings = warnings_of(findings)
    if absent := [finding.ticker for finding in findings if finding.kind == NO_FILE]:
        warnings.append(warning("no price file", tickers=absent))
    return {
        "bars": _bar_tables(usable),
        "extra": _extra_table({ticker: found[ticker] for ticker in usable}, columns.extra, tables),
        "members": pa.Table.from_pylist(listing, MEMBERS),
        "quality": quality_table(findings),
        "layouts": pa.Table.from_pylist(layouts, LAYOUTS).sort_by("file"),
        "bookmarks": bookmark_table(bookmarks, usable),
        "notes": note_rows(warnings + _unknown_adjustments(tables) + notes + join_notes + files.ignored_notes()),
    }


def _read_tables(
    files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings, earlier: Refs | None
) -> tuple[list[PriceTable], list[Bookmark], dict[str, str], list[Note]]:
    """The tables, the bookmarks of the plain ones, why each of the other files failed, and notes."""
    before = EarlierReading(earlier) if earlier and earlier["bookmarks"].rows else None
    wanted, index = set(map(loose_key, tickers)), TickerIndex(tickers)

    def may_be_wanted(name: str, table: Table) -> bool:
        names_tickers = "" not in table.header.fields or {"ticker", "name", "security"} & set(table.header.roles)
        own = own_ticker(name, table)
        return bool(not wanted or names_tickers or loose_key(own) in wanted or index.find(own) or YEAR.fullmatch(own))

    def read(name: str, sheets: list[Sheet]) -> tuple[list[PriceTable], Bookmark | None, list[Note]]:
        if before and sheets and (continued := before.continued(name, sheets[0])):
            return [continued], Bookmark.of(continued, sheets[0]), []
        found, notes = find_tables(sheets, name, lambda sheet: find_price_header(sheet, columns, settings.wide))
        own = [read_bars(name, table, columns.extra, settings) for table in found if may_be_wanted(name, table)]
        return own, Bookmark.of(own[0], sheets[0]) if own else None, notes

    tables, bookmarks, failures, notes = [], [], {}, []
    for name, result in read_each(files, "Reading prices", settings.encodings, read):
        if isinstance(result, DataError):
            failures[name] = str(result)
            continue
        own, bookmark, own_notes = result
        tables += own
        bookmarks += [bookmark] if bookmark else []
        notes += own_notes
    return tables, bookmarks, failures, notes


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
    return members, kept + [Finding(one, NO_FILE, "excluded", f"No price file has {one}.") for one in absent]


def _join_each(found: dict[str, list[TickerBars]]) -> tuple[dict[str, TickerBars], list[Finding], list[Note]]:
    """Each ticker's whole history, why some tickers have none, and notes."""
    usable, excluded, unmatched = {}, [], defaultdict(list)
    for ticker, parts in found.items():
        if not (filled := sorted((part for part in parts if len(part.days)), key=lambda part: part.days[-1])):
            excluded.append(Finding(ticker, "no bars", "excluded", f"{parts[0].source} has no bars for it."))
            continue
        try:
            usable[ticker], roles = join_parts(filled)
        except DataError as error:
            excluded.append(Finding(ticker, UNREADABLE_FILE, "excluded", str(error)))
            continue
        for role in roles:
            unmatched[role].append(ticker)
    notes = [note("adjustment does not fit", column=role, tickers=tickers) for role, tickers in unmatched.items()]
    if renamed := [ticker for ticker, bars in usable.items() if ticker != bars.ticker]:
        notes.append(note("shared ticker", tickers=renamed))
    return usable, excluded, notes


def _unknown_adjustments(tables: list[PriceTable]) -> list[Note]:
    """A warning of columns that may hold the only word of a split or a dividend."""
    known = {"adj_close", *ADJUSTMENTS} - {"change"}
    unadjusted = (table for table in tables if all(map(known.isdisjoint, table.header.fields.values())))
    names = {name for table in unadjusted for name in table.layout["unused"] if ADJUSTMENT_WORDS.search(name)}
    return [warning("adjustment not used", columns=sorted(names))] if names else []


def _extra_table(found: dict[str, list[TickerBars]], names: list[str], tables: list[PriceTable]) -> pa.Table:
    """The user's own columns by date and ticker. Of a repeated day, the newest download's row comes last."""
    parts = [(ticker, part) for ticker, own in found.items() for part in own if part.extra and len(part.days)]
    parts.sort(key=lambda pair: pair[1].days[-1])
    lengths = [len(part.days) for _, part in parts]
    columns = {
        "date": pa.array(
            np.concatenate([[], *(part.days for _, part in parts)]).astype(np.int64) * DAY_MICROSECONDS, DAY
        ),
        "ticker": pa.array([ticker for ticker, _ in parts], pa.string()).take(
            np.repeat(np.arange(len(parts)), lengths)
        ),
    }
    for name in names:
        values = np.concatenate([[], *(part.extra.get(name, np.full(len(part.days), np.nan)) for _, part in parts)])
        if np.isnan(values).all():
            known = excerpt(", ".join(tables[0].header.cells), 200)
            raise SettingsError(
                f"columns.extra: no file has a column of numbers called {name!r}. The first has {known}."
            )
        columns[name] = values
    return pa.table(columns)


def _bar_tables(usable: dict[str, TickerBars]) -> Iterator[pa.Table]:
    """The bars by ticker and date, a row group at a time."""
    batch: dict[str, TickerBars] = {}
    size = 0
    for ticker, bars in usable.items():
        if batch and size + len(bars.days) > ROW_GROUP_ROWS:
            yield _as_table(batch)
            batch, size = {}, 0
        batch[ticker] = bars
        size += len(bars.days)
    yield _as_table(batch)


def _as_table(batch: dict[str, TickerBars]) -> pa.Table:
    days = np.concatenate([bars.days for bars in batch.values()]).astype(np.int64) * DAY_MICROSECONDS
    codes = np.repeat(np.arange(len(batch)), [len(bars.days) for bars in batch.values()])
    tickers = pa.array(list(batch), pa.string()).take(codes)
    values = [pa.array(row, from_pandas=True) for row in np.hstack([bars.values for bars in batch.values()])]
    return pa.table([pa.array(days, DAY), tickers, *values, pa.nulls(len(days), pa.float64())], schema=STEADY_BARS)
