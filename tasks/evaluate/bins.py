"""Predicted against realised, in groups by the size of the prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import BINS
from storage.tables import conform
from tasks.evaluate.losses import column
from tasks.grid import Array, Grid

GROUPS = 10
# Fine bins have fixed edges, 2% apart on either side of a forecast of nothing, so that those of any spans add up.
FINE_STEP = 0.02
FINE_FLOOR = 1e-6
KEY = ["horizon", "quantity", "bin"]
SUMS = ["rows", "predicted", "realised"]


def fine_bins(rows: Grid, realised: Array, horizon: int) -> pd.DataFrame:
    """In the columns of BINS, but as sums, and with volatility squared."""
    expected, volatility, prob_up = (column(rows, name) for name in ("expected_return", "volatility", "prob_up"))
    quantities = {
        "expected_return": (expected, expected, realised),
        "volatility": (volatility, volatility**2, realised**2),
        "prob_up": (prob_up - 0.5, prob_up, (realised > 0).astype(float)),
    }
    frames = []
    for quantity, (size, predicted, outcome) in quantities.items():
        bins = np.round(np.arcsinh(size / FINE_FLOOR) / FINE_STEP)
        pairs = pd.DataFrame({"bin": bins, "rows": 1, "predicted": predicted, "realised": outcome})
        sums = pairs[~np.isnan(size + realised)].groupby("bin", as_index=False).sum()
        frames.append(sums.assign(horizon=horizon, quantity=quantity))
    return pd.concat(frames)


def merge_bins(fine: pa.Table) -> pa.Table:
    """Join neighbouring fine bins into groups of about equal count."""
    bins = fine.to_pandas().groupby(KEY, as_index=False)[SUMS].sum()
    counts = bins.groupby(KEY[:2])["rows"]
    bins["bin"] = (counts.cumsum() - bins["rows"] / 2) * GROUPS // counts.transform("sum")
    groups = bins.groupby(KEY, as_index=False)[SUMS].sum()
    power = np.where(groups["quantity"] == "volatility", 0.5, 1)
    return conform(groups.assign(**{name: (groups[name] / groups["rows"]) ** power for name in SUMS[1:]}), BINS)
