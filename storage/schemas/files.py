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
