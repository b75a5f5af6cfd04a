"""Long tables as sessions-by-tickers arrays, which is how the stages compute."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


def distinct_days(days: pa.ChunkedArray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pc.unique(days).sort().to_pandas())


def _positions(column: pa.ChunkedArray, axis: pa.Array | None = None) -> tuple[pa.Array, Array]:
    """The axis, by default the distinct values in order, and each row's position on it. A row is hashed only once."""
    encoded = column.combine_chunks().dictionary_encode("encode")
    axis = encoded.dictionary.sort() if axis is None else axis
    return axis, pc.index_in(encoded.dictionary, axis).take(encoded.indices).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Grid:
    """Where each row of a table with `date` and `ticker` lies."""

    table: pa.Table
    dates: pd.DatetimeIndex
    tickers: pd.Index
    row_dates: Array
    row_tickers: Array

    @classmethod
    def of(cls, table: pa.Table, dates: Iterable[Any] | None = None) -> Grid:
        """`dates` may add sessions on which the table has no row."""
        days, row_dates = _positions(table["date"], None if dates is None else pa.array(dates, table["date"].type))
        tickers, row_tickers = _positions(table["ticker"])
        return cls(table, pd.DatetimeIndex(days.to_pandas()), pd.Index(tickers.to_pandas()), row_dates, row_tickers)

    @classmethod
    def on(cls, table: pa.Table, day_column: str, dates: pd.DatetimeIndex, tickers: pd.Index) -> Grid:
        """The rows whose day and ticker are on those axes."""
        days = pc.index_in(table[day_column], pa.array(dates, table[day_column].type))
        places = pc.index_in(table["ticker"], pa.array(tickers.to_list(), pa.string()))
        if days.null_count or places.null_count:
            return cls.on(table.filter(pc.and_(days.is_valid(), places.is_valid())), day_column, dates, tickers)
        return cls(table, dates, tickers, days.to_numpy(), places.to_numpy())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.tickers)

    @cached_property
    def row_cells(self) -> Array:
        """Each row's position among the flattened cells. One index is several times faster than two."""
        cells: Array = self.row_dates.astype(np.int64) * len(self.tickers) + self.row_tickers
        return cells

    def spread(self, values: Array | bool, fill: object = np.nan, dtype: DTypeLike = np.float64) -> Array:
        cells = np.full(self.shape, fill, dtype)
        cells.reshape(-1)[self.row_cells] = values
        return cells

    def values(self, column: str) -> Array:
        """A numeric column, with NaN where there is no row or no value."""
        return self.spread(self.table[column].to_numpy())

    def flags(self, column: str) -> Array:
        return self.spread(self.table[column].to_numpy(), False, bool)

    def has_row(self) -> Array:
        return self.spread(True, False, bool)

    def gather(self, cells: Array) -> Array:
        """The cells back in the table's row order."""
        gathered: Array = cells[self.row_dates, self.row_tickers]
        return gathered
