"""From day scores to the figures of any span."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import (
    CALIBRATION,
    DAILY,
    DAY_SUMS,
    INTERVALS,
    LIQUIDITY_THIRDS,
    METRICS,
    MIN_SESSIONS,
    SESSIONS_A_YEAR,
    WHOLE_SPAN,
)
from storage.schemas.forecasts import QUANTILES
from storage.tables import conform
from tasks.account.metrics import drawdowns
from tasks.account.settings import BASIS_POINT
from tasks.arrays.grid import Array
from tasks.arrays.significance import t_statistic

SERIES = ["model", "horizon"]
Days = Mapping[str, Array]


def with_daily_figures(scores: pa.Table, cost_bps: float) -> pd.DataFrame:
    """The day scores, with each day's averages and its returns after costs."""
    days: pd.DataFrame = scores.to_pandas()
    cost = cost_bps * BASIS_POINT
    net = {
        f"{book}_net": days[f"{book}_gross"] - cost * days[f"{book}_turnover"] for book in ("long_short", "long_only")
    }
    return days.assign(
        **net,
        **{f"coverage_{n}": days[f"within_{n}"] / days["quantile_rows"] for n in INTERVALS},
        long_only_excess=net["long_only_net"] - days["market_return"],
        error_saved=(days["squared_return"] - days["squared_error"]).where(days["mean_rows"] > 0),
        mean_squared_error=days["squared_error"] / days["mean_rows"],
        mean_pinball=days["pinball"] / days["quantile_rows"],
    )


def summarise(scores: pa.Table, cost_bps: float) -> dict[str, pa.Table]:
    """The tables that the report and the terminal show."""
    ordered = scores.sort_by([(name, "ascending") for name in (*SERIES, "date")])
    days = with_daily_figures(ordered, cost_bps)
    return {
        "days": ordered,
        "metrics": _metrics(days),
        "daily": conform(days, DAILY),
        "calibration": _calibration(days),
    }


def measure(days: pd.DataFrame) -> dict[str, Any]:
    """The figures of one model at one horizon."""
    return _measure({name: days[name].to_numpy() for name in days.columns})


def _metrics(days: pd.DataFrame) -> pa.Table:
    rows = []
    for (model, horizon), series in days.groupby(SERIES):
        columns = {name: series[name].to_numpy() for name in series.columns}
        years, months = (np.datetime_as_string(columns["date"], unit) for unit in ("Y", "M"))
        for unit, periods in {WHOLE_SPAN: np.full(len(series), WHOLE_SPAN), "year": years, "month": months}.items():
            for period in np.unique(periods[columns["rows"] > 0]):
                within = np.flatnonzero(periods == period)
                figures = _measure({name: values[within] for name, values in columns.items()})
                rows.append({"model": model, "horizon": horizon, "unit": unit, "period": str(period), **figures})
    return conform(pd.DataFrame(rows), METRICS)


def _calibration(days: pd.DataFrame) -> pa.Table:
    totals = days[days["quantile_rows"] > 0].groupby(SERIES, as_index=False)[list(DAY_SUMS)].sum()
    levels = pd.concat(
        totals.assign(level=level, observed=totals[f"below_{name}"] / totals["quantile_rows"])
        for name, level in QUANTILES.items()
    )
    return conform(levels.assign(rows=levels["quantile_rows"]).sort_values([*SERIES, "level"]), CALIBRATION)


def _measure(days: Days) -> dict[str, Any]:
    horizon, scored = int(days["horizon"][0]), days["date"][days["rows"] > 0]
    total = {name: days[name].sum() for name in DAY_SUMS}
    a_year = SESSIONS_A_YEAR if len(scored) >= MIN_SESSIONS else np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "start": pd.Timestamp(scored[0]),
            "end": pd.Timestamp(scored[-1]),
            "sessions": len(scored),
            "rows": int(total["rows"]),
            **{name: _mean(days[name]) for name in ("rank_ic", "rank_ic_open", *LIQUIDITY_THIRDS)},
            **{f"{name}_t": t_statistic(days[name], horizon) for name in ("rank_ic", "rank_ic_open")},
            **_point_figures(days, total, horizon),
            **_distribution_figures(total),
            **_book_figures(days, "long_short", "long_short_net", horizon, a_year),
            **_book_figures(days, "long_only", "long_only_excess", horizon, a_year),
            **{name: a_year * _mean(days[name]) for name in ("long_only_excess", "market_return")},
            "break_even_bps": _mean(days["long_short_gross"]) / _mean(days["long_short_turnover"]) / BASIS_POINT,
        }


def _point_figures(days: Days, total: Mapping[str, Any], horizon: int) -> dict[str, float]:
    # The base rate is that of the better constant call, chosen in hindsight.
    ups, calls = days["direction_ups"], days["direction_rows"]
    constant_hits = ups if 2 * ups.sum() >= calls.sum() else calls - ups
    return {
        "r2_vs_zero": 1 - total["squared_error"] / (total["squared_return"] or np.nan),
        "r2_t": t_statistic(days["error_saved"], horizon),
        "direction_accuracy": total["direction_hits"] / calls.sum(),
        "direction_base_rate": constant_hits.sum() / calls.sum(),
        "direction_t": t_statistic(np.where(calls > 0, days["direction_hits"] - constant_hits, np.nan), horizon),
        "price_rmse": np.sqrt(total["squared_price_error"] / total["mean_rows"]),
        "last_close_rmse": np.sqrt(total["squared_price_move"] / total["mean_rows"]),
    }


def _distribution_figures(total: Mapping[str, Any]) -> dict[str, float]:
    up_share = total["ups"] / total["probability_rows"]
    return {
        "pinball": total["pinball"] / total["quantile_rows"],
        "pinball_vs_ewma": total["pinball_beside_ewma"] / (total["ewma_pinball"] or np.nan),
        **{f"coverage_{n}": total[f"within_{n}"] / total["quantile_rows"] for n in INTERVALS},
        "qlike": total["qlike"] / total["volatility_rows"],
        "brier": total["brier"] / total["probability_rows"],
        "brier_base_rate": up_share * (1 - up_share),
    }


def _book_figures(days: Days, book: str, tested: str, horizon: int, a_year: float) -> dict[str, float]:
    net = days[f"{book}_net"]
    sessions = np.count_nonzero(~np.isnan(net))
    return {
        f"{book}_gross": a_year * _mean(days[f"{book}_gross"]),
        f"{book}_net": a_year * _mean(net),
        f"{book}_t": t_statistic(days[tested], horizon),
        f"{book}_sharpe": t_statistic(net, 1) * np.sqrt(a_year / (sessions or 1)),
        f"{book}_turnover": _mean(days[f"{book}_turnover"]),
        f"{book}_drawdown": drawdowns(net[~np.isnan(net)]).max() if sessions else np.nan,
    }


def _mean(daily: Array) -> np.float64:
    return np.float64(np.nansum(daily)) / np.count_nonzero(~np.isnan(daily))
