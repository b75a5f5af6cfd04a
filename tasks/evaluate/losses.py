"""Each forecast's losses, summed by day, and predicted against realised, in groups by the size of the prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import BINS, INTERVALS
from storage.schemas.forecasts import QUANTILES
from storage.tables import conform
from tasks.arrays.grid import Array, Grid
from tasks.arrays.quantiles import pinball


def column(rows: Grid, name: str) -> Array:
    return np.asarray(rows.table[name].to_numpy(), np.float64)


def pinball_losses(rows: Grid, realised: Array) -> Array:
    total = np.zeros(len(realised))
    for name, level in QUANTILES.items():
        total += pinball(realised - column(rows, name), level)
    return total / len(QUANTILES)


def sum_losses(rows: Grid, realised: Array, ewma_pinball: Array) -> dict[str, Array]:
    """A row counts toward a figure if it has an outcome and the columns that the figure needs."""
    return {
        **_by_day(rows, ~np.isnan(realised), rows=1),
        **_mean_losses(rows, realised),
        **_quantile_losses(rows, realised, ewma_pinball),
        **_volatility_losses(rows, realised),
        **_probability_losses(rows, realised),
    }


def _by_day(forecasts: Grid, counts: Array, /, **terms: Array | int) -> dict[str, Array]:
    days = len(forecasts.dates)
    if not counts.any():
        return {name: np.zeros(days) for name in terms}
    return {name: np.bincount(forecasts.row_dates, np.where(counts, term, 0.0), days) for name, term in terms.items()}


def _mean_losses(rows: Grid, realised: Array) -> dict[str, Array]:
    expected, close = column(rows, "expected_return"), column(rows, "close")
    realised_close = close * np.exp(realised)
    errors = _by_day(
        rows,
        ~np.isnan(realised - expected),
        mean_rows=1,
        squared_error=(realised - expected) ** 2,
        squared_return=realised**2,
        squared_price_error=(realised_close - column(rows, "predicted_close")) ** 2,
        squared_price_move=(realised_close - close) ** 2,
    )
    agreement = realised * expected
    return errors | _by_day(
        rows, np.abs(agreement) > 0, direction_rows=1, direction_hits=agreement > 0, direction_ups=realised > 0
    )


def _quantile_losses(rows: Grid, realised: Array, ewma_pinball: Array) -> dict[str, Array]:
    losses = pinball_losses(rows, realised)
    below = {name: realised <= column(rows, name) for name in QUANTILES}
    within = {f"within_{n}": (realised >= column(rows, low)) & below[high] for n, (low, high) in INTERVALS.items()}
    shares = within | {f"below_{name}": is_below for name, is_below in below.items()}
    own = _by_day(rows, ~np.isnan(losses), quantile_rows=1, pinball=losses, **shares)
    return own | _by_day(rows, ~np.isnan(losses + ewma_pinball), ewma_pinball=ewma_pinball, pinball_beside_ewma=losses)


def _volatility_losses(rows: Grid, realised: Array) -> dict[str, Array]:
    volatility = column(rows, "volatility")
    variance = np.where(volatility > 0, volatility**2, np.nan)
    # This form of QLIKE stays finite on the many days when a price does not move.
    qlike = np.log(variance) + realised**2 / variance
    return _by_day(rows, ~np.isnan(qlike), volatility_rows=1, qlike=qlike)


def _probability_losses(rows: Grid, realised: Array) -> dict[str, Array]:
    prob_up, is_up = column(rows, "prob_up"), realised > 0
    return _by_day(rows, ~np.isnan(prob_up + realised), probability_rows=1, brier=(prob_up - is_up) ** 2, ups=is_up)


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
