"""Opens a CSV, TSV, xlsx, xls or parquet file. Its first bytes say which, since endings often lie."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from storage.errors import DataError
from tasks.files import limits
from tasks.files.delimited import DelimitedSheet, to_utf8
from tasks.files.sheet import Body, Row, Sheet, as_text, pad

ZIP_START, XLS_START, PARQUET_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
# What the libraries raise on a damaged file.
DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error)


def read_rows(path: Path, encodings: Sequence[str]) -> list[Row]:
    """Every row that isn't blank, titles included, as text of one width. A workbook gives its first sheet."""
    with naming_errors(path.name):
        rows = [row for sheet in open_sheets(path, encodings)[:1] for row in sheet.rows() if any(row)]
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


def open_sheets(path: Path, encodings: Sequence[str]) -> list[Sheet]:
    if not path.is_file():
        raise DataError("it is not a file, or is a link to one that is gone: check the path.")
    limits.check_limit("it", path.stat().st_size, limits.MAX_FILE_BYTES, "bytes", "split it")
    content = path.read_bytes()
    if content.startswith(PARQUET_START):
        return [ParquetSheet(content)]
    if content.startswith(ZIP_START):
        _check_workbook_size(zipfile.ZipFile(io.BytesIO(content)))
    if content.startswith((ZIP_START, XLS_START)):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return [
            WorkbookSheet(name, _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True)))
            for name in book.sheet_names
        ]
    return [DelimitedSheet(to_utf8(content, encodings))]


def _check_workbook_size(book: zipfile.ZipFile) -> None:
    unpacked = sum(part.file_size for part in book.infolist())
    limits.check_limit("it", unpacked, limits.MAX_FILE_BYTES, "bytes unpacked", "save it as CSV")
    # A sheet is loaded as a rectangle, so one stray cell in its far corner would fill the memory.
    for name in book.namelist():
        with book.open(name) as part:
            corner = LAST_CELL.search(part.read(2048))
        if corner:
            width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(corner[1])))
            advice = "delete the rows and columns beyond the table, or save it as CSV"
            limits.check_limit("a sheet", width * int(corner[2]), limits.MAX_SHEET_CELLS, "cells", advice)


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


def _sheet_rows(sheet: CalamineSheet) -> list[Row]:
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # pandas merges the cells of a repeated ticker, date or header.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        for row in rows[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = rows[top][left]
    return rows


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell).strip()
    # A fourth decimal keeps 1.234 from being taken for a thousand and more.
    return str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))


class ParquetSheet:
    name = separator = ""

    def __init__(self, content: bytes) -> None:
        file = pq.ParquetFile(pa.BufferReader(content))
        cells = file.metadata.num_rows * file.metadata.num_columns
        limits.check_limit("it", cells, limits.MAX_PARQUET_CELLS, "cells", "keep fewer rows or columns")
        self.table = file.read()

    def rows(self) -> Iterator[Row]:
        yield [name.strip() for name in self.table.column_names]
        for batch in self.table.to_batches(max_chunksize=limits.MAX_HEADER_ROW):
            yield from map(list, zip(*(as_text(column).to_pylist() for column in batch.columns), strict=True))

    def body(self, start: int, width: int) -> Body:
        return Body([column.combine_chunks() for column in self.table.slice(start - 1).columns], start - 1)
