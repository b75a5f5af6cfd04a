"""Statistics of sessions-by-tickers arrays in which a row depends on no later row."""

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array

MIN_TICKERS_TO_RANK = 5
# RiskMetrics' daily decay of 0.94.
VOLATILITY_HALF_LIFE = float(np.log(0.5) / np.log(0.94))
MIN_VOLATILITY = 1e-3


def decayed_sum(values: Array, half_life: float) -> Array:
    sums = np.where(np.isnan(values), 0.0, values)
    decay = 0.5 ** (1 / half_life)
    for row in range(1, len(sums)):
        sums[row] += decay * sums[row - 1]
    return sums


def decayed_mean(values: Array, half_life: float, prior_weight: float = 1e-9) -> Array:
    """An exponentially weighted mean that skips NaN, and starts from `prior_weight` observations of zero."""
    means: Array = decayed_sum(values, half_life) / (decayed_sum(~np.isnan(values), half_life) + prior_weight)
    return means


def ewma_volatility(returns: Array) -> Array:
    return np.maximum(np.sqrt(decayed_mean(returns**2, VOLATILITY_HALF_LIFE)), MIN_VOLATILITY)


def lag(values: Array, sessions: int = 1) -> Array:
    lagged = np.full_like(values, np.nan)
    lagged[sessions:] = values[: max(len(values) - sessions, 0)]
    return lagged


def trailing_sum(values: Array, sessions: int) -> Array:
    sums: Array = np.nancumsum(values, axis=0)
    sums[sessions:] = sums[sessions:] - sums[: max(len(sums) - sessions, 0)]
    return sums


def decayed_peak(values: Array, half_life: float) -> Array:
    """The running maximum, with each old peak drawn back toward the latest value."""
    peaks = values.copy()
    decay = 0.5 ** (1 / half_life)
    for row in range(1, len(peaks)):
        peaks[row] += decay * np.maximum(peaks[row - 1] - peaks[row], 0)
    return peaks


def day_mean(values: Array) -> Array:
    """A column of each session's mean over tickers."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    return np.nansum(values, axis=1, keepdims=True) / np.where(counts > 0, counts, np.nan)


def centred_ranks(values: Array) -> Array:
    """Each session's ranks, less their mean. Ties share their mean rank."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    ranks: Array = pd.DataFrame(values).rank(axis=1).to_numpy() - (counts + 1) / 2
    return ranks


def day_ranks(values: Array) -> Array:
    """Each session's ranks, scaled to mean 0 and variance 1. NaN where there are too few tickers."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    return centred_ranks(values) * (np.sqrt(12) / np.where(counts >= MIN_TICKERS_TO_RANK, counts, np.nan))
