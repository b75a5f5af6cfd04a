"""Reads each price file or folder on its own, and shows what came of it and how long it took.

Usage: python -m benchmarks.saved_files [--market us|kr|jp] PATH...
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

from flows.config.layers import compose
from flows.config.model import PRESETS
from storage.cache import StageCache
from storage.errors import DataError
from tasks.sources.files.listing import scan_files
from tasks.sources.files.prices import read_price_files
from tasks.sources.files.settings import ColumnSettings, FileSettings

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def describe(path: Path, settings: FileSettings, cache: StageCache) -> str:
    start = time.perf_counter()
    outputs = read_price_files(scan_files(path), [], ColumnSettings(), settings)
    read, _ = cache.put("prices", None, outputs)
    seconds = time.perf_counter() - start
    layouts = read["layouts"].read()
    return (
        f"{read['bars'].rows:,} bars of {read['members'].rows:,} tickers, "
        f"{layouts['first_date'].min():%Y-%m-%d} to {layouts['last_date'].max():%Y-%m-%d}, "
        f"{read['quality'].rows:,} findings, {seconds:.2f} s"
    )


def main(paths: list[Path], market: str) -> None:
    settings = compose(market, {}, {}).files
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            try:
                print(f"{path.name}: {describe(path, settings, StageCache(Path(folder)))}")
            except DataError as error:
                print(f"{path.name}: refused. {error}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_PER_RSS_UNIT / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--market", choices=PRESETS, default="us")
    main(**vars(parser.parse_args()))
