"""Adaptive conformal calibration: widens or narrows each day's intervals by the fit's own recent errors."""

import numpy as np
from scipy.special import ndtr

from tasks.forecast.predictions import Predictions
from tasks.grid import Array
from tasks.quantiles import LEVELS, MEDIAN, NORMAL_QUANTILES
from tasks.trailing import decayed_sum

HALF_LIFE_SESSIONS = 60
# With few errors to go by, the intervals stay near the model's own, as if this many had confirmed them.
PRIOR_ROWS = 50
LOG_FACTORS = np.linspace(-1.5, 1.5, 61)
# In deviations, squared.
MAX_SQUARED_ERROR = 100


def calibrate(validation: Predictions, live: Predictions, horizon: int) -> tuple[Array, Array]:
    """The live rows' quantiles and volatility. A row uses only errors whose target is on or before its session."""
    errors = _Errors(validation, live, horizon)
    quantiles = live.quantiles.astype(float)
    median = quantiles[:, [MEDIAN]]
    for low in range(MEDIAN):
        pair = [low, -1 - low]
        factors = errors.covering_factors(*pair)[live.sessions, None]
        quantiles[:, pair] = median + (quantiles[:, pair] - median) * factors
    volatility = normal_deviation(live.quantiles) * np.sqrt(errors.variance_ratios())[live.sessions]
    return np.sort(quantiles, axis=1), volatility


def normal_deviation(quantiles: Array) -> Array:
    """The deviation of a normal distribution with the same outer quantiles."""
    deviation: Array = (quantiles[:, -1] - quantiles[:, 0]) / (NORMAL_QUANTILES[-1] - NORMAL_QUANTILES[0])
    return deviation


def chance_of_rise(quantiles: Array) -> Array:
    """Where zero falls among the quantiles, interpolating on the normal scale."""
    below = ((quantiles <= 0).sum(axis=1) - 1).clip(0, len(LEVELS) - 2)
    rows = np.arange(len(quantiles))
    low, high = quantiles[rows, below], quantiles[rows, below + 1]
    share = -low / np.maximum(high - low, 1e-12)
    chance: Array = ndtr(-(NORMAL_QUANTILES[below] + share * np.diff(NORMAL_QUANTILES)[below]))
    return chance


class _Errors:
    """Errors on one timeline, validation and then live, each placed on the session that revealed it."""

    def __init__(self, validation: Predictions, live: Predictions, horizon: int) -> None:
        self.first_live = validation.sessions.max() + 1
        self.length = self.first_live + live.sessions.max() + 1
        known_on = np.concatenate([validation.sessions, self.first_live + live.sessions]) + horizon
        realized = np.concatenate([validation.realized, live.realized])
        is_known = ~np.isnan(realized) & (known_on < self.length)
        quantiles = np.concatenate([validation.quantiles, live.quantiles])[is_known].astype(float)
        self.known_on = known_on[is_known]
        self.errors = realized[is_known] - quantiles[:, MEDIAN]
        self.offsets = quantiles - quantiles[:, [MEDIAN]]
        self.rows = self._recent(np.bincount(self.known_on, minlength=self.length))

    def _recent(self, daily: Array) -> Array:
        return decayed_sum(daily.reshape(self.length, -1), HALF_LIFE_SESSIONS)[self.first_live :]

    def covering_factors(self, low: int, high: int) -> Array:
        """For each live session, the factor on that interval's width that would have given its coverage."""
        reach = np.where(self.errors < 0, -self.offsets[:, low], self.offsets[:, high])
        needed = np.log(np.abs(self.errors) / np.maximum(reach, 1e-12) + 1e-12)
        bins, step = len(LOG_FACTORS), LOG_FACTORS[1] - LOG_FACTORS[0]
        # Each error is shared between two bins, so that rounding in a forecast can't move a factor by a jump.
        whole, share = np.divmod(((needed - LOG_FACTORS[0]) / step + 0.5).clip(0, bins), 1)
        cells, size = self.known_on * (bins + 2) + whole.astype(int), self.length * (bins + 2)
        counts = np.bincount(cells, 1 - share, size) + np.bincount(cells + 1, share, size)
        covered = self._recent(counts.reshape(self.length, -1).cumsum(axis=1)[:, :bins])
        prior = 2 * ndtr(NORMAL_QUANTILES[high] * np.exp(LOG_FACTORS)) - 1
        coverage = (covered + PRIOR_ROWS * prior) / (self.rows + PRIOR_ROWS)
        return np.exp([np.interp(LEVELS[high] - LEVELS[low], curve, LOG_FACTORS) for curve in coverage])

    def variance_ratios(self) -> Array:
        squares = np.minimum((self.errors / normal_deviation(self.offsets)) ** 2, MAX_SQUARED_ERROR)
        totals = self._recent(np.bincount(self.known_on, squares, self.length))
        ratios: Array = ((totals + PRIOR_ROWS) / (self.rows + PRIOR_ROWS))[:, 0]
        return ratios
