"""Lets a feature group earn its place, by what it adds to a linear model on validation."""

import numpy as np
import pyarrow as pa

from tasks.arrays.grid import Array
from tasks.arrays.labels import Split
from tasks.arrays.significance import t_statistic

# One-sided, about 2% of useless groups pass.
MIN_T_STATISTIC = 2.0
MAX_ROWS = 300_000
MIN_ROWS = 100
MIN_VALIDATION_DAYS = 15
RIDGE_PENALTY = 100.0


def gain_t_statistic(
    table: pa.Table, base: list[str], group: list[str], days: Array, labels: Array, split: Split
) -> float:
    """The t-statistic of the group's gain in squared error, or NaN if it has too little history to judge.

    `days` and `labels` go with the table's rows.
    """
    from sklearn.linear_model import ridge_regression

    is_active = np.zeros(len(table), bool)
    for name in group:
        is_active |= table[name].to_numpy().view(np.uint16) != 0
    is_active &= ~np.isnan(labels)
    training = _thin(np.flatnonzero(is_active & (days < split.training_end)))
    validation = _thin(np.flatnonzero(is_active & (days >= split.validation_start)))
    if len(training) < MIN_ROWS or len(np.unique(days[validation])) < MIN_VALIDATION_DAYS:
        return np.nan

    rows = np.concatenate([training, validation])
    inputs = np.column_stack([np.ones(len(rows)), *(table[name].to_numpy()[rows] for name in [*base, *group])])
    seen, unseen = inputs[: len(training)], inputs[len(training) :]

    def squared_errors(width: int) -> Array:
        slopes = ridge_regression(seen[:, :width], labels[training], RIDGE_PENALTY, solver="cholesky")
        errors: Array = labels[validation] - unseen[:, :width] @ slopes
        return errors**2

    # Fitted on a few wild days, the base can be far worse than forecasting nothing, and then anything improves on it.
    rival = min(squared_errors(1 + len(base)), labels[validation] ** 2, key=np.sum)
    gains = rival - squared_errors(seen.shape[1])
    # A day's rows move together, so each day is one observation.
    daily = np.bincount(np.unique(days[validation], return_inverse=True)[1], gains)
    return float(np.nan_to_num(t_statistic(daily, horizon=1)))


def _thin(rows: Array) -> Array:
    return rows[:: len(rows) // MAX_ROWS + 1]
