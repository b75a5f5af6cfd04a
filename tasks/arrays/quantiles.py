"""The quantiles that are forecast, and their loss."""

from statistics import NormalDist
from typing import Any

import numpy as np

from storage.schemas.forecasts import QUANTILES

LEVELS = np.array(list(QUANTILES.values()))
MEDIAN = len(LEVELS) // 2
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


def pinball(errors: Any, levels: Any = LEVELS) -> Any:
    """`errors` are outcomes less quantiles, as an array or a tensor."""
    return errors * (levels - 1.0 * (errors < 0))
