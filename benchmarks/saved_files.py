"""Reads each price file or folder on its own, and shows what came of it and how long it took.

Usage: python -m benchmarks.saved_files PATH...
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from storage.cache import StageCache
from storage.errors import DataError
from tasks.files.listing import scan_files
from tasks.files.prices import read_price_files
from tasks.files.settings import ColumnSettings, FileSettings

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def describe(path: Path, cache: StageCache) -> str:
    start = time.perf_counter()
    outputs = read_price_files(scan_files(path), [], ColumnSettings(), FileSettings())
    read, _ = cache.put("prices", None, outputs)
    seconds = time.perf_counter() - start
    layouts = read["layouts"].read()
    return (
        f"{read['bars'].rows:,} bars of {read['members'].rows:,} tickers, "
        f"{layouts['first_date'].min():%Y-%m-%d} to {layouts['last_date'].max():%Y-%m-%d}, "
        f"{read['quality'].rows:,} findings, {seconds:.2f} s"
    )


def main(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            try:
                print(f"{path.name}: {describe(path, StageCache(Path(folder)))}")
            except DataError as error:
                print(f"{path.name}: refused. {error}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_PER_RSS_UNIT / 1e6:.0f} MB")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
