"""Column types, and the notes that any stage may leave for the user."""

from collections.abc import Iterable

import pyarrow as pa

# Midnight of the exchange's local day. Unlike date32, pandas loads it as a datetime column.
DAY = pa.timestamp("us")
INSTANT = pa.timestamp("us", tz="UTC")

NOTES = pa.schema([("is_warning", pa.bool_()), ("message", pa.string())])

# `figures` is a JSON object, whose keys depend on `kind`.
NOTE_FIELDS = pa.schema(
    [("kind", pa.string()), ("figures", pa.string()), ("is_warning", pa.bool_()), ("known_on", DAY)]
)


def notes_table(notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> pa.Table:
    rows = [{"is_warning": True, "message": text} for text in warnings]
    rows += [{"is_warning": False, "message": text} for text in notes]
    return pa.Table.from_pylist(rows, NOTES)
