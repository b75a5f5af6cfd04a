"""Writes a table for the user, as parquet or as CSV that a spreadsheet opens safely."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from storage.atomic import replacing
from storage.errors import SettingsError
from storage.schemas.common import DAY
from storage.tables import write_parquet

# What a spreadsheet would run as a formula gets a quote before it. So does what would be taken for such a guard.
FORMULA = r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])"
GUARD = re.compile(f"^'(?={FORMULA})")


def check_export_path(path: Path) -> None:
    """Refuse, before any work is done, a path that can't be written."""
    if path.is_dir():
        raise SettingsError(f"{path} is a folder: name a file that ends in .parquet or .csv.")
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise SettingsError(f"{path} has an ending that can't be written: use .parquet or .csv.")
    if (nearest := next(folder for folder in path.absolute().parents if folder.exists())).is_file():
        raise SettingsError(f"{path} can't be written, since {nearest} is a file: choose another folder.")


def export_table(tables: Iterator[pa.Table], path: Path) -> None:
    """Write one or more tables of one schema. What was at `path` stays until the new file is whole."""
    check_export_path(path)
    write = _write_csv if path.suffix.lower() == ".csv" else write_parquet
    try:
        with replacing(path) as partial:
            write(partial, tables)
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
