"""Corrects each day's intervals, volatility and chance of a rise by the fit's own recent errors."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from tasks.arrays.grid import Array
from tasks.arrays.quantiles import LEVELS, MEDIAN, NORMAL_QUANTILES
from tasks.arrays.trailing import decayed_sum
from tasks.forecast.predictions import Predictions, sums_of_runs

HALF_LIFE_SESSIONS = 60
# With few errors to go by, the intervals stay near the model's own, as if this many had confirmed them.
PRIOR_ROWS = 50
LOG_FACTORS = np.linspace(-1.5, 1.5, 61)
# How the log of a day's ranges answers the log of the latest errors' size, and their mean in deviations. Stronger
# answers steady the coverage further, at a cost in pinball loss.
SIZE_RESPONSE, SIZE_HALF_LIFE = 0.3, 2
FALL_RESPONSE, FALL_HALF_LIFE = 0.12, 1
# In deviations.
MAX_STATE_ERROR, NORMAL_MEAN_ERROR = 5, np.sqrt(2 / np.pi)
# In deviations, squared.
MAX_SQUARED_ERROR = 100
# A log return below this is an unchanged price.
UNCHANGED = 1e-6
# At a horizon of 1, the chance of a rise is held to the model's as if this many sessions and rows had confirmed it.
# A longer horizon has fewer independent outcomes and a smaller bias, so both grow with its square.
LEVEL_PRIOR_SESSIONS, LEVEL_PRIOR_ROWS = 10, 500
# A ridge penalty that expects the slope of outcomes on chances to be within about 0.3 of 1.
SLOPE_PENALTY = 3
MIN_CHANCE = 0.001


def with_market_state(validation: Predictions, live: Predictions, horizon: int) -> tuple[Predictions, Predictions]:
    """Widens all of a day's ranges after a few days of large errors or of falls, and narrows them after calm."""
    errors = _Errors(validation, live, horizon)
    scaled = (errors.errors / normal_deviation(errors.offsets)).clip(-MAX_STATE_ERROR, MAX_STATE_ERROR)

    def recent(values: Array, half_life: float) -> Array:
        """For each session, the mean of the latest errors' values, drawn toward zero where they are few."""
        totals, rows = decayed_sum(errors.daily(values), half_life), decayed_sum(errors.counts, half_life)
        means: Array = totals / (rows + PRIOR_ROWS)
        return means

    sizes = np.abs(scaled) / NORMAL_MEAN_ERROR - 1
    surprise = np.log1p(recent(sizes, SIZE_HALF_LIFE)) - np.log1p(recent(sizes, HALF_LIFE_SESSIONS))
    factors = np.exp((SIZE_RESPONSE * surprise - FALL_RESPONSE * recent(scaled, FALL_HALF_LIFE)) / np.sqrt(horizon))

    def widened(rows: Predictions, first: int) -> Predictions:
        median, outputs = rows.quantiles[:, [MEDIAN]], rows.outputs.copy(order="F")
        outputs[:, : len(LEVELS)] = (
            median + (rows.quantiles - median) * factors.astype(np.float32)[first + rows.sessions, None]
        )
        return replace(rows, outputs=outputs)

    return widened(validation, 0), widened(live, errors.first_live)


def calibrate(validation: Predictions, live: Predictions, horizon: int) -> tuple[Array, Array]:
    """The live rows' quantiles and volatility, by adaptive conformal calibration."""
    errors = _Errors(validation, live, horizon)
    quantiles = live.quantiles.astype(float)
    median = quantiles[:, [MEDIAN]]
    for low in range(MEDIAN):
        pair = [low, -1 - low]
        factors = errors.covering_factors(*pair)[live.sessions, None]
        quantiles[:, pair] = median + (quantiles[:, pair] - median) * factors
    volatility = normal_deviation(live.quantiles) * np.sqrt(errors.variance_ratios())[live.sessions]
    is_crossed = (quantiles[:, 1:] < quantiles[:, :-1]).any(axis=1)
    quantiles[is_crossed] = np.sort(quantiles[is_crossed], axis=1)
    return quantiles, volatility


def normal_deviation(quantiles: Array) -> Array:
    """The deviation of a normal distribution with the same outer quantiles."""
    deviation: Array = (quantiles[:, -1] - quantiles[:, 0]) / (NORMAL_QUANTILES[-1] - NORMAL_QUANTILES[0])
    return deviation


def calibrated_chance_of_rise(validation: Predictions, live: Predictions, horizon: int) -> Array:
    """The live rows' chance of a rise: that of their quantiles, corrected by how often prices did rise."""
    errors = _Errors(validation, live, horizon)
    seen, chance = (chance_of_rise(rows.quantiles.astype(float)) for rows in (validation, live))
    misses = (errors.realized > UNCHANGED) - errors.known(seen, chance)
    rows = errors.rows[:, 0]

    # Smooth quantiles count an unchanged price as half a rise. What bias is left moves with the whole market, so a
    # day's rows are little more than one observation of it.
    ties = errors.totals(np.abs(errors.realized) <= UNCHANGED) / 2
    level = -ties / (rows + PRIOR_ROWS)
    prior_rows = horizon**2 * (LEVEL_PRIOR_SESSIONS * rows / errors.sessions.clip(1) + LEVEL_PRIOR_ROWS)
    level += (errors.totals(misses) + ties) / (rows + prior_rows)

    # Differences within a day are free of the market's move, so they are fitted apart, by ridge regression.
    terms = _spread_terms(live, chance)
    known = errors.known(_spread_terms(validation, seen), terms).T
    gram = np.transpose([[errors.totals(one * other) for one in known] for other in known])
    moments = np.transpose([errors.totals(term * misses) for term in known])
    slopes = np.linalg.solve(gram + SLOPE_PENALTY * horizon * np.eye(len(known)), moments[..., None])[..., 0]

    corrected: Array = chance + _room(chance) * level[live.sessions] + (terms * slopes[live.sessions]).sum(axis=1)
    return corrected.clip(MIN_CHANCE, 1 - MIN_CHANCE)


