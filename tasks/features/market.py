"""What a feature is, and the series that features are made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import MIN_TICKERS_TO_RANK, day_mean, day_ranks, decayed_mean, ewma_volatility, running_sum

# In units of volatility. Beyond it, one day would dominate a trailing statistic.
CLIP = 4.0
VOLUME_HALF_LIFE = 15
# A log move below this is rounding.
SMALLEST_MOVE = 1e-6
TRADED_VALUE_HALF_LIFE = 10
# The share of the members' mean traded value that makes a ticker tradable. In Seoul and Tokyo it is near the floors
# that accounts use, and in an index of large companies all pass.
TRADABLE_SHARE = 0.1


class Feature(NamedTuple):
    """A model's input. It sees `values * scale + shift`, which is of about unit size on a real market."""

    name: str
    definition: str
    # Anything that broadcasts to sessions by tickers, with or without the warm-up.
    values: Array
    scale: float = 1
    shift: float = 0


Features = Iterator[Feature]


@dataclass(frozen=True)
class Market:
    """The series that several feature groups share, each computed once. All are sessions by tickers."""

    panel: Grid
    # The exchange's sessions, to beyond the panel's last.
    calendar: pd.DatetimeIndex
    # This many sessions at the start only feed trailing statistics, and need no features of their own.
    warm_up: int = 0

    def between(self, start: int, end: int) -> Market:
        """The market of those sessions alone. The panel must be sorted by date."""
        panel = self.panel
        rows = slice(*panel.row_dates.searchsorted([start, end]))
        positions = panel.row_dates[rows] - start, panel.row_tickers[rows]
        return Market(Grid(panel.table[rows], panel.dates[start:end], panel.tickers, *positions), self.calendar)

    def session_after(self, count: int) -> pd.DatetimeIndex:
        """For each session, the calendar's `count`th after it. NaT where the calendar doesn't reach."""
        positions = self.calendar.searchsorted(self.panel.dates, side="right") + count - 1
        is_covered = (self.panel.dates >= self.calendar[0]) & (positions < len(self.calendar))
        return self.calendar[np.where(is_covered, positions, 0)].where(is_covered)

    def _column(self, column: str) -> Array:
        """A panel column without suspect bars."""
        return np.where(np.isnan(self.returns), np.nan, self.panel.values(column))

    def of_members(self, values: Array) -> Array:
        return np.where(self.has_member_return[-len(values) :], values, np.nan)

    def relative(self, values: Array) -> Array:
        """The values less the members' mean of the day, so that a feature doesn't tell a network which day it is."""
        return values - np.where(self.has_market[-len(values) :], day_mean(self.of_members(values)), 0)

    def kept[Values: (Array, pd.DatetimeIndex)](self, values: Values) -> Values:
        """The sessions after the warm-up."""
        return values[self.warm_up :]

    def mean(self, values: Array, half_life: float, prior_weight: float = 1e-9) -> Array:
        """The trailing mean, on the kept sessions."""
        return decayed_mean(values, half_life, prior_weight, self.warm_up)

    def shrunk_mean(self, values: Array, half_life: float) -> Array:
        """The same, drawn toward zero, as by a third of a half-life of zeros, while it has little data."""
        return self.mean(values, half_life, prior_weight=half_life / 3)

    @cached_property
    def is_member(self) -> Array:
        return self.panel.flags("is_member")

    @cached_property
    def returns(self) -> Array:
        return self.panel.values("log_return")

    @cached_property
    def log_open(self) -> Array:
        return self._column("log_open")

    @cached_property
    def log_high(self) -> Array:
        return self._column("log_high")

    @cached_property
    def log_low(self) -> Array:
        return self._column("log_low")

    @cached_property
    def has_member_return(self) -> Array:
        has_return: Array = self.is_member & ~np.isnan(self.returns)
        return has_return

    @cached_property
    def volatility(self) -> Array:
        return ewma_volatility(self.returns)

    @cached_property
    def scaled(self) -> Array:
        return np.clip(self.returns / self.volatility, -CLIP, CLIP)

    @cached_property
    def has_market(self) -> Array:
        counts: Array = self.has_member_return.sum(axis=1, keepdims=True)
        return counts >= MIN_TICKERS_TO_RANK

    @cached_property
    def mean_return(self) -> Array:
        """A column of the members' mean scaled return."""
        return np.where(self.has_market, day_mean(self.of_members(self.scaled)), 0)

    @cached_property
    def residual(self) -> Array:
        residual: Array = self.scaled - self.mean_return
        return residual

    @cached_property
    def return_ranks(self) -> Array:
        return day_ranks(self.of_members(self.returns))

    @cached_property
    def gap(self) -> Array:
        """The overnight part of the return, in units of volatility."""
        return np.clip((self.returns + self.log_open) / self.volatility, -CLIP, CLIP)

    @cached_property
    def range(self) -> Array:
        spread: Array = self.log_high - self.log_low
        return spread

    @cached_property
    def close_location(self) -> Array:
        """Where the close lies, from -1 at the bar's low to 1 at its high."""
        location: Array = -(self.log_high + self.log_low) / np.maximum(self.range, SMALLEST_MOVE)
        return location

    @cached_property
    def relative_gap(self) -> Array:
        return self.relative(self.gap)

    @cached_property
    def relative_location(self) -> Array:
        return self.relative(self.close_location)

    @cached_property
    def log_volume(self) -> Array:
        """The log of the volume, up to a constant for each ticker."""
        changes = self.panel.values("volume_change")
        return np.where(np.isnan(changes), np.nan, running_sum(changes))

    @cached_property
    def relative_volume(self) -> Array:
        return np.clip(self.log_volume - decayed_mean(self.log_volume, VOLUME_HALF_LIFE), -CLIP, CLIP)

    @cached_property
    def usual_traded_value(self) -> Array:
        """The trailing geometric mean, which one busy day hardly moves. Zero where there has been no volume."""
        values = self.panel.values("traded_value")
        logs = np.log(np.where(values > 0, values, np.nan))
        return np.where(np.logical_or.accumulate(values > 0), np.exp(decayed_mean(logs, TRADED_VALUE_HALF_LIFE)), 0)

    @cached_property
    def is_tradable(self) -> Array:
        """On the kept sessions, whether a member trades enough beside the others to be bought. Half always do."""
        values = self.of_members(self.kept(self.usual_traded_value))
        medians = pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
        is_tradable: Array = values >= np.minimum(TRADABLE_SHARE * day_mean(values), medians)
        return is_tradable
