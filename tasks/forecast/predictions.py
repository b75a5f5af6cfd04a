"""A model's raw outputs for one horizon."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from storage.schemas.fit import EXCESS, MEAN, SCORE
from tasks.arrays.grid import Array
from tasks.arrays.quantiles import NORMAL_QUANTILES
from tasks.arrays.trailing import MIN_TICKERS_TO_RANK

# In the day's mean absolute forecasts. Outputs scale with volatility, so one crash would lead to huge ones for weeks.
MAX_EXCESS = 6


def sums_of_runs(values: Array, lengths: Array) -> Array:
    """The sums of consecutive runs of values, some of which may be empty. It is several times as fast as `bincount`."""
    sums = np.zeros(len(lengths))
    sums[lengths > 0] = np.add.reduceat(np.asarray(values, float), (lengths.cumsum() - lengths)[lengths > 0])
    return sums


@dataclass(frozen=True)
class Predictions:
    """Outputs beside outcomes, in rows ordered by session."""

    sessions: Array  # 0, 1, 2...
    outputs: Array  # rows by OUTPUT_NAMES
    realized: Array  # NaN where unknown
    realized_excess: Array
    is_tradable: Array
    unit: Array  # the trailing volatility over the horizon

    def __post_init__(self) -> None:
        # Nearly all work is on whole columns, which is several times faster if each is in one piece.
        object.__setattr__(self, "outputs", np.asfortranarray(self.outputs))

    def completed(self) -> Predictions:
        """Fills in what the model left out: the mean stands for the excess and the score, and the ranges are normal."""
        if not np.isnan(self.outputs).any():
            return self
        mean = np.nan_to_num(self.mean)
        defaults = np.vstack([mean + self.unit * NORMAL_QUANTILES[:, None], mean, mean, mean], dtype=np.float32).T
        return replace(self, outputs=np.where(np.isnan(self.outputs), defaults, self.outputs))

    @property
    def quantiles(self) -> Array:
        return self.outputs[:, :MEAN]

    @property
    def mean(self) -> Array:
        return self.outputs[:, MEAN]

    @property
    def excess(self) -> Array:
        """The excess output without freak values, less its mean over the session's tradable tickers."""
        centred = self.outputs[:, EXCESS] - self.tradable_mean(self.outputs[:, EXCESS])
        limit = MAX_EXCESS * self.tradable_mean(np.abs(centred))
        clipped: Array = centred.clip(-limit, limit)
        return clipped - self.tradable_mean(clipped)

    @property
    def score(self) -> Array:
        return self.outputs[:, SCORE]

    @cached_property
    def day_sizes(self) -> Array:
        """Each session's rows."""
        return np.diff(self.sessions.searchsorted(np.arange(self.sessions[-1] + 2)))

    def day_totals(self, values: Array) -> Array:
        return sums_of_runs(values, self.day_sizes)

    def day_mean(self, values: Array) -> Array:
        """For each row, its session's mean."""
        return np.repeat(self.day_totals(values) / self.day_sizes.clip(1), self.day_sizes)

    def tradable_mean(self, values: Array) -> Array:
        """For each row, the mean of its session's tradable rows."""
        means = self.day_totals(values * self.is_tradable) / self.day_totals(self.is_tradable).clip(1)
        return np.repeat(means, self.day_sizes)

    def has_ranks(self) -> Array:
        return np.repeat(self.day_sizes >= MIN_TICKERS_TO_RANK, self.day_sizes)

    def standardised(self, values: Array) -> Array:
        centred = values - self.day_mean(values)
        scores: Array = centred / np.sqrt(self.day_mean(centred**2) + 1e-12)
        return scores
