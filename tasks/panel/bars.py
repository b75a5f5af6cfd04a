"""Bars as arrays in order of ticker and date, so that a bar's past is the rows just above it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from tasks.grid import Array, Grid

PRICES = ("open", "high", "low", "close", "adj_close", "quoted_close")


@dataclass(frozen=True)
class Bars:
    """Some rows of a table of bars. `day` and `code` are positions in `dates` and `tickers`."""

    columns: dict[str, Array]
    dates: pd.DatetimeIndex
    tickers: pd.Index
    rows: Array
    day: Array
    code: Array

    @classmethod
    def of(cls, read: Callable[[list[str]], pa.Table]) -> "Bars":
        """`read` is asked for a column at a time, to spare memory. Bars of one ticker and date stay in its order."""
        grid = Grid.of(read(["date", "ticker"]))
        order = np.argsort(grid.row_tickers.astype(np.int64) * len(grid.dates) + grid.row_dates, kind="stable")
        columns = {name: read([name])[name].to_numpy() for name in (*PRICES, "volume")}
        return cls(columns, grid.dates, grid.tickers, order, grid.row_dates[order], grid.row_tickers[order])

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, is_kept: Array) -> "Bars":
        if is_kept.all():
            return self
        return replace(self, rows=self.rows[is_kept], day=self.day[is_kept], code=self.code[is_kept])

    def raw(self, name: str) -> Array:
        values: Array = self.columns[name][self.rows]
        return values

    def positive(self, name: str) -> Array:
        """A column, with NaN for whatever is not a positive number."""
        values = self.raw(name)
        values[(values <= 0) | (values == np.inf)] = np.nan
        return values

    @cached_property
    def is_first(self) -> Array:
        return np.diff(self.code, prepend=-1) != 0

    def previous(self, values: Array) -> Array:
        """Each bar's predecessor's value; NaN on a ticker's first bar."""
        shifted = np.roll(values, 1)
        shifted[self.is_first] = np.nan
        return shifted

    def latest(self, is_wanted: Array) -> Array:
        """The position of the ticker's latest wanted bar up to each bar, or else of its first."""
        return np.maximum.accumulate(np.where(is_wanted | self.is_first, np.arange(len(self), dtype=np.int32), 0))

    def log_change(self, values: Array) -> Array:
        """ln(value / the ticker's last known value)."""
        is_known = ~np.isnan(values)
        known = values if is_known.all() else values[self.latest(is_known)]
        change: Array = np.log(values / self.previous(known))
        return change
