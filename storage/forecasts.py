"""The published forecasts: a parquet file for each night and revision, never changed once written."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from filelock import FileLock, Timeout

from storage.errors import DataError, StoreError
from storage.schemas.forecasts import ENSEMBLE, FORECASTS, PUBLISHED
from storage.versioned import read_versioned, write_versioned

FORMAT = 1
LOCK_SECONDS = 120
# The name carries the time of publication, so that years of nights are listed without opening a file.
FILE_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_r(\d+)_(\d{8}T\d{6}Z)\.parquet")
# pandas takes a folder's columns from its first file by name. This one has no rows, and sorts before any night.
COLUMNS_FILE = "0-columns"
ROW_ORDER = [("model", "ascending"), ("ticker", "ascending"), ("horizon", "ascending")]


@dataclass(frozen=True, order=True)
class Publication:
    as_of: pd.Timestamp
    revision: int
    published_at: pd.Timestamp
    path: Path

    @property
    def digest(self) -> str:
        return f"{self.path}:{self.path.stat().st_size}"

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """The columns of PUBLISHED. One that is newer than the file is null."""
        rows = read_versioned(self.path, FORMAT, columns)
        schema = pa.schema(map(PUBLISHED.field, columns or PUBLISHED.names))
        arrays = [rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type) for f in schema]
        return pa.table(arrays, schema=schema)

    def read_method(self) -> str:
        return str(self.read(["settings_hash"])[0][0])

    def read_ensemble(self) -> pa.Table:
        return self.read().filter(pc.field("model") == ENSEMBLE)


@dataclass(frozen=True)
class ForecastStore:
    """The publications in a pipeline's folder."""

    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "forecasts"

    @property
    def latest_path(self) -> Path:
        return self.folder / "latest.parquet"

    @property
    def digest(self) -> str:
        """A mark that changes with every publication, so a stage that takes the store can be cached."""
        return xxhash.xxh3_128_hexdigest(repr([found.digest for found in self.publications()]).encode())

    def publications(self) -> list[Publication]:
        """All of them, oldest first: by night, then by revision."""
        names = ((FILE_NAME.fullmatch(path.name), path) for path in self.root.glob("*.parquet"))
        return sorted(
            Publication(pd.Timestamp(name[1]), int(name[2]), pd.Timestamp(name[3]), path)
            for name, path in names
            if name
        )

    def last_method(self) -> str | None:
        return next((found.read_method() for found in reversed(self.publications())), None)

    def publish(self, forecasts: pa.Table, run_id: str, settings_hash: str, now: datetime) -> Publication:
        """Add one night's forecasts, unless its last revision already holds them."""
        nights = pc.unique(forecasts["as_of"])
        if len(nights) != 1:
            raise DataError(f"A publication holds one night's forecasts, and these are of {len(nights)} nights.")
        as_of = pd.Timestamp(nights[0].as_py())
        rows = forecasts.select(FORECASTS.names).cast(FORECASTS).sort_by(ROW_ORDER)
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.root / ".lock", timeout=LOCK_SECONDS):
                last = max((found for found in self.publications() if found.as_of == as_of), default=None)
                if last is None or not _are_same(last.read(FORECASTS.names), rows):
                    last = self._name(as_of, last.revision + 1 if last else 1, now)
                    write_versioned(last.path, _stamp(rows, now, run_id, settings_hash), FORMAT)
                self._refresh_latest()
                self._declare_columns()
        except Timeout as error:
            raise StoreError(f"Another run has been publishing to {self.root} for minutes: let it end.") from error
        return last

    def _name(self, as_of: pd.Timestamp, revision: int, now: datetime) -> Publication:
        stamp = f"{now.astimezone(UTC):%Y%m%dT%H%M%SZ}"
        path = self.root / f"{as_of:%Y-%m-%d}_r{revision:03}_{stamp}.parquet"
        return Publication(as_of, revision, pd.Timestamp(stamp), path)

    def _refresh_latest(self) -> None:
        newest = self.publications()[-1].read_ensemble()
        # Left alone when it is right, since other programs may watch it. It is only a copy, so damage is repaired.
        with suppress(StoreError):
            if _are_same(read_versioned(self.latest_path, FORMAT), newest):
                return
        write_versioned(self.latest_path, newest, FORMAT)

    def _declare_columns(self) -> None:
        """Keep a folder that began with fewer columns from hiding the newer ones when it is read whole."""
        with suppress(StoreError):
            if read_versioned(self.publications()[0].path, FORMAT).column_names != PUBLISHED.names:
                write_versioned(self.root / COLUMNS_FILE, PUBLISHED.empty_table(), FORMAT)


def _stamp(rows: pa.Table, now: datetime, run_id: str, settings_hash: str) -> pa.Table:
    for name, value in {"published_at": now.astimezone(UTC), "run_id": run_id, "settings_hash": settings_hash}.items():
        field = PUBLISHED.field(name)
        rows = rows.append_column(field, pa.repeat(pa.scalar(value, field.type), rows.num_rows))
    return rows


def _are_same(one: pa.Table, other: pa.Table) -> bool:
    # Arrow's own comparison holds NaN unequal to itself.
    return bool(one.to_pandas().equals(other.to_pandas()))
