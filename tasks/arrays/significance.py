"""Whether a daily figure differs from zero, when days `horizon` apart or less share outcomes."""

import numpy as np

from tasks.arrays.grid import Array

# One-sided, and the same as t = 3. The usual t = 2 is too low a bar for a record that is looked at every night.
FALSE_ALARM_RATE = 0.00135


def t_statistic(daily: Array, horizon: int) -> float:
    error = standard_error(daily, horizon)
    return float(np.nanmean(daily) / error) if error > 0 else np.nan


def standard_error(daily: Array, horizon: int) -> float:
    """The mean's error, by Hansen and Hodrick, with Harvey, Leybourne and Newbold's correction for short samples.

    Newey and West's tapered weights would leave out a third of the variance that overlap is known to cause.
    """
    values = daily[~np.isnan(daily)]
    count = len(values)
    if count <= 2 * horizon:
        return np.nan
    centred = values - values.mean()
    overlap = sum(centred[lag:] @ centred[:-lag] for lag in range(1, horizon))
    variance = (centred @ centred + 2 * max(overlap, 0)) / count
    return float(np.sqrt(variance / (count + 1 - 2 * horizon + horizon * (horizon - 1) / count)))


def critical_t(sessions: int, horizon: int, rate: float = FALSE_ALARM_RATE) -> float:
    """The t-statistic that luck passes with probability `rate`."""
    from scipy.special import stdtrit

    return float(stdtrit(max(sessions / (2 * horizon - 1) - 1, 1), 1 - rate))
