"""A table of cells whose header is still to be found, whatever kind of file it came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

Row = list[str]


@dataclass(frozen=True)
class Body:
    """The rows under a header. Columns are text, except where the file itself has types."""

    columns: list[pa.Array]
    first_row: int
    # Why a row's cells can't be trusted, by position. Such a row is blank in `columns`.
    broken: dict[int, str] = field(default_factory=dict)

    def text(self, column: int) -> pa.Array:
        return as_text(self.columns[column])

    def row(self, position: int) -> Row:
        return [as_text(column.slice(position, 1))[0].as_py() for column in self.columns]

    def place(self, position: int) -> str:
        return f"row {self.first_row + position + 1}"


class Sheet(Protocol):
    @property
    def name(self) -> str:
        """Its name in a file that may hold several tables."""

    @property
    def separator(self) -> str:
        """What stands between the cells of a text file."""

    def rows(self) -> Iterator[Row]:
        """Every row from the top, as trimmed text."""

    def body(self, start: int, width: int) -> Body:
        """The first `width` columns of the rows from `start` on."""


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        cells = pa.array([",".join(map(str, items or [])) for items in cells.to_pylist()], pa.string())
    elif pa.types.is_nested(cells.type):
        cells = pa.nulls(len(cells))
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def pad(row: Row, width: int) -> Row:
    return row[:width] + [""] * (width - len(row))


def excerpt(text: str, length: int = 80) -> str:
    """The user's text, fit for a message of one line."""
    return repr(text if len(text) <= length else text[:length] + "…")


def cell_text(cell: object) -> str:
    """A typed value as text. A fourth decimal keeps 1.234 from being taken for a thousand and more."""
    if not isinstance(cell, float):
        return str(cell).strip()
    return str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))
