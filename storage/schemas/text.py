"""News, and what the encoder makes of it. A null ticker means the whole market."""

import pyarrow as pa

from storage.schemas.common import DAY, INSTANT

# `first_seen` is null for text from files.
NEWS = pa.schema([("ticker", pa.string()), ("text", pa.string()), ("published_at", INSTANT), ("first_seen", INSTANT)])

# Sentiment is P(positive) - P(negative), or null where the encoder has no sentiment head.
HEADLINES = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("text", pa.string()),
        ("published_at", INSTANT),
        ("sentiment", pa.float32()),
    ]
)

# Sorted by its key: date, ticker.
DAILY_TEXT = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("count", pa.int32()),
        ("sentiment", pa.float32()),
        ("vector", pa.list_(pa.float32())),
    ]
)
