"""Finished backtests, filed under the method that made them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import xxhash

from storage.errors import StoreError
from storage.versioned import read_versioned, revision_of, write_versioned

# Format 1 kept only the days, bins and recent forecasts, under a hash of the settings that no method has.
FORMAT = 2
FILE_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d{4}-\d\d-\d\d)(_\w+)?\.parquet")
DAYS = "days"
# Small tables that tell whether the others are the same too, since "data" has a digest of those.
SUMMARIES = (DAYS, "data", "cautions")


@dataclass(frozen=True)
class StoredBacktest:
    """`path` holds the day scores. Each other table has a file of that name in a subfolder."""

    path: Path
    first: pd.Timestamp
    last: pd.Timestamp

    @property
    def method(self) -> str:
        return self.path.parent.name

    @property
    def digest(self) -> str:
        return f"{self.path} {revision_of(self.path)}"

    def path_of(self, table: str) -> Path:
        return self.path if table == DAYS else self.path.parent / table / self.path.name

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        return read_versioned(self.path_of(table), FORMAT, columns)


@dataclass(frozen=True)
class BacktestStore:
    """The backtests in a pipeline's folder."""

    folder: Path

    def backtests(self) -> list[StoredBacktest]:
        """All of them, in the order in which they were run."""
        paths = sorted(self.folder.glob("backtests/*/*.parquet"), key=lambda path: (path.stat().st_mtime_ns, path))
        names = ((path, FILE_NAME.fullmatch(path.name)) for path in paths)
        return [StoredBacktest(path, pd.Timestamp(name[1]), pd.Timestamp(name[2])) for path, name in names if name]

    def save(self, method: str, nights: pd.DatetimeIndex, tables: Mapping[str, pa.Table]) -> StoredBacktest:
        """A rerun of a span replaces it, unless it has other tickers: taking a loser's file away erases nothing."""
        tickers = xxhash.xxh32_hexdigest(repr(tables["scores"]["ticker"].unique().sort().to_pylist()).encode())
        name = f"{nights.min():%Y-%m-%d}_{nights.max():%Y-%m-%d}_{tickers}.parquet"
        stored = StoredBacktest(self.folder / "backtests" / method / name, nights.min(), nights.max())
        # The tables are large, and a rerun with another account has the same ones.
        with suppress(StoreError):
            is_whole = all(stored.path_of(name).exists() for name in tables)
            if is_whole and all(stored.read(name).equals(tables[name]) for name in SUMMARIES):
                return stored
        # The day scores come last, since they make it appear in the store.
        for table in sorted(tables, key=DAYS.__eq__):
            write_versioned(stored.path_of(table), tables[table], FORMAT)
        return stored
