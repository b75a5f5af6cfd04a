"""What happened after each session, and which sessions' labels a fit trains and validates on."""

from dataclasses import dataclass

import numpy as np

from tasks.arrays.grid import Array

VALIDATION_SHARE = 0.12
MIN_VALIDATION_SESSIONS = 20
MAX_VALIDATION_SESSIONS = 250


@dataclass(frozen=True)
class Split:
    """Positions among the sessions. Training labels end before validation's first session."""

    training_end: int
    validation_start: int

    @classmethod
    def of(cls, sessions: int, horizon: int) -> "Split":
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
