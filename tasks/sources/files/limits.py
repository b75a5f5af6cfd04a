"""The most that is read from the user's files. Each limit is far above real use, and holds before memory is spent."""

from storage.errors import DataError

MAX_FILES = 50_000
MAX_FILE_BYTES = 10**9
MAX_TOTAL_BYTES = 5 * 10**9
MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_JSON_VALUES = 10_000_000
MAX_TABLE_TEXT_BYTES = 2 * 10**9
MAX_UNREADABLE = 1_000_000
MAX_TICKERS = 20_000
MAX_TICKER_LENGTH = 64
MAX_TEXT_LENGTH = 100_000
MAX_HEADER_ROW = 200

# Real prices and headlines unpack to between 2 and 30 times their size on disk.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 10**8
# What a cell takes in memory, and what a JSON value or a row of uneven length does, as Python objects.
CELL_BYTES, JSON_VALUE_BYTES, UNEVEN_ROW_BYTES = 8, 64, 200
MAX_TABLE_BYTES = MAX_CELLS * CELL_BYTES


def check_limit(subject: str, amount: int, limit: int, unit: str, advice: str) -> None:
    if amount > limit:
        raise DataError(f"{subject} has {amount:,} {unit}, and the limit is {limit:,}: {advice}.")


def unpacked_limit(size: int, ceiling: int) -> int:
    """The most that a file of `size` bytes may unpack to."""
    return min(max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * size), ceiling)


def check_unpacked(unpacked: int, size: int, ceiling: int = MAX_FILE_BYTES) -> None:
    if unpacked > (limit := unpacked_limit(size, ceiling)):
        raise DataError(
            f"it unpacks to more than {limit:,} bytes, the limit for a file of {size:,}: "
            "remove any empty or repeated filler, or split it."
        )


def check_table(rows: int, columns: int, size: int) -> None:
    """Refuses a table that is too large in itself, or for a file of `size` bytes."""
    check_limit("it", rows, MAX_ROWS, "rows", "keep fewer, or split it")
    check_limit("it", columns, MAX_COLUMNS, "columns", "keep fewer")
    check_limit("it", rows * columns, MAX_CELLS, "cells", "keep fewer rows or columns")
    check_unpacked(rows * columns * CELL_BYTES, size, MAX_TABLE_BYTES)


def check_text(text_bytes: int, size: int) -> None:
    """Refuses too much text: a file may store a long one once, and have any number of cells point to it."""
    check_unpacked(text_bytes, size, MAX_TABLE_TEXT_BYTES)
