"""What the tickers that usually move with each one have just done."""

import numpy as np

from tasks.features.prices import Features
from tasks.features.series import Series
from tasks.grid import Array
from tasks.trailing import decayed_mean

FACTORS = 20
LOOKBACK_SESSIONS = 250
MIN_SESSIONS = 60
TICKERS_PER_FACTOR = 10


def peer_features(series: Series) -> Features:
    common = _common_returns(np.nan_to_num(series.of_members(series.residual)), series.panel.dates.quarter.to_numpy())
    yield "today", 3 * common
    for half_life in (3, 15):
        yield f"past_{half_life}", 5 * np.sqrt(half_life) * decayed_mean(common, half_life)


def _common_returns(residuals: Array, quarters: Array) -> Array:
    """Each return as the other tickers imply it, by principal components of the year before its quarter."""
    common = np.zeros_like(residuals)
    starts = np.flatnonzero(np.diff(quarters)) + 1
    for start, end in zip(starts, [*starts[1:], len(quarters)], strict=False):
        past = residuals[max(start - LOOKBACK_SESSIONS, 0) : start]
        factors = min(FACTORS, int(past.any(axis=0).sum()) // TICKERS_PER_FACTOR)
        if len(past) < MIN_SESSIONS or not factors:
            continue
        variances, directions = np.linalg.eigh(past @ past.T)
        loadings = past.T @ directions[:, -factors:] / np.sqrt(np.maximum(variances[-factors:], 1e-9))
        block = residuals[start:end]
        common[start:end] = block @ loadings @ loadings.T - block * (loadings**2).sum(axis=1)
    return common
