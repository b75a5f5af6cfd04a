"""From the account's days to the figures of any span."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.account import ACCOUNT_METRICS
from storage.schemas.evaluation import MIN_SESSIONS, SESSIONS_A_YEAR, WHOLE_SPAN
from storage.tables import conform
from tasks.arrays.grid import Array
from tasks.arrays.significance import standard_error, t_statistic


def summarise_account(days: pd.DataFrame) -> pa.Table:
    """The whole span, and then each year."""
    periods = [(WHOLE_SPAN, days), *days.groupby(days["date"].dt.year)]
    rows = [{"period": str(period), **measure_account(part)} for period, part in periods if len(part)]
    return conform(pd.DataFrame(rows), ACCOUNT_METRICS)


def measure_account(days: pd.DataFrame) -> dict[str, Any]:
    excess, alpha, costs = daily_excess(days), daily_alpha(days), days["gross"] - days["net"]
    a_year = SESSIONS_A_YEAR if len(days) >= MIN_SESSIONS else np.nan
    return {
        "start": days["date"].min(),
        "end": days["date"].max(),
        "sessions": len(days),
        "total_return": (1 + days["net"]).prod() - 1,
        "benchmark_total_return": (1 + days["benchmark"]).prod() - 1,
        "drawdown": drawdowns(days["net"].to_numpy()).max(),
        **{name: a_year * days[name].mean() for name in ("net", "benchmark")},
        "costs": a_year * costs.mean(),
        "alpha": a_year * alpha.mean(),
        "information_ratio": t_statistic(excess, 1) * np.sqrt(a_year / len(days)),
        "excess": a_year * excess.mean(),
        "excess_error": a_year * standard_error(excess, 1),
        "excess_at_double_costs": a_year * (excess - costs).mean(),
        "excess_t": t_statistic(excess, 1),
        "alpha_t": t_statistic(alpha, 1),
        **{name: days[name].mean() for name in ("turnover", "holdings", "invested")},
        "stopped": days["stopped"].sum(),
        "doubtful_moves": int(days["doubtful_moves"].sum()),
    }


def daily_excess(days: pd.DataFrame) -> Array:
    return (days["net"] - days["benchmark"]).to_numpy()


def daily_alpha(days: pd.DataFrame) -> Array:
    """The return that exposure to the market doesn't explain. Cash and calm stocks beat a falling market with none."""
    exposure, net = (days["invested"] * days["benchmark"]).to_numpy(), days["net"].to_numpy()
    centred = exposure - exposure.mean()
    beta = centred @ net / (centred @ centred) if centred.any() else 0
    alpha: Array = net - beta * exposure
    return alpha


def drawdowns(returns: Array) -> Array:
    """At the start and after each day, the share of the highest worth so far that has been lost."""
    worth = np.cumprod(np.maximum(1 + np.append(0, returns), 0))
    lost: Array = 1 - worth / np.maximum.accumulate(worth)
    return lost
