"""Sessions, bars and the panel."""

from datetime import datetime

import pyarrow as pa

from storage.schemas.common import DAY, INSTANT

# The exchange calendar, past and future. Key: date.
SESSIONS = pa.schema([("date", DAY), ("open", INSTANT), ("close", INSTANT)])

BAR_VALUES = ["open", "high", "low", "close", "adj_close", "volume"]

# As read: nothing is repaired, and what the source lacks is null.
BARS = pa.schema([("date", DAY), ("ticker", pa.string())] + [(name, pa.float64()) for name in BAR_VALUES])

# What the panel is built from. A provider's bars stay on the basis on which they were first stored, so that a
# split or a dividend changes no past ratio; `quoted_close` is the close as the source gives it today,
# or null if that is `close`.
STEADY_BARS = BARS.append(pa.field("quoted_close", pa.float64()))

# The universe, listed whole on each date on which it changed. Key: date, ticker.
# A list with no member is one row with a null ticker. The first list also stands for the time before it.
MEMBERS = pa.schema([("date", DAY), ("ticker", pa.string()), ("name", pa.string()), ("industry", pa.string())])
LISTED_FACTS = ["name", "industry"]
# The date of a list that comes with no history, such as the tickers in the user's files.
UNDATED_LISTING = datetime(1900, 1, 1)

# A row for each ticker and session on which it traded, sorted by its key: date, ticker.
# All but the last three columns depend only on bars up to the row's own date.
PANEL = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("close", pa.float64()),  # as quoted
        ("traded_value", pa.float32()),
        ("log_return", pa.float32()),  # adjusted, since the last usable bar; null on a first or suspect bar
        ("log_open", pa.float32()),  # ln(open / close), and likewise the next two
        ("log_high", pa.float32()),
        ("log_low", pa.float32()),
        ("volume_change", pa.float32()),  # ln(volume / the ticker's last known volume)
        ("is_suspect", pa.bool_()),  # the bar couldn't be judged on its own day
        ("settled_return", pa.float32()),  # in hindsight, for labels and scores; null where the move wasn't real
        ("doubtful_return", pa.float32()),  # the move at face value that settled_return leaves out as in doubt
        ("known_on", DAY),  # the session on which settled_return became final; null until then
    ]
)

# Every repair or exclusion. `date` is null where it concerns a whole ticker or file, `ticker` a whole day.
QUALITY = pa.schema(
    [
        ("ticker", pa.string()),
        ("date", DAY),
        ("kind", pa.string()),
        ("action", pa.string()),
        ("detail", pa.string()),
        ("known_on", DAY),
        ("last_date", DAY),  # of a run of bars or days that begins on `date`; else null, as is the next
        ("length", pa.int64()),
    ]
)
