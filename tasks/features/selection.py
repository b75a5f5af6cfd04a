"""Admits a feature group if it improves a linear model of the ranges, the ranking or the mean, out of sample."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import Split, forward_returns
from tasks.arrays.significance import t_statistic
from tasks.arrays.trailing import day_ranks
from tasks.features.market import CLIP

# A useless group adds estimation error, so its gain is negative on average, and it seldom passes any of the three.
MIN_T_STATISTIC = 2.0
# Clusters help the networks on every large market tried, by more than a linear model can show in a few years.
MIN_CLUSTER_T_STATISTIC = 1.0
# The group's sessions are cut into blocks, and each after the first few is forecast from those before it.
BLOCKS, UNSCORED_BLOCKS = 9, 3
MAX_ROWS = 600_000
MIN_ROWS = 300
MIN_VALIDATION_DAYS = 15
RIDGE_PENALTY = 100.0


def next_session_labels(settled_returns: Array, volatility: Array, is_usable: Array) -> Array:
    """Sessions by tickers by three: the next return in volatilities, its size, and its rank in the day."""
    returns = np.where(is_usable, forward_returns(settled_returns, 1), np.nan)
    scaled = (returns / volatility).clip(-CLIP, CLIP)
    return np.stack([scaled, np.abs(scaled), np.nan_to_num(day_ranks(returns))], axis=2, dtype=np.float32)


def gain_t_statistics(table: pa.Table, base: list[str], groups: dict[str, list[str]]) -> dict[str, float]:
    """For each group of a FEATURES table's columns, the best t-statistic of what it adds to the `base` columns."""
    if not groups:
        return {}
    grid = Grid.of(table)
    labels = next_session_labels(grid.values("settled_return"), grid.values("volatility"), grid.flags("is_usable"))
    labels, split = grid.gather(labels), Split.of(len(grid.dates), horizon=1)
    return {name: gain_t_statistic(table, base, group, grid.row_dates, labels, split) for name, group in groups.items()}


def gain_t_statistic(
    table: pa.Table, base: list[str], group: list[str], days: Array, labels: Array, split: Split
) -> float:
    """The t-statistic of the group's gain in squared error, for the column of `labels` that gains most surely.

    `days` and `labels` go with the table's rows. It is NaN if the group has too little history, or none of late.
    """
    is_active = np.zeros(len(table), bool)
    for name in group:
        is_active |= table[name].to_numpy().view(np.uint16) != 0
    rows = np.flatnonzero(is_active & ~np.isnan(labels).any(axis=1))
    rows = rows[:: len(rows) // MAX_ROWS + 1]
    sessions, firsts = np.unique(days[rows], return_index=True)
    if len(rows) < MIN_ROWS or (sessions >= split.validation_start).sum() < MIN_VALIDATION_DAYS:
        return np.nan

    inputs = np.stack([np.ones(len(rows), np.float16), *(table[name].to_numpy()[rows] for name in [*base, *group])])
    bounds = [*(block[0] for block in np.array_split(firsts, BLOCKS)), len(rows)]
    # Fitted on a few wild days, the base can be far worse than no model, and then anything improves on it.
    widths = [0, 1, 1 + len(base), len(inputs)]
    errors = _walk_forward(inputs.T, labels[rows], bounds, widths)
    # A day's rows move together, so each day is one observation.
    start = bounds[UNSCORED_BLOCKS]
    daily = np.add.reduceat(errors, firsts[firsts >= start] - start)
    gains = [min(rivals, key=np.sum) - with_group for *rivals, with_group in daily.T]
    return float(np.nan_to_num([t_statistic(gain, horizon=1) for gain in gains]).max())


def _walk_forward(inputs: Array, labels: Array, bounds: list[int], widths: list[int]) -> Array:
    """Scored rows by widths by labels: the squared errors of a ridge model of the first `width` inputs."""
    gram, moments = RIDGE_PENALTY * np.eye(inputs.shape[1]), np.zeros((inputs.shape[1], labels.shape[1]))
    errors = []
    for number, (start, end) in enumerate(pairwise(bounds)):
        block, outcomes = inputs[start:end].astype(float), labels[start:end]
        if number >= UNSCORED_BLOCKS:
            forecasts = [block[:, :width] @ np.linalg.solve(gram[:width, :width], moments[:width]) for width in widths]
            errors.append((np.stack(forecasts, axis=1) - outcomes[:, None]) ** 2)
        gram += block.T @ block
        moments += block.T @ outcomes
    return np.concatenate(errors)
