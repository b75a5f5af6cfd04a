"""Statistics of sessions-by-tickers arrays in which a row depends on no later row."""

from collections.abc import Iterator

import numpy as np

from tasks.arrays.grid import Array

MIN_TICKERS_TO_RANK = 5
# Cells that stay in the processor's cache.
CELLS_AT_ONCE = 40_000
# RiskMetrics' daily decay of 0.94.
VOLATILITY_HALF_LIFE = float(np.log(0.5) / np.log(0.94))
MIN_VOLATILITY = 1e-3


def _accumulate(values: Array, decay: float = 1) -> Array:
    """Adds to each row, in place, the decayed total before it. NumPy's `cumsum` is far slower down columns."""
    for row in range(1, len(values)):
        values[row] += decay * values[row - 1]
    return values


def running_sum(values: Array) -> Array:
    """The sum of all rows so far, skipping NaN."""
    return _accumulate(np.where(np.isnan(values), 0.0, values))


def decayed_sum(values: Array, half_life: float) -> Array:
    return _accumulate(np.where(np.isnan(values), 0.0, values), 0.5 ** (1 / half_life))


def decayed_mean(values: Array, half_life: float, prior_weight: float = 1e-9, first: int = 0) -> Array:
    """An exponentially weighted mean that skips NaN, and starts from `prior_weight` observations of zero.

    The rows before `first` count, and are left out of the result.
    """
    means, decay = np.empty(values[first:].shape), 0.5 ** (1 / half_life)
    latest = np.zeros((2, *values.shape[1:]))
    for rows in _row_blocks(values):
        is_known = ~np.isnan(values[rows])
        totals = np.stack([np.where(is_known, values[rows], 0.0), is_known], axis=1, dtype=float)
        totals[0] += decay * latest
        latest = _accumulate(totals, decay)[-1]
        if len(kept := totals[max(first - rows.start, 0) :]):
            start = max(rows.start - first, 0)
            means[start : start + len(kept)] = kept[:, 0] / (kept[:, 1] + prior_weight)
    return means


def _row_blocks(values: Array) -> Iterator[slice]:
    step = max(CELLS_AT_ONCE // max(values[:1].size, 1), 1)
    return (slice(start, start + step) for start in range(0, len(values) if values.size else 0, step))


def ewma_volatility(returns: Array) -> Array:
    return np.maximum(np.sqrt(decayed_mean(returns**2, VOLATILITY_HALF_LIFE)), MIN_VOLATILITY)


def lag(values: Array, sessions: int = 1) -> Array:
    lagged = np.full_like(values, np.nan)
    lagged[sessions:] = values[: max(len(values) - sessions, 0)]
    return lagged


def trailing_sum(values: Array, sessions: int) -> Array:
    return change_over(running_sum(values), sessions)


def change_over(totals: Array, sessions: int, first: int = 0) -> Array:
    """For each row from `first` on, what running totals have gained in that many sessions."""
    changes, start = totals[first:].copy(), max(first, sessions)
    changes[start - first :] -= totals[start - sessions : max(len(totals) - sessions, 0)]
    return changes


def decayed_peak(values: Array, half_life: float) -> Array:
    """The running maximum, with each old peak drawn back toward the latest value."""
    peaks = values.copy()
    decay = 0.5 ** (1 / half_life)
    for row in range(1, len(peaks)):
        peaks[row] += decay * np.maximum(peaks[row - 1] - peaks[row], 0)
    return peaks


def day_mean(values: Array) -> Array:
    """A column of each session's mean over tickers."""
    is_known = ~np.isnan(values)
    counts = is_known.sum(axis=1, keepdims=True, dtype=np.int32)
    return np.where(is_known, values, 0).sum(axis=1, keepdims=True) / np.where(counts > 0, counts, np.nan)


def centred_ranks(values: Array) -> Array:
    """Each session's ranks, less their mean. Ties share their mean rank."""
    ranks = np.empty(values.shape)
    for rows in _row_blocks(values):
        ranks[rows] = _centred_ranks(values[rows])
    return ranks


def _centred_ranks(values: Array) -> Array:
    """Four times as fast as pandas' `rank`, since NumPy's sort is vectorised where there is no NaN."""
    (sessions, width), is_missing = values.shape, np.isnan(values)
    filled = np.where(is_missing, np.inf, np.minimum(values, np.finfo(float).max, dtype=float))
    offsets = width * np.arange(sessions)[:, None]
    order = (np.argsort(filled, axis=1) + offsets).ravel()
    ordered = filled.take(order)
    starts_run = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    starts_run[::width] = True
    bounds = np.flatnonzero(starts_run)
    lengths, positions = np.diff(bounds), np.empty(len(order))
    positions[order] = np.repeat(bounds[:-1] + (lengths - 1) / 2, lengths)
    centres = offsets + (width - is_missing.sum(axis=1, keepdims=True) - 1) / 2
    return np.where(is_missing, np.nan, positions.reshape(values.shape) - centres)


def day_ranks(values: Array) -> Array:
    """Each session's ranks, scaled to mean 0 and variance 1. NaN where there are too few tickers."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    return centred_ranks(values) * (np.sqrt(12) / np.where(counts >= MIN_TICKERS_TO_RANK, counts, np.nan))
