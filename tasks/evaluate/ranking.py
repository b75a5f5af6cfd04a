"""What a ranking is worth: its correlation with outcomes, and its portfolios. Arrays are sessions by tickers."""

import numpy as np

from tasks.grid import Array
from tasks.trailing import centred_ranks, trailing_sum

MIN_TICKERS = 10


def rank_ic(scores: Array, outcomes: Array) -> Array:
    """Each day's Spearman correlation: zero where either side is all tied, and NaN with too few tickers."""
    is_paired = ~np.isnan(scores + outcomes)
    one, other = (np.nan_to_num(centred_ranks(np.where(is_paired, cells, np.nan))) for cells in (scores, outcomes))
    scale = np.sqrt((one**2).sum(axis=1) * (other**2).sum(axis=1))
    correlation = (one * other).sum(axis=1) / np.where(scale > 0, scale, 1)
    return np.where(is_paired.sum(axis=1) >= MIN_TICKERS, correlation, np.nan)


def trade(scores: Array, held_returns: Array, horizon: int, share: float) -> dict[str, Array]:
    """Each day's returns and turnover. The picks are made from the scores alone, before any outcome is looked at."""
    counts = (~np.isnan(scores)).sum(axis=1, keepdims=True)
    is_ranked = ~np.isnan(scores) & (counts >= MIN_TICKERS)
    edge = counts / 2 - np.maximum(np.floor(counts * share + 1e-9), 1)
    ranks = centred_ranks(scores)
    top, bottom = is_ranked & (ranks > edge), is_ranked & (ranks < -edge)
    # Ties can empty one side, and the other alone would be a bet on the market.
    is_hedged = top.any(axis=1, keepdims=True) & bottom.any(axis=1, keepdims=True)
    long_short = _run_book((_equal_weights(top) - _equal_weights(bottom)) * is_hedged, held_returns, horizon)
    long_only = _run_book(_equal_weights(top), held_returns, horizon)
    market = _run_book(_equal_weights(is_ranked), held_returns, horizon)
    figures = {
        "long_short_gross": long_short[0],
        "long_short_turnover": long_short[1],
        "long_only_gross": long_only[0],
        "long_only_turnover": long_only[1],
        "market_return": market[0],
    }
    # On a night with no ranking, earlier picks are still held or sold.
    is_active = (trailing_sum(is_ranked.any(axis=1).astype(float), horizon + 1) > 0) & ~np.isnan(market[0])
    return {name: np.where(is_active, daily, np.nan) for name, daily in figures.items()}


def _equal_weights(is_picked: Array) -> Array:
    return is_picked / np.maximum(is_picked.sum(axis=1, keepdims=True), 1)


def _run_book(picks: Array, held_returns: Array, horizon: int) -> tuple[Array, Array]:
    """Each night's picks get 1/horizon of a fixed capital for `horizon` sessions. Only net changes are traded."""
    book = trailing_sum(picks, horizon) / horizon
    gains = book * held_returns
    trades = book.copy()
    trades[1:] -= book[:-1] + gains[:-1]
    return gains.sum(axis=1), np.abs(trades).sum(axis=1)
