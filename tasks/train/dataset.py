"""A FEATURES table as dense arrays, from which models gather what they read."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.schemas.fit import FEATURES
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid, distinct_days
from tasks.arrays.labels import Split, forward_returns, returns_from_open
from tasks.arrays.trailing import day_mean, day_ranks

NOISE_FACTORS = 5
NOISE_SHARE_REMOVED = 0.7
TICKERS_PER_FACTOR, SESSIONS_PER_FACTOR = 40, 20
READ_ROWS = 8192
# In volatilities. A few windfalls must not decide what to buy, while a crash has to weigh.
MAX_EXCESS_GAIN, MAX_EXCESS_LOSS = 4.0, 10.0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and returns. Every array has a row for each cell, ticker by ticker.

    cell = ticker * sessions + session, so the cells before a given one are that ticker's earlier sessions.
    """

    dates: pd.DatetimeIndex
    tickers: pd.Index
    horizons: tuple[int, ...]
    # The columns of `daily` and then of `summary`, as GROUP.NAME.
    names: list[str]
    daily: Array
    summary: Array
    is_usable: Array
    log_returns: Array
    settled_returns: Array
    held_returns: Array
    log_open: Array
    volatility: Array
    is_locked: Array
    is_tradable: Array
    _derived: dict[object, Array] = field(default_factory=dict, init=False)
    _deriving: AbstractContextManager[bool] = field(default_factory=threading.RLock, init=False)

    def by_session(self, values: Array) -> Array:
        """A view of one value for each cell, as sessions by tickers."""
        return values.reshape(len(self.tickers), len(self.dates)).T

    def cells(self, start: int = 0, end: int | None = None) -> Array:
        """The usable cells of those sessions, ordered by date and then ticker."""
        sessions, tickers = np.nonzero(self.by_session(self.is_usable)[start:end])
        cells: Array = tickers * len(self.dates) + sessions + start
        return cells

    def cells_after(self, day: pd.Timestamp) -> Array:
        return self.cells(start=self.dates.searchsorted(day, side="right"))

    def outcomes(self, returns: Array) -> Array:
        """Cells by horizons: the sum of `returns` ahead of each usable cell."""
        ahead = [
            forward_returns(self.by_session(returns).astype(float), horizon).T.ravel() for horizon in self.horizons
        ]
        return np.where(self.is_usable[:, None], np.column_stack(ahead).astype(np.float32), np.nan)

    def units(self, cells: Array | slice) -> Array:
        """Cells by horizons: the trailing volatility that labels and outputs are measured in."""
        units: Array = self.volatility[cells, None] * np.sqrt(self.horizons, dtype=np.float32)
        return units

    @property
    def has_market_text(self) -> bool:
        return any(name.startswith("market_text.") for name in self.names)

    @cached_property
    def split(self) -> Split:
        return Split.of(len(self.dates), max(self.horizons))

    @property
    def labels(self) -> Array:
        return self._once("labels", lambda: self.outcomes(self.settled_returns))

    @property
    def scaled_labels(self) -> Array:
        return self._once("scaled labels", lambda: self.labels / self.units(slice(None)))

    @property
    def scaled_excess(self) -> Array:
        """Cells by horizons: the return from the next open above the tradable tickers' mean, in `units`, clipped."""
        return self._once("excess", lambda: np.column_stack([*map(self._scaled_excess, self.horizons)]))

    def _scaled_excess(self, horizon: int) -> Array:
        held, log_open, is_locked = map(self.by_session, (self.held_returns, self.log_open, self.is_locked))
        returns = returns_from_open(held.astype(float), log_open, is_locked, horizon)
        returns[~self.by_session(self.is_usable & self.is_tradable)] = np.nan
        units = self.by_session(self.volatility) * np.sqrt(horizon)
        clipped = ((returns - day_mean(returns)) / units).clip(-MAX_EXCESS_LOSS, MAX_EXCESS_GAIN)
        scaled: Array = clipped.astype(np.float32).T.ravel()
        return scaled

    def label_ranks(self, training_end: int) -> Array:
        def rank(labels: Array) -> Array:
            return remove_common_factors(day_ranks(self.by_session(labels)).astype(np.float32), training_end).T.ravel()

        return self._once(training_end, lambda: np.column_stack([*map(rank, self.labels.T)]))

    def labelled(self, cells: Array) -> Array:
        kept: Array = cells[~np.isnan(self.labels[cells]).all(axis=1)]
        return kept

    def _once(self, key: object, derive: Callable[[], Array]) -> Array:
        """A derived array, computed once for all the models that train at the same time."""
        with self._deriving:
            if key not in self._derived:
                self._derived[key] = derive()
            return self._derived[key]


