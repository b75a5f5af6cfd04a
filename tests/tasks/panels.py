"""Panels made straight from returns, and the stages that lead from one to its features."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.market import MEMBERS, PANEL
from storage.tables import conform
from tasks.cluster.settings import ClusterSettings
from tasks.cluster.task import cluster_tickers
from tasks.features.settings import FeatureSettings
from tasks.features.task import build_features
from tasks.history.task import cut_history, cut_text
from tasks.outliers.settings import OutlierSettings
from tasks.outliers.task import find_outliers

WEEKDAYS = pd.bdate_range("2021", "2032")


def random_returns(sessions=300, tickers=12, seed=0):
    values = 0.01 * np.random.default_rng(seed).standard_normal((sessions, tickers))
    return pd.DataFrame(values, pd.bdate_range("2022-01-03", periods=sessions), [f"T{n:02}" for n in range(tickers)])


def comoving_returns(sessions, momentum=0.0):
    """Three groups of twelve. `momentum` is the share of a group's move that carries on into the next day."""
    factors = random_returns(sessions, 3, seed=1)
    factors += momentum * factors.shift(fill_value=0)
    return random_returns(sessions, 36) + factors.to_numpy().repeat(12, axis=1)


def panel_of(returns):
    """A NaN is a session without a bar."""
    rows = returns.stack().dropna().rename_axis(["date", "ticker"]).reset_index(name="log_return")
    level = np.exp(rows.groupby("ticker")["log_return"].cumsum())
    shape = {"log_open": -rows["log_return"] / 2, "log_high": 0.02, "log_low": -0.02, "volume_change": 0.0}
    known = {"is_suspect": False, "settled_return": rows["log_return"], "known_on": rows["date"]}
    return rows.assign(close=100 * level, traded_value=1e6 * level, doubtful_return=np.nan, **shape, **known)


def members_of(tickers, day="1900-01-01"):
    return pd.DataFrame({"date": pd.Timestamp(day), "ticker": list(tickers), "name": None, "industry": None})


def history_of(cache, panel, members=None, cutoff=None, top=0, calendar=WEEKDAYS):
    members = members_of(panel["ticker"].unique()) if members is None else members
    tables = {"panel": conform(panel, PANEL), "members": conform(members, MEMBERS)}
    refs, _ = cache.put("input", None, tables | {"sessions": pa.table({"date": calendar})})
    inputs = (refs[name] for name in ("panel", "members", "sessions"))
    cutoff = cutoff or panel["date"].max()
    past = cut_history.execute(cache, *inputs, cutoff, top)[0]
    return refs | past | cut_text.execute(cache, None, past["history"], cutoff)[0]


def screen_of(cache, returns, members=None):
    """`returns` may also be a panel."""
    refs = history_of(cache, returns if "ticker" in returns else panel_of(returns), members)
    return refs | find_outliers.execute(cache, refs["history"], OutlierSettings())[0]


def clusters_of(cache, returns, members=None, **settings):
    refs = screen_of(cache, returns, members)
    return refs | cluster_tickers.execute(cache, refs["returns"], refs, ClusterSettings(**settings), 0)[0]


def features_of(cache, returns, members=None, **settings):
    refs = clusters_of(cache, returns, members)
    return refs | build_features.execute(cache, refs, refs["screen"], refs["clusters"], FeatureSettings(**settings))[0]
