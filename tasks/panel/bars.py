"""Bars as arrays in order of ticker and date, so that a bar's past is the rows just above it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
import pandas as pd
import pyarrow as pa

from tasks.arrays.grid import Array, Grid
from tasks.background import in_background, on_cores

PRICES = ("open", "high", "low", "close", "adj_close", "quoted_close")
# A ticker that has no row for half a year, not even filler, may have passed to another company.
LONG_GAP_DAYS = 183
# The arrays of this many bars stay in the processor's cache.
BLOCK_BARS = 50_000


@dataclass(frozen=True)
class Bars:
    """Some rows of a table of bars. `day` and `code` are positions in `dates` and `tickers`."""

    columns: dict[str, Array]
    dates: pd.DatetimeIndex
    tickers: pd.Index
    rows: Array
    day: Array
    code: Array
    # Numbers the stretches of rows between long gaps, counting the rows that were left out since.
    stretch: Array

    @classmethod
    def of(cls, read: Callable[[list[str]], pa.Table]) -> Bars:
        """`read` is asked for a column at a time, to spare memory. Bars of one ticker and date stay in its order."""

        def sort() -> tuple[Grid, Array]:
            grid = Grid.of(read(["date", "ticker"]))
            return grid, np.argsort(grid.row_tickers.astype(np.int64) * len(grid.dates) + grid.row_dates, kind="stable")

        sorting = in_background(sort)
        columns = {name: read([name])[name].to_numpy() for name in (*PRICES, "volume")}
        grid, order = sorting.result()
        bars = cls(columns, grid.dates, grid.tickers, order, grid.row_dates[order], grid.row_tickers[order], order)
        return replace(bars, stretch=np.cumsum(bars.days_since_previous() > LONG_GAP_DAYS, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, kept: Array | slice) -> Bars:
        return replace(self, **{name: getattr(self, name)[kept] for name in ("rows", "day", "code", "stretch")})

    def where(self, is_kept: Array) -> Bars:
        return self if is_kept.all() else self[np.flatnonzero(is_kept)]

    def in_blocks(self, measure: Callable[[Bars], Sequence[Array]]) -> list[Array]:
        """The arrays that `measure` gives, with a value for each bar. It gets a few whole tickers at a time."""
        bounds = [0, *np.unique(self.code.searchsorted(self.code[BLOCK_BARS::BLOCK_BARS])), len(self)]
        measured = [np.empty(len(self), empty.dtype) for empty in measure(self[:0])]

        def fill(block: slice) -> None:
            for whole, part in zip(measured, measure(self[block]), strict=True):
                whole[block] = part

        on_cores(fill, starmap(slice, pairwise(bounds)))
        return measured

    def redated(self, dates: Array | None = None) -> Bars:
        """The bars on only the dates in use, each on a new one if asked. Their order must not change."""
        day, used = pd.factorize(self.dates.to_numpy()[self.day] if dates is None else dates, sort=True)
        return replace(self, dates=pd.DatetimeIndex(used).as_unit(self.dates.unit), day=day.astype(np.int32))

    def count(self, is_counted: Array) -> Array:
        """For each ticker, its bars that are flagged."""
        return np.bincount(self.code[is_counted], minlength=len(self.tickers))

    def raw(self, name: str) -> Array:
        values: Array = self.columns[name].take(self.rows)
        return values

    def positive(self, name: str) -> Array:
        """A column, with NaN for whatever is not a positive number."""
        values = self.raw(name)
        values[(values <= 0) | (values == np.inf)] = np.nan
        return values

    @cached_property
    def is_first(self) -> Array:
        is_first = np.ones(len(self), bool)
        is_first[1:] = self.code[1:] != self.code[:-1]
        return is_first

    def previous(self, values: Array) -> Array:
        """Each bar's predecessor's value; NaN on a ticker's first bar."""
        shifted = np.roll(values, 1)
        shifted[self.is_first] = np.nan
        return shifted

    def difference(self, by_date: Array) -> Array:
        """The change since the ticker's previous bar in a count that is given for each date; 0 on its first bar."""
        counts = by_date.astype(np.int32)[self.day]
        change: Array = np.where(self.is_first, 0, counts - np.roll(counts, 1))
        return change

    def days_since_previous(self) -> Array:
        return self.difference(self.dates.to_numpy().astype("datetime64[D]"))

    def follows_long_gap(self) -> Array:
        follows: Array = (self.stretch != np.roll(self.stretch, 1)) & ~self.is_first
        return follows

    def is_copy(self) -> Array:
        """Whether each bar only repeats the close before it, with no volume of its own."""
        close, volume = self.raw("close"), self.raw("volume")
        is_copy: Array = (close == self.previous(close)) & (~(volume > 0) | (volume == self.previous(volume)))
        return is_copy

    def latest(self, is_wanted: Array) -> Array:
        """The position of the ticker's latest wanted bar up to each bar, or else of its first."""
        return np.maximum.accumulate(np.where(is_wanted | self.is_first, np.arange(len(self), dtype=np.int32), 0))

    def log_change(self, values: Array) -> Array:
        """ln(value / the ticker's last known value)."""
        is_known = ~np.isnan(values)
        known = values if is_known.all() else values[self.latest(is_known)]
        change: Array = np.log(values / self.previous(known))
        return change
