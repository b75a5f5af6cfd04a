"""From a model's raw outputs to the numbers of a forecast row."""

import numpy as np

from storage.schemas.forecasts import QUANTILES
from tasks.forecast.calibration import calibrate, chance_of_rise, normal_deviation
from tasks.forecast.shrinkage import shrunk_mean, with_shrunk_medians
from tasks.forecast.views import View
from tasks.grid import Array

Columns = dict[str, Array]


def calibrated_columns(validation: View, live: View, horizon: int) -> Columns:
    quantiles, volatility = calibrate(*with_shrunk_medians(validation, live), horizon)
    mean = shrunk_mean(validation, live, horizon)
    is_ranked = live.has_ranks() & validation.has_ranks().any()
    return {
        "expected_return": mean,
        "volatility": volatility,
        "prob_up": chance_of_rise(quantiles),
        **dict(zip(QUANTILES, quantiles.T, strict=True)),
        "score": np.where(is_ranked, live.score, mean),
    }


def baseline_columns(live: View) -> Columns:
    return {
        "expected_return": live.mean,
        "volatility": normal_deviation(live.quantiles),
        "prob_up": np.full(len(live.sessions), np.nan),
        **dict(zip(QUANTILES, live.quantiles.T, strict=True)),
        "score": live.score,
    }
