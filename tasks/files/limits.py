"""The most that is read from the user's files. Each limit is far above real use."""

from storage.errors import DataError

MAX_FILES = 50_000
MAX_FILE_BYTES = 10**9
MAX_TOTAL_BYTES = 5 * 10**9
MAX_PARQUET_CELLS = 500_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_TICKERS = 20_000
MAX_TICKER_LENGTH = 64
MAX_TEXT_LENGTH = 100_000
MAX_HEADER_ROW = 200


def check_limit(subject: str, amount: int, limit: int, unit: str, advice: str) -> None:
    if amount > limit:
        raise DataError(f"{subject} has {amount:,} {unit}, and the limit is {limit:,}: {advice}.")
