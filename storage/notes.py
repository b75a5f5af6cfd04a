"""What a stage has to tell the user, as fields: its notes, and its findings about the data. See tasks.messages."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple, Self

import pyarrow as pa

from storage.schemas.common import NOTES
from storage.schemas.market import QUALITY


@dataclass(frozen=True)
class Note:
    kind: str
    # Names, numbers and days. A day reads back as YYYY-MM-DD, and NaN as None.
    figures: Mapping[str, Any]
    is_warning: bool = False
    # The first session on which it could have been said. None is any.
    known_on: datetime | None = None

    def subject(self) -> str:
        """The key by which repeats are dropped: a backtest's fits each make the same note, but for its numbers."""
        names = {name: value for name, value in self.figures.items() if isinstance(value, str | list)}
        return f"{self.kind} {self.figures if self.is_warning else names}"

    def row(self) -> dict[str, Any]:
        figures = json.dumps({name: _plain(value) for name, value in self.figures.items()}, ensure_ascii=False)
        return vars(self) | {"figures": figures}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(row["kind"], json.loads(row["figures"]), row["is_warning"], row["known_on"])


def note(kind: str, /, known_on: datetime | None = None, **figures: Any) -> Note:
    return Note(kind, figures, False, known_on)


def warning(kind: str, /, known_on: datetime | None = None, **figures: Any) -> Note:
    return Note(kind, figures, True, known_on)


def note_rows(notes: Iterable[Note]) -> pa.Table:
    return pa.Table.from_pylist([found.row() for found in notes], NOTES)


def read_notes(table: pa.Table) -> list[Note]:
    return [Note.from_row(row) for row in table.to_pylist()]


class Finding(NamedTuple):
    """A row of QUALITY. With no `known_on`, it is known on its date."""

    ticker: str | None
    kind: str
    action: str
    detail: str
    date: datetime | None = None
    known_on: datetime | None = None
    last_date: datetime | None = None
    length: int | None = None


def quality_table(findings: Iterable[Finding]) -> pa.Table:
    return pa.Table.from_pylist([row._asdict() | {"known_on": row.known_on or row.date} for row in findings], QUALITY)


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def notes_table(notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> pa.Table:
    return note_rows([*(warning("text", text=text) for text in warnings), *(note("text", text=text) for text in notes)])
