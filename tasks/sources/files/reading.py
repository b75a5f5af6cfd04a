"""What the price and news readers share: going through a file's sheets, and accounting for what is left out."""

import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from storage.errors import DataError, SettingsError
from storage.notes import Finding, Note, note, warning
from tasks.arrays.grid import Array
from tasks.progress import progress
from tasks.sources.files import limits
from tasks.sources.files.cells import naming_errors, open_sheets
from tasks.sources.files.header import Header, NoTableError
from tasks.sources.files.listing import (
    THREADS,
    UserFiles,
    archive_members,
    is_table_name,
    is_workbook,
    printable,
    read_file,
    read_member,
)
from tasks.sources.files.settings import ColumnSettings
from tasks.sources.files.sheet import Body, Sheet, as_text, excerpt
from tasks.sources.files.vocabulary import header_key, recognise

Loader = Callable[[], tuple[bytes, int]]
MAX_WARNINGS = 5
UNREADABLE_FILE, UNREADABLE_ROW, UNREADABLE_VALUE = "unreadable file", "unreadable row", "unreadable value"


class Table(NamedTuple):
    label: str  # the file's name, with the sheet's if the file has several tables
    sheet_name: str  # "" if it is the file's only table
    sheet: Sheet
    header: Header


def read_each[Result](
    files: UserFiles, label: str, encodings: list[str], read: Callable[[str, list[Sheet]], Result]
) -> Iterator[tuple[str, Result | DataError]]:
    """Each file's name and what `read` made of its sheets, in order. A zip counts as a folder."""

    def attempt(name: str, load: Loader) -> tuple[str, Result | DataError]:
        try:
            with naming_errors(name):
                return name, read(name, open_sheets(*load(), encodings))
        except DataError as error:
            return name, DataError(str(error))  # without the traceback, which holds the file's content

    def attempt_all(name: str) -> list[tuple[str, Result | DataError]]:
        try:
            with naming_errors(printable(name)):
                return [attempt(*found) for found in _loaders(files.folder / name, printable(name))]
        except DataError as error:
            return [(printable(name), DataError(str(error)))]

    pool = ThreadPoolExecutor(THREADS)
    try:
        with progress(label, len(files.names)) as advance:
            for outcomes in pool.map(attempt_all, files.names):
                advance(1)
                yield from outcomes
    finally:
        pool.shutdown(cancel_futures=True)


def _loaders(path: Path, name: str) -> Iterator[tuple[str, Loader]]:
    """The name of the file, or of each table in it if it is a zip, and how to load it."""
    if name.lower().endswith(".zip") and path.is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [one for one in archive_members(archive, path.stat().st_size) if is_table_name(one.filename)]
            if members and not is_workbook(archive):
                yield from ((f"{name}/{one.filename}", partial(read_member, archive, one)) for one in members)
                return
    yield name, partial(read_file, path)


def find_tables(
    sheets: list[Sheet], name: str, find_header: Callable[[Sheet], Header]
) -> tuple[list[Table], list[Note]]:
    """The file's tables, and a note for each sheet that has cells but no table."""
    found, failures = [], []
    for sheet in sheets:
        try:
            found.append((sheet, find_header(sheet)))
        except NoTableError as error:
            failures.append((sheet, error))
    filled = [(sheet, error) for sheet, error in failures if any(map(any, sheet.rows()))]
    if not found:
        raise (filled or failures)[0][1]
    notes = [note("sheet not read", file=name, sheet=sheet.name, cause=str(error)) for sheet, error in filled]
    if len(found) == 1:
        return [Table(name, "", *found[0])], notes
    return [Table(f"{name} [{sheet.name}]", sheet.name, sheet, header) for sheet, header in found], notes


def undated_rows(header: Header, body: Body, days: Array) -> list[str]:
    """Why each row with no date is left out. Blank rows and repeats of the header go unmentioned."""
    positions = np.flatnonzero(np.isnan(days))
    if not len(positions):
        return []
    is_filled = np.isin(positions, list(body.broken))
    for column in body.columns:
        is_filled |= pc.not_equal(as_text(column.take(positions)), "").to_numpy(zero_copy_only=False)
    advice = "remove them, or set columns.date"
    limits.check_limit("it", int(is_filled.sum()), limits.MAX_UNREADABLE, "rows with no date", advice)
    reasons: list[str] = []
    for position in positions[is_filled].tolist():
        cells = body.row(position)
        if position in body.broken:
            reasons.append(f"{body.place(position)}: {body.broken[position]}")
        elif list(map(header_key, cells)) != list(map(header_key, header.cells)):
            if position > 1 and {"date", "close"} <= {recognise(cell)[0] for cell in cells}:
                raise DataError(f"{body.place(position)} starts a table with other columns: give it its own file.")
            reasons.append(f"{body.place(position)}: no date in {excerpt(', '.join(cells).strip(', '))}")
    if reasons and np.isnan(days).all():
        raise DataError(f"no row can be read ({reasons[0]}): correct the file, or set columns.date.")
    return reasons


def check_columns_found(columns: ColumnSettings, roles: list[str], headers: list[Header]) -> None:
    """Refuses a column setting that no file has, since another column would be read in its place."""
    for role in roles:
        name = getattr(columns, role)
        if name and headers and not any(header_key(name) in map(header_key, found.cells) for found in headers):
            known = excerpt(", ".join(headers[0].cells), 200)
            raise SettingsError(f"columns.{role}: no file has a column called {name!r}. The first has {known}.")


def warnings_of(findings: list[Finding]) -> list[Note]:
    """The first few files that were lost, and a count of the rows and values."""
    lost = list(dict.fromkeys(row.detail for row in findings if row.kind == UNREADABLE_FILE))
    warnings = [warning("file not read", cause=cause) for cause in lost[:MAX_WARNINGS]]
    if len(lost) > MAX_WARNINGS:
        warnings.append(warning("more files not read", count=len(lost) - MAX_WARNINGS))
    if rows := [row for row in findings if row.kind in (UNREADABLE_ROW, UNREADABLE_VALUE)]:
        latest = max((row.date for row in rows if row.date), default=None)
        warnings.append(warning("rows not read", latest, count=len(rows), first=rows[0].detail))
    return warnings
