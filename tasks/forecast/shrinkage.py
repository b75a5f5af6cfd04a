"""Shrinks the expected returns and the median toward zero, by how well they did on validation."""

from dataclasses import replace

import numpy as np

from tasks.arrays.grid import Array
from tasks.arrays.quantiles import LEVELS, MEDIAN
from tasks.arrays.significance import t_statistic
from tasks.forecast.calibration import normal_deviation
from tasks.forecast.predictions import Predictions

# No part of the mean is kept until its slope on validation is this many standard errors above zero.
MIN_T_STATISTIC = 1.5
MEDIAN_SHARES = np.linspace(0, 1, 5)


def shrunk_mean(validation: Predictions, live: Predictions, horizon: int) -> Array:
    """The expected return. The day's common move is shrunk apart from the rest, since it has far less evidence."""
    mean = np.zeros(len(live.sessions))
    for seen, part in zip(_parts(validation), _parts(live), strict=True):
        mean += _trusted_share(validation, seen, validation.realized, horizon) * part
    return mean


def shrunk_excess(validation: Predictions, live: Predictions, horizon: int) -> Array:
    """The expected return from the next open, above the tradable tickers' mean."""
    # In deviations, or a few wild tickers would drown the evidence of all the others.
    deviation = normal_deviation(validation.quantiles)
    share = _trusted_share(validation, validation.excess / deviation, validation.realized_excess / deviation, horizon)
    # Adding zero keeps -0 out of the exports.
    return share * live.excess + 0.0


def with_shrunk_medians(validation: Predictions, live: Predictions) -> tuple[Predictions, Predictions]:
    """Keep the share of each ticker's distance from the day's mean median that gave validation the least loss."""

    def shifted(rows: Predictions, share: float) -> Predictions:
        median, outputs = rows.quantiles[:, MEDIAN], rows.outputs.copy(order="F")
        outputs[:, : len(LEVELS)] -= ((1 - share) * (median - rows.day_mean(median)))[:, None]
        return replace(rows, outputs=outputs)

    median, is_known = validation.quantiles[:, MEDIAN], ~np.isnan(validation.realized)
    errors = (validation.realized - validation.quantiles.T).compress(is_known, axis=1)
    distances = (median - validation.day_mean(median))[is_known].astype(np.float32)

    def loss(share: float) -> float:
        """The pinball loss, summed in a form that takes fewer passes."""
        moved = errors + np.float32(1 - share) * distances
        return float(LEVELS @ moved.sum(axis=1, dtype=float) - np.minimum(moved, 0).sum(dtype=float))

    best = min(MEDIAN_SHARES, key=loss)
    return shifted(validation, best), shifted(live, best)


def _parts(rows: Predictions) -> tuple[Array, Array]:
    """The mean's common part and the rest. The first scales with a ticker's range, or it would swamp a quiet one."""
    deviation = normal_deviation(rows.quantiles)
    common = deviation * rows.day_mean(rows.mean / deviation)
    return common, rows.mean - common


def _trusted_share(validation: Predictions, predicted: Array, realized: Array, horizon: int) -> float:
    """The share of `predicted` to keep: its slope on validation, at most 1, and less the weaker the evidence is."""
    predicted = np.where(np.isnan(realized), 0, predicted)
    # A day's rows move together, so each day is one observation.
    products = validation.day_totals(predicted * np.nan_to_num(realized))
    evidence = t_statistic(products, horizon)
    if not evidence > MIN_T_STATISTIC:
        return 0.0
    slope = products.sum() / (predicted**2).sum()
    return float(min(slope, 1) * (1 - (MIN_T_STATISTIC / evidence) ** 2))