def remove_common_factors(ranks: Array, training_end: int) -> Array:
    """Damp the sector and style moves in the training labels: they are most of the noise, and are shared by a day."""
    training = np.nan_to_num(ranks[:training_end])
    factors = min(
        NOISE_FACTORS,
        len(training) // SESSIONS_PER_FACTOR,
        np.count_nonzero(training, axis=1).max() // TICKERS_PER_FACTOR,
    )
    if factors:
        from sklearn.decomposition import PCA

        days = PCA(factors, svd_solver="randomized", random_state=0).fit(training.T).components_
        ranks[:training_end] -= NOISE_SHARE_REMOVED * days.T @ (days @ training)
    return ranks


@dataclass(frozen=True)
class Rows:
    """Which rows to read: those of some FEATURES tables, from a session on."""

    tables: tuple[Ref, ...]
    first: pd.Timestamp | None = None
    # None is all.
    tickers: tuple[str, ...] | None = None

    @classmethod
    def after(cls, tables: Iterable[Ref], day: pd.Timestamp, context: int) -> Rows:
        """The sessions after `day`, and that many before them."""
        tables = tuple(tables)
        days = distinct_days(pa.concat_tables(table.arrow(["date"]) for table in tables)["date"])
        return cls(tables, days[max(days.searchsorted(day, side="right") - context, 0)])

    def pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        wanted = pc.field("date") >= self.first if self.first else pc.scalar(True)
        if self.tickers is not None:
            wanted &= pc.field("ticker").isin(pa.array(self.tickers, pa.string()))
        return (piece for table in self.tables for piece in table.pieces(wanted, columns))


_loading = threading.Lock()
_loaded: WeakValueDictionary[tuple[Rows, tuple[int, ...]], Dataset] = WeakValueDictionary()


def load_dataset(rows: Rows, horizons: list[int]) -> Dataset:
    """Models that train at the same time share one copy."""
    with _loading:
        key = (rows, tuple(horizons))
        dataset = _loaded[key] = _loaded.get(key) or read_dataset(rows, horizons)
        return dataset


def read_dataset(rows: Rows, horizons: list[int]) -> Dataset:
    grid, columns = Grid.of(pa.concat_tables(rows.pieces(FEATURES.names))), pq.read_schema(rows.tables[0].path).names
    cells = grid.row_tickers.astype(np.int64) * len(grid.dates) + grid.row_dates

    def block(kind: str) -> Array:
        names = [name for name in columns if name.startswith(kind)]
        values, start = np.zeros((np.prod(grid.shape), len(names)), np.float16), 0
        for piece in rows.pieces(names) if names else ():
            for batch in piece.to_batches(READ_ROWS):
                values[cells[start : start + len(batch)]] = np.stack([column.to_numpy() for column in batch]).T
                start += len(batch)
        return values

    def column(name: str, fill: object, dtype: type) -> Array:
        values: Array = np.full(np.prod(grid.shape), fill, dtype)
        values[cells] = grid.table[name].to_numpy()
        return values

    names = ("log_return", "settled_return", "held_return", "log_open", "volatility")
    numbers = (column(name, np.nan, np.float32) for name in names)
    flags = (column(name, False, bool) for name in ("is_locked", "is_tradable"))
    arrays = block("daily."), block("summary."), column("is_usable", False, bool), *numbers, *flags
    inputs = [name.removeprefix(kind) for kind in ("daily.", "summary.") for name in columns if name.startswith(kind)]
    return Dataset(grid.dates, grid.tickers, tuple(horizons), inputs, *arrays)
