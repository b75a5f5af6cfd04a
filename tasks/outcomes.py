"""What happened after each session: the one definition behind labels, calibration and scores."""

import numpy as np

from tasks.grid import Array


def forward_returns(settled_returns: Array, horizon: int) -> Array:
    """The log return from each session's close to the close `horizon` sessions later.

    Both arrays are sessions by tickers. The result is NaN where the target session has no settled return.
    """
    level = np.nancumsum(settled_returns, axis=0)
    forward = np.full(settled_returns.shape, np.nan)
    forward[:-horizon] = np.where(np.isnan(settled_returns[horizon:]), np.nan, level[horizon:] - level[:-horizon])
    return forward
