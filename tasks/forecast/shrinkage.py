"""Shrinks the expected return and the median toward no view, by how well they did on validation."""

from dataclasses import replace

import numpy as np

from tasks.forecast.calibration import normal_deviation
from tasks.forecast.views import View
from tasks.grid import Array
from tasks.quantiles import LEVELS, MEDIAN, pinball

# No part of the mean is kept until its slope on validation is this many standard errors above zero.
MIN_T_STATISTIC = 1.5
MEDIAN_SHARES = np.linspace(0, 1, 5)


def shrunk_mean(validation: View, live: View, horizon: int) -> Array:
    """The day's common move and each ticker's difference from it are judged apart: the first has far less evidence."""
    mean = np.zeros(len(live.sessions))
    for seen, part in zip(_parts(validation), _parts(live), strict=True):
        mean += _trusted_share(validation, seen, horizon) * part
    return mean


def with_shrunk_medians(validation: View, live: View) -> tuple[View, View]:
    """Keep the share of each ticker's distance from the day's mean median that gave validation the least loss."""

    def shifted(view: View, share: float) -> View:
        median, outputs = view.quantiles[:, MEDIAN], view.outputs.copy()
        outputs[:, : len(LEVELS)] -= ((1 - share) * (median - view.day_mean(median)))[:, None]
        return replace(view, outputs=outputs)

    def loss(share: float) -> float:
        return float(np.nansum(pinball(validation.realized[:, None] - shifted(validation, share).quantiles)))

    best = min(MEDIAN_SHARES, key=loss)
    return shifted(validation, best), shifted(live, best)


def _parts(view: View) -> tuple[Array, Array]:
    """The common move is in proportion to each ticker's range, or it would push a quiet one's mean to its edge."""
    deviation = normal_deviation(view.quantiles)
    common = deviation * view.day_mean(view.mean / deviation)
    return common, view.mean - common


def _trusted_share(validation: View, predicted: Array, horizon: int) -> float:
    predicted = np.where(np.isnan(validation.realized), 0, predicted)
    products = validation.day_totals(predicted * np.nan_to_num(validation.realized))
    # A day's rows move together, and overlapping horizons repeat each other.
    error = np.sqrt(horizon * ((products - products.mean()) ** 2).sum())
    if products.sum() <= MIN_T_STATISTIC * error:
        return 0.0
    slope = products.sum() / (predicted**2).sum()
    return float(min(slope, 1) * (1 - (MIN_T_STATISTIC * error / products.sum()) ** 2))
