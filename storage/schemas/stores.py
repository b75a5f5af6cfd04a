"""The stores of prices and news, and what the stages that fill them pass to each other."""

import pyarrow as pa

from storage.schemas.common import DAY, INSTANT
from storage.schemas.market import BAR_VALUES

STEADY_VALUES = [f"steady_{name}" for name in BAR_VALUES]

# One ticker's file: each bar as the provider gives it today, then on the basis on which it was first stored.
STORED_BARS = pa.schema(
    [("date", DAY), ("ticker", pa.string())] + [(name, pa.float64()) for name in BAR_VALUES + STEADY_VALUES]
)

# A bar's steady values before the provider changed it, all null if the bar was absent. In the order found.
CORRECTIONS = pa.schema(
    [("date", DAY), ("ticker", pa.string()), ("found_on", DAY)] + [(name, pa.float64()) for name in BAR_VALUES]
)

# What the price store holds for each ticker that was ever a member. Key: ticker.
HOLDINGS = pa.schema(
    [
        ("ticker", pa.string()),
        ("revision", pa.string()),  # changes whenever the file does; null if there is none
        ("asked_from", DAY),
        ("checked_on", DAY),  # the session of the latest whole download
        ("last_date", DAY),
        ("is_halted", pa.bool_()),  # on last_date
        ("problem", pa.string()),  # why the file can't be read
    ]
)

# The last session on which the provider answered, but had nothing usable for the ticker. Key: ticker.
UNAVAILABLE = pa.schema([("ticker", pa.string()), ("unavailable_on", DAY)])

# How a fetch ended for each ticker. Key: ticker.
OUTCOMES = pa.schema(
    [
        ("ticker", pa.string()),
        ("problem", pa.string()),  # null when it is up to date
        ("slowdown", pa.int32()),  # what 429s had divided the request rate by, at the end of its batch
    ]
)

# `published_at` is null where the feed gave no usable time. `fingerprint` stands for the ticker and the text.
STORED_NEWS = pa.schema(
    [
        ("ticker", pa.string()),
        ("text", pa.string()),
        ("published_at", INSTANT),
        ("first_seen", INSTANT),
        ("url", pa.string()),
        ("fingerprint", pa.uint64()),
    ]
)

# Key: name. `revision` changes whenever the file does.
NEWS_FILES = pa.schema([("name", pa.string()), ("revision", pa.string())])

# When a feed was last tried, and last answered, for each ticker or for "" (the market). Key: ticker.
VISITS = pa.schema([("ticker", pa.string()), ("visited_at", INSTANT), ("read_at", INSTANT)])
