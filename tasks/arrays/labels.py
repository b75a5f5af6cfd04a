"""What happened after each session, and which sessions' labels a fit trains and validates on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array, Grid

VALIDATION_SHARE = 0.12
MIN_VALIDATION_SESSIONS = 20
MAX_VALIDATION_SESSIONS = 250
# A bar with one price all day, after a move this large, was locked at a price limit.
LOCKED_MOVE = 0.04


@dataclass(frozen=True)
class Split:
    """Positions among the sessions. Training labels end before validation's first session."""

    training_end: int
    validation_start: int

    @classmethod
    def of(cls, sessions: int, horizon: int) -> Split:
        length = min(max(round(sessions * VALIDATION_SHARE), MIN_VALIDATION_SESSIONS), MAX_VALIDATION_SESSIONS)
        length = max(length, 3 * horizon)
        return cls(training_end=sessions - length - horizon, validation_start=sessions - length)


def forward_returns(settled_returns: Array, horizon: int) -> Array:
    """The log return from each session's close to the close `horizon` sessions later.

    Both arrays are sessions by tickers. The result is NaN where the target session has no settled return.
    """
    level = np.nancumsum(settled_returns, axis=0)
    forward = np.full(settled_returns.shape, np.nan)
    forward[:-horizon] = np.where(np.isnan(settled_returns[horizon:]), np.nan, level[horizon:] - level[:-horizon])
    return forward


def locked_bars(grid: Grid, moves: Array) -> Array:
    """Sessions by tickers: whether the bar was locked at a price limit, given its log move."""
    is_locked: Array = (grid.values("log_high") == grid.values("log_low")) & (np.abs(moves) > LOCKED_MOVE)
    return is_locked


def exit_prices(opens: Array, closes: Array) -> Array:
    """For each session, the first of `opens` from it on that is not NaN, or else the last close."""
    exits: Array = pd.DataFrame(np.vstack([opens, closes[-1:]])).bfill().to_numpy()[:-1]
    return exits


def returns_from_open(held_returns: Array, log_open: Array, is_locked: Array, horizon: int) -> Array:
    """The simple return of buying at the open after each session and selling at the open `horizon` sessions later.

    Arrays are sessions by tickers, and `held_returns` is NaN where there is no bar. The result is NaN where nothing
    could be bought. A sale waits out a halt or a lock at the lower limit, and a ticker that never trades again is sold
    at its last close, so that no crash is lost.
    """
    closes = np.nancumsum(held_returns, axis=0)
    opens = np.where(np.isnan(held_returns), np.nan, closes + log_open)
    bought = np.where(is_locked & (held_returns > 0), np.nan, opens)
    sold = exit_prices(np.where(is_locked & (held_returns < 0), np.nan, opens), closes)
    returns = np.full(closes.shape, np.nan)
    returns[: -horizon - 1] = np.expm1(sold[horizon + 1 :] - bought[1:-horizon])
    return returns