def _spread_terms(rows: Predictions, chance: Array) -> Array:
    """Two columns, each of mean zero in a day: how far a chance is above the day's mean, and how far below."""
    spread = _room(chance) * (chance - rows.day_mean(chance))
    return np.array([side - rows.day_mean(side) for side in (spread.clip(min=0), spread.clip(max=0))]).T


def _room(chance: Array) -> Array:
    """How far a shift in the log odds moves a chance: 1 at even odds, and 0 at certainty."""
    return 4 * chance * (1 - chance)


def chance_of_rise(quantiles: Array) -> Array:
    """Where zero falls among the quantiles, interpolating on the normal scale."""
    below = ((quantiles <= 0).sum(axis=1) - 1).clip(0, len(LEVELS) - 2)
    rows = np.arange(len(quantiles))
    low, high = quantiles[rows, below], quantiles[rows, below + 1]
    share = -low / np.maximum(high - low, 1e-12)
    chance: Array = ndtr(-(NORMAL_QUANTILES[below] + share * np.diff(NORMAL_QUANTILES)[below]))
    return chance


class _Errors:
    """Errors on one timeline, validation and then live. Each counts from its target session, which revealed it."""

    def __init__(self, validation: Predictions, live: Predictions, horizon: int) -> None:
        self.first_live = validation.sessions.max() + 1
        self.length = self.first_live + live.sessions.max() + 1
        known_on = np.concatenate([validation.sessions, self.first_live + live.sessions]) + horizon
        realized = np.concatenate([validation.realized, live.realized])
        self.is_known = ~np.isnan(realized) & (known_on < self.length)
        self.known_on, self.realized = known_on[self.is_known], realized[self.is_known]
        quantiles = self.known(validation.quantiles, live.quantiles)
        self.errors = self.realized - quantiles[:, MEDIAN]
        self.offsets = quantiles - quantiles[:, [MEDIAN]]
        self.counts = np.diff(self.known_on.searchsorted(np.arange(self.length + 1)))
        self.rows, self.sessions = self._recent(self.counts), self._recent(self.counts > 0)[:, 0]

    def known(self, validation: Array, live: Array) -> Array:
        """The values of the rows that have an error."""
        values: Array = np.concatenate([validation.T, live.T], axis=-1).compress(self.is_known, axis=-1).T
        return values

    def totals(self, values: Array) -> Array:
        """For each live session, the decayed sum of a value for each error."""
        return self._recent(self.daily(values))[:, 0]

    def daily(self, values: Array) -> Array:
        """For each session of the timeline, the sum of a value for each error that it revealed."""
        return sums_of_runs(values, self.counts)

    def _recent(self, daily: Array) -> Array:
        return decayed_sum(daily.reshape(self.length, -1), HALF_LIFE_SESSIONS)[self.first_live :]

    def covering_factors(self, low: int, high: int) -> Array:
        """For each live session, the factor on that interval's width that would have given its coverage."""
        reach = np.where(self.errors < 0, -self.offsets[:, low], self.offsets[:, high])
        needed = np.log(np.abs(self.errors) / np.maximum(reach, 1e-12) + 1e-12)
        bins, step = len(LOG_FACTORS), LOG_FACTORS[1] - LOG_FACTORS[0]
        # Each error is shared between two bins, so that rounding in a forecast can't move a factor by a jump.
        place = ((needed - LOG_FACTORS[0]) / step + 0.5).clip(0, bins)
        share = place - (whole := np.floor(place))
        cells, size = self.known_on * (bins + 2) + whole.astype(int), self.length * (bins + 2)
        counts = np.bincount(cells, 1 - share, size) + np.bincount(cells + 1, share, size)
        covered = self._recent(counts.reshape(self.length, -1).cumsum(axis=1)[:, :bins])
        prior = 2 * ndtr(NORMAL_QUANTILES[high] * np.exp(LOG_FACTORS)) - 1
        coverage = (covered + PRIOR_ROWS * prior) / (self.rows + PRIOR_ROWS)
        return np.exp([np.interp(LEVELS[high] - LEVELS[low], curve, LOG_FACTORS) for curve in coverage])

    def variance_ratios(self) -> Array:
        squares = np.minimum((self.errors / normal_deviation(self.offsets)) ** 2, MAX_SQUARED_ERROR)
        ratios: Array = (self.totals(squares) + PRIOR_ROWS) / (self.rows[:, 0] + PRIOR_ROWS)
        return ratios
