"""Column types, and the notes that any stage may leave for the user."""

import pyarrow as pa

# Midnight of the exchange's local day. Unlike date32, pandas loads it as a datetime column.
DAY = pa.timestamp("us")
INSTANT = pa.timestamp("us", tz="UTC")

# `figures` is a JSON object, whose keys depend on `kind`.
NOTES = pa.schema([("kind", pa.string()), ("figures", pa.string()), ("is_warning", pa.bool_()), ("known_on", DAY)])
