"""What a ranking is worth: its correlation with outcomes, and its decile portfolios.

Arrays are sessions by tickers.
"""

from dataclasses import dataclass

import numpy as np

from storage.schemas.evaluation import LIQUIDITY_THIRDS
from tasks.arrays.grid import Array
from tasks.arrays.trailing import centred_ranks, trailing_sum
from tasks.evaluate.outcomes import Holding, Outcomes

MIN_TICKERS = 10
# Less than this of the capital is what rounding leaves of a position that was sold.
DUST = 1e-12


def rank_ic(scores: Array, outcomes: Array) -> Array:
    """Each day's Spearman correlation: zero where either side is all tied, and NaN with too few tickers."""
    is_paired = ~np.isnan(scores + outcomes)
    one, other = (np.nan_to_num(centred_ranks(np.where(is_paired, cells, np.nan))) for cells in (scores, outcomes))
    scale = np.sqrt((one**2).sum(axis=1) * (other**2).sum(axis=1))
    correlation = (one * other).sum(axis=1) / np.where(scale > 0, scale, 1)
    return np.where(is_paired.sum(axis=1) >= MIN_TICKERS, correlation, np.nan)


def rank_ic_by_liquidity(scores: Array, outcomes: Array, traded_value: Array) -> dict[str, Array]:
    """Each day's rank IC within the thinnest, the middle and the most traded third of the ranked tickers."""
    ranks = centred_ranks(np.where(np.isnan(scores), np.nan, traded_value))
    counts = (~np.isnan(ranks)).sum(axis=1, keepdims=True).clip(1)
    thirds = np.floor(len(LIQUIDITY_THIRDS) * (ranks / counts + 0.5))
    return {
        name: rank_ic(np.where(thirds == third, scores, np.nan), outcomes)
        for third, name in enumerate(LIQUIDITY_THIRDS)
    }


def trade(scores: Array, outcomes: Outcomes, horizon: int, share: float) -> dict[str, Array]:
    """Each day's DAY_BOOKS. The picks are made from the scores alone, before any outcome is looked at."""
    counts = (~np.isnan(scores)).sum(axis=1, keepdims=True)
    is_ranked = ~np.isnan(scores) & (counts >= MIN_TICKERS)
    edge = counts / 2 - np.maximum(np.floor(counts * share + 1e-9), 1)
    ranks = centred_ranks(scores)
    top, bottom = is_ranked & (ranks > edge), is_ranked & (ranks < -edge)
    # Ties can empty one side, and the other alone would be a bet on the market.
    is_hedged = top.any(axis=1, keepdims=True) & bottom.any(axis=1, keepdims=True)
    spread = _weights(top & is_hedged, horizon) - _weights(bottom & is_hedged, horizon)
    long, short = _Leg.of(spread.clip(0), outcomes.long), _Leg.of((-spread).clip(0), outcomes.short)
    long_only = _Leg.of(_weights(top, horizon), outcomes.long)
    market = _Leg.of(_weights(is_ranked, horizon), outcomes.neutral).gains.sum(axis=1)
    figures = {
        "long_short_gross": (long.gains - short.gains).sum(axis=1),
        "long_short_turnover": _turnover(spread, long.gains - short.gains),
        "long_only_gross": long_only.gains.sum(axis=1),
        "long_only_turnover": _turnover(long_only.weights, long_only.gains),
        "market_return": market,
    }
    # On a night with no ranking, earlier picks are still held or sold.
    is_active = (trailing_sum(is_ranked.any(axis=1).astype(float), horizon + 1) > 0) & ~np.isnan(market)
    return {name: np.where(is_active, daily, np.nan) for name, daily in figures.items()}


def _weights(is_picked: Array, horizon: int) -> Array:
    """Each night's picks share 1/horizon of a fixed capital for `horizon` sessions."""
    return trailing_sum(is_picked / np.maximum(is_picked.sum(axis=1, keepdims=True), 1), horizon) / horizon


def _turnover(weights: Array, gains: Array) -> Array:
    """Each day's turnover. Only net changes are traded."""
    trades = weights.copy()
    trades[1:] -= weights[:-1] + gains[:-1]
    turnover: Array = np.abs(trades).sum(axis=1)
    return turnover


@dataclass(frozen=True)
class _Leg:
    """One side of a portfolio. Its weights are positive, and its gains are those of the prices."""

    weights: Array
    gains: Array

    @classmethod
    def of(cls, weights: Array, holding: Holding) -> _Leg:
        entered = weights * holding.is_free
        # A position that can't be left has already taken its whole move, so only what is added to it takes more.
        columns = np.flatnonzero((holding.is_trap & (weights > DUST)).any(axis=0))
        wanted, is_free = (weights * (holding.is_free | holding.is_trap))[:, columns], holding.is_free[:, columns]
        stuck = np.zeros(len(columns))
        for day in range(len(weights) if len(columns) else 0):
            stuck = np.where(is_free[day], 0, stuck)
            entered[day, columns] = (wanted[day] - stuck).clip(0)
            stuck = np.maximum(stuck, wanted[day])
        return cls(weights, entered * holding.returns)
