"""How the user's price files were read."""

import pyarrow as pa

from storage.schemas.common import DAY

# A row for each file, or each sheet of a workbook. One that couldn't be read has only `file` and `problem`.
LAYOUTS = pa.schema(
    [
        ("file", pa.string()),
        ("shape", pa.string()),  # "one ticker", "long" or "wide"
        ("header_row", pa.int32()),
        ("columns", pa.string()),  # such as "date=Date, close=Price"
        ("unused", pa.list_(pa.string())),  # the headers of the other columns
        ("date_order", pa.string()),  # "ymd", "dmy" or "mdy"
        ("decimal_mark", pa.string()),
        ("is_newest_first", pa.bool_()),
        ("tickers", pa.list_(pa.string())),
        ("bars", pa.int64()),
        ("first_date", DAY),
        ("last_date", DAY),
        ("problem", pa.string()),
    ]
)

# How far each plain file was read, so that the next night reads only the lines after that. Key: file.
BOOKMARKS = pa.schema(
    [
        ("file", pa.string()),
        ("length", pa.int64()),  # of its text, in bytes of UTF-8
        ("digest", pa.string()),  # of that text
        ("header", pa.string()),  # as JSON
        ("has_decimals", pa.bool_()),
        ("ticker", pa.string()),
        ("security", pa.string()),
        ("name", pa.string()),
        ("share_class", pa.string()),
        ("first_row", pa.int64()),  # of its bars, in the table that was made with this one
    ]
)
