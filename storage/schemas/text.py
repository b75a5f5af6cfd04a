"""News, and what the encoder makes of it. A null ticker means the whole market."""

import pyarrow as pa

from storage.schemas.common import DAY, INSTANT

# `first_seen` is null for text from files. A text with a date and no time has its day's last microsecond.
NEWS = pa.schema([("ticker", pa.string()), ("text", pa.string()), ("published_at", INSTANT), ("first_seen", INSTANT)])

# Sentiment is P(positive) - P(negative), or null where the encoder has no sentiment head.
HEADLINES = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("text", pa.string()),
        ("published_at", INSTANT),
        ("is_after_close", pa.bool_()),  # so the session's price has not answered it
        ("sentiment", pa.float32()),
    ]
)

# Sorted by its key: date, ticker, is_after_close. The last three columns are means over the texts.
DAILY_TEXT = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("is_after_close", pa.bool_()),
        ("count", pa.int32()),
        ("sentiment", pa.float32()),
        ("novelty", pa.float32()),  # null for a ticker's first text
        ("vector", pa.list_(pa.float32())),
    ]
)
