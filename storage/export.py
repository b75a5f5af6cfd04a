"""Writes a table for the user, as parquet, or as CSV or xlsx that a spreadsheet opens safely."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from storage.atomic import replacing
from storage.errors import SettingsError
from storage.schemas.common import DAY, INSTANT
from storage.tables import write_parquet

# What a spreadsheet would run as a formula gets a quote before it. So does what would be taken for such a guard.
FORMULA = r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])"
GUARD = re.compile(f"^'(?={FORMULA})")
ENDINGS = ".parquet, .csv or .xlsx"
# Excel's limit, less the header.
MAX_SHEET_ROWS = 2**20 - 1
# In characters: wide enough for a day and a time, which Excel would otherwise show as ####.
COLUMN_WIDTH = 18


def check_export_path(path: Path) -> None:
    """Refuse, before any work is done, a path that can't be written."""
    if path.is_dir():
        raise SettingsError(f"{path} is a folder: name a file that ends in {ENDINGS}.")
    if path.suffix.lower() not in WRITERS:
        raise SettingsError(f"{path} has an ending that can't be written: use {ENDINGS}.")
    if (nearest := next(folder for folder in path.absolute().parents if folder.exists())).is_file():
        raise SettingsError(f"{path} can't be written, since {nearest} is a file: choose another folder.")


def export_table(tables: Iterator[pa.Table], path: Path) -> None:
    """Write one or more tables of one schema. What was at `path` stays until the new file is whole."""
    check_export_path(path)
    if path.suffix.lower() == ".xlsx":
        tables = iter([_fitting_a_sheet(tables, path)])
    try:
        with replacing(path) as partial:
            WRITERS[path.suffix.lower()](partial, tables)
    except OSError as error:
        cause = error.strerror or error
        raise SettingsError(f"{path} can't be written ({cause}): close it, or choose another path.") from error


def _write_csv(path: Path, tables: Iterator[pa.Table]) -> None:
    shown = (pa.table([_for_csv(column) for column in table.columns], table.column_names) for table in tables)
    first = next(shown)
    with path.open("wb") as file:
        # Without the mark, Excel reads Korean and Japanese in the system's own encoding.
        file.write(codecs.BOM_UTF8)
        with arrow_csv.CSVWriter(file, first.schema) as writer:
            for table in chain([first], shown):
                writer.write_table(table)


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == DAY:
        return column.cast(pa.date32())
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1")
    return column


def _fitting_a_sheet(tables: Iterator[pa.Table], path: Path) -> pa.Table:
    whole = next(tables)
    while whole.num_rows <= MAX_SHEET_ROWS and (more := next(tables, None)) is not None:
        whole = pa.concat_tables([whole, more])
    if whole.num_rows > MAX_SHEET_ROWS:
        raise SettingsError(f"{path} would have more than a sheet's {MAX_SHEET_ROWS:,} rows: use .parquet or .csv.")
    return whole


def _write_xlsx(path: Path, tables: Iterator[pa.Table]) -> None:
    """Text is written as text, so that it never becomes a number, a link or a formula. Instants are in UTC."""
    from xlsxwriter import Workbook

    table, content = next(tables), io.BytesIO()
    with Workbook(content, {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        formats = {DAY: "yyyy-mm-dd", INSTANT: "yyyy-mm-dd hh:mm:ss", pa.string(): "@"}
        for number, field in enumerate(table.schema):
            look = book.add_format({"num_format": formats.get(field.type, "General")})
            sheet.set_column(number, number, COLUMN_WIDTH, look)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, table.column_names)
        batches = (zip(*batch.to_pydict().values(), strict=True) for batch in table.to_batches(10_000))
        for number, row in enumerate(chain.from_iterable(batches), 1):
            sheet.write_row(number, 0, row)
    path.write_bytes(content.getvalue())


WRITERS: dict[str, Callable[[Path, Iterator[pa.Table]], object]] = {
    ".parquet": write_parquet,
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
}
