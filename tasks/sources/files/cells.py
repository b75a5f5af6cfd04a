"""Opens a file as sheets of cells. Its first bytes say what kind it is, since endings often lie."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import xlrd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from storage.errors import DataError
from tasks.sources.files import limits
from tasks.sources.files.columnar import open_feather, open_json, open_parquet
from tasks.sources.files.delimited import DelimitedSheet, to_utf8
from tasks.sources.files.listing import archive_members, is_table_name, is_workbook, read_file, read_member
from tasks.sources.files.sheet import Body, Row, Sheet, cell_text, pad

GZIP_START, ZIP_START, XLS_START, PARQUET_START = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
FEATHER_STARTS = (b"ARROW1", b"FEA1")
JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[\]{])')
# In a workbook's XML: the place of a cell that isn't empty, a shared string, and a cell's use of one.
FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
SHARED_STRING = re.compile(rb"<(?:\w+:)?si[\s/>]")
SHARED_STRING_USE = re.compile(rb"""\st=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d+)""")
# What the libraries raise on a damaged file.
DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error)


def read_rows(path: Path, encodings: Sequence[str]) -> list[Row]:
    """Every row that isn't blank, titles included, as text of one width. A workbook gives its first sheet."""
    with naming_errors(path.name):
        rows = [row for sheet in open_sheets(*read_file(path), encodings)[:1] for row in sheet.rows() if any(row)]
    width = max(map(len, rows), default=0)
    return [pad(row, width) for row in rows]


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one line that starts with its name."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except (*DAMAGE, CalamineError, pa.ArrowException) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise DataError(f"{name}: it can't be read ({cause}): check that it opens, and save it again.") from error


def open_sheets(content: bytes, size: int, encodings: Sequence[str]) -> list[Sheet]:
    """The sheets in a file's content. `size` is what it took on disk, which limits what it may unpack to."""
    content = _unpack(content, size)
    if content.startswith(PARQUET_START):
        return open_parquet(content, size)
    if content.startswith(FEATHER_STARTS):
        return open_feather(content, size)
    if content.startswith((ZIP_START, XLS_START)):
        return _open_workbook(content, size)
    text = to_utf8(content, encodings)
    return open_json(text, size) if JSON_START.match(text) else [DelimitedSheet(text, size)]


def _unpack(content: bytes, size: int) -> bytes:
    """The file inside a gzip, or inside a zip of one file."""
    if content.startswith(ZIP_START) and not is_workbook(archive := zipfile.ZipFile(io.BytesIO(content))):
        members = [member for member in archive_members(archive, size) if is_table_name(member.filename)]
        if len(members) != 1:
            raise DataError(f"it is an archive of {len(members):,} tables, where one is expected: unpack it.")
        content, _ = read_member(archive, members[0])
    if content.startswith(GZIP_START):
        # Seeking measures it without holding it.
        stream = gzip.GzipFile(fileobj=io.BytesIO(content))
        limits.check_unpacked(stream.seek(limits.unpacked_limit(size, limits.MAX_FILE_BYTES) + 1), size)
        content = gzip.decompress(content)
    return content


def _open_workbook(content: bytes, size: int) -> list[Sheet]:
    """A workbook's sheets, measured first: calamine loads a rectangle, with a copy of each shared string used."""
    shapes, text_bytes = _measure_xlsx(content, size) if content.startswith(ZIP_START) else _measure_xls(content)
    for rows, columns in shapes:
        advice = "delete the rows and columns beyond the table, or save it as CSV"
        limits.check_limit("a sheet", rows * columns, limits.MAX_SHEET_CELLS, "cells", advice)
    limits.check_text(sum(rows * columns for rows, columns in shapes) * limits.CELL_BYTES + text_bytes, size)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [
        WorkbookSheet(name, _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True), size))
        for name in book.sheet_names
    ]


def _measure_xlsx(content: bytes, size: int) -> tuple[list[tuple[int, int]], int]:
    """Each sheet's rows and columns, and the bytes of shared strings in all the cells."""
    book = zipfile.ZipFile(io.BytesIO(content))
    if not is_workbook(book):
        raise DataError("it is an archive inside an archive: unpack it.")
    limits.check_unpacked(sum(part.file_size for part in book.infolist()), size)
    shapes, lengths, uses = [], list[int](), Counter[int]()
    for part in book.infolist():
        xml, _ = read_member(book, part)
        if part.filename.lower().endswith("sharedstrings.xml"):
            starts = [found.start() for found in SHARED_STRING.finditer(xml)]
            lengths = [end - start for start, end in pairwise([*starts, len(xml)])]
        uses.update(int(found[1]) for found in SHARED_STRING_USE.finditer(xml))
        last_row, letters = 0, {b"A"}
        for cell in FILLED_CELL.finditer(xml):
            last_row = max(last_row, int(cell[2]))
            letters.add(cell[1])
        shapes.append((last_row, max(map(_column_number, letters))))
    return shapes, sum(length * uses[number] for number, length in enumerate(lengths))


def _column_number(letters: bytes) -> int:
    return int(sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters))))


def _measure_xls(content: bytes) -> tuple[list[tuple[int, int]], int]:
    """The same for an .xls file, through xlrd, which holds each shared string once."""
    try:
        book = xlrd.open_workbook(
            file_contents=content, logfile=io.StringIO(), ragged_rows=True, ignore_workbook_corruption=True
        )
    except Exception as error:  # xlrd meets damage with assertions and lookup errors
        raise ValueError(error) from error
    cells = (cell for sheet in book.sheets() for row in range(sheet.nrows) for cell in sheet.row_values(row))
    text_bytes = sum(len(cell) for cell in cells if isinstance(cell, str))
    return [(sheet.nrows, sheet.ncols) for sheet in book.sheets()], text_bytes


@dataclass
class WorkbookSheet:
    name: str
    cells: list[Row]
    separator = ""

    def rows(self) -> Iterator[Row]:
        return iter(self.cells)

    def body(self, start: int, width: int) -> Body:
        rows = self.cells[start:]
        return Body([pa.array([row[column] for row in rows], pa.string()) for column in range(width)], start)


def _sheet_rows(sheet: CalamineSheet, size: int) -> list[Row]:
    rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # pandas merges the cells of a repeated ticker, date or header.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        for row in rows[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = rows[top][left]
    limits.check_text(sum(sum(map(len, row)) for row in rows), size)
    return rows
