"""The series that several feature groups share, each computed once. All are sessions by tickers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tasks.grid import Array, Grid
from tasks.trailing import MIN_TICKERS_TO_RANK, day_mean, decayed_mean, lag

# RiskMetrics' daily decay of 0.94.
VOLATILITY_HALF_LIFE = float(np.log(0.5) / np.log(0.94))
MIN_VOLATILITY = 1e-3
# In units of volatility. Beyond it, one day would dominate a trailing statistic.
CLIP = 4.0


@dataclass(frozen=True)
class Series:
    panel: Grid
    is_member: Array

    def sound(self, column: str) -> Array:
        """A panel column without suspect bars."""
        return np.where(np.isnan(self.returns), np.nan, self.panel.values(column))

    def of_members(self, values: Array) -> Array:
        return np.where(self.is_member & ~np.isnan(self.returns), values, np.nan)

    def relative(self, values: Array) -> Array:
        """Less the day's mean, so that a feature doesn't tell a network which day it is."""
        return values - np.where(self.has_market, day_mean(self.of_members(values)), 0)

    @cached_property
    def returns(self) -> Array:
        return self.panel.values("log_return")

    @cached_property
    def volatility(self) -> Array:
        return np.maximum(np.sqrt(decayed_mean(self.returns**2, VOLATILITY_HALF_LIFE)), MIN_VOLATILITY)

    @cached_property
    def scaled(self) -> Array:
        return np.clip(self.returns / self.volatility, -CLIP, CLIP)

    @cached_property
    def has_market(self) -> Array:
        counts: Array = (self.is_member & ~np.isnan(self.returns)).sum(axis=1, keepdims=True)
        return counts >= MIN_TICKERS_TO_RANK

    @cached_property
    def market(self) -> Array:
        """A column of the members' mean scaled return."""
        return np.where(self.has_market, day_mean(self.of_members(self.scaled)), 0)

    @cached_property
    def residual(self) -> Array:
        residual: Array = self.scaled - self.market
        return residual

    @cached_property
    def gap(self) -> Array:
        """The overnight part of the return, in units of volatility."""
        return np.clip((self.returns + self.sound("log_open")) / self.volatility, -CLIP, CLIP)

    @cached_property
    def range(self) -> Array:
        spread: Array = self.sound("log_high") - self.sound("log_low")
        return spread

    @cached_property
    def close_location(self) -> Array:
        """From -1 at the bar's low to 1 at its high."""
        location: Array = -(self.sound("log_high") + self.sound("log_low")) / np.maximum(self.range, 1e-6)
        return location

    @cached_property
    def log_volume(self) -> Array:
        """Up to a constant for each ticker."""
        changes = self.panel.values("volume_change")
        return np.where(np.isnan(changes), np.nan, np.nancumsum(changes, axis=0))

    @cached_property
    def relative_volume(self) -> Array:
        return np.clip(self.log_volume - decayed_mean(self.log_volume, 15), -CLIP, CLIP)

    def response(self, cause: Array, half_life: float = 120) -> Array:
        """The trailing slope of each ticker's residual return on the session before's `cause`."""
        earlier = lag(cause)
        covariance = decayed_mean(self.residual * earlier, half_life, prior_weight=40)
        slope: Array = covariance / np.sqrt(decayed_mean(earlier**2, half_life) + 1e-3)
        return slope
