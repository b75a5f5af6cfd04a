"""The feature groups about tickers that move together: peers and clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.arrays.trailing import change_over, decayed_mean, lag, running_sum
from tasks.cluster.comovement import quarter_starts
from tasks.cluster.lines import mean_lines
from tasks.features.market import Feature, Features, Market
from tasks.outliers.screen import has_crossed, zscores

PEER_FACTORS = 20
TICKERS_PER_FACTOR = 10
LOOKBACK_SESSIONS = 250
MIN_SESSIONS = 60
# A ridge penalty, about a year of a cluster's squared moves: a ticker's loadings are noisy.
LOADING_PENALTY = 10
# A mean line's usual move in a session, in z-scores, is about one over this.
LINE_MOVE_SCALE = 30
# Keeps a division finite where all tickers are alike.
TINY = 1e-9


def peer_features(market: Market) -> Features:
    common = _common_returns(np.nan_to_num(market.of_members(market.residual)), market.panel.dates)
    yield Feature("today", "The residual that the other members' residuals imply", common, scale=3)
    for half_life in (3, 15):
        past = decayed_mean(common, half_life)
        yield Feature(f"past_{half_life}", "The mean of `today`", past, scale=5 * np.sqrt(half_life))


def _common_returns(residuals: Array, dates: pd.DatetimeIndex) -> Array:
    """Each return as the other tickers imply it, by principal components of the year before its quarter."""
    common = np.zeros_like(residuals)
    for start, end in pairwise([*quarter_starts(dates), len(dates)]):
        past = residuals[max(start - LOOKBACK_SESSIONS, 0) : start]
        factors = min(PEER_FACTORS, int(past.any(axis=0).sum()) // TICKERS_PER_FACTOR)
        if len(past) < MIN_SESSIONS or not factors:
            continue
        # Every night runs this, and importing scikit-learn's PCA would take far longer than the work.
        variances, directions = np.linalg.eigh(past @ past.T)
        loadings = past.T @ directions[:, -factors:] / np.sqrt(np.maximum(variances[-factors:], TINY))
        block = residuals[start:end]
        common[start:end] = block @ loadings @ loadings.T - block * (loadings**2).sum(axis=1)
    return common


def cluster_features(market: Market, screen: pd.DataFrame, clusters: pd.DataFrame) -> Features:
    if clusters["on"].iloc[0] == "returns":
        return comovement_features(market, clusters)
    return path_features(market, screen, clusters)


def comovement_features(market: Market, clusters: pd.DataFrame) -> Features:
    """What the tickers that move with each one have done, by the clusters that were in force on the session."""
    residuals = np.nan_to_num(market.of_members(market.residual))
    periods, totals = list(_periods(market, clusters, residuals)), running_sum(residuals)

    def by_period(values: Array, compute: Callable[[_Period, Array], Array]) -> Array:
        found = np.full(values.shape, np.nan)
        for period in periods:
            found[period.sessions] = compute(period, values[period.sessions])
        return found

    for sessions in (1, 5, 20, 60):
        moves = change_over(totals, sessions, market.warm_up) / np.sqrt(sessions)
        mean, implied = by_period(moves, _Period.mean_of_others), by_period(moves, _Period.implied)
        yield Feature(f"mean_{sessions}", "Its cluster's other members' residual over that many sessions", mean, 3)
        yield Feature(f"implied_{sessions}", "Its own such residual, as all clusters' means imply it", implied, 3)
    others = {"gap": market.gap, "close_location": market.close_location, "volume": market.relative_volume}
    for name, values in (others | {"size": np.abs(market.residual)}).items():
        relative = market.of_members(market.relative(market.kept(values)))
        implied = by_period(np.nan_to_num(relative), _Period.mean_of_others)
        yield Feature(
            f"mean_{name}", "The other members' mean of that, relative; size is the absolute residual", implied, 4
        )
    distance = by_period(market.kept(residuals), lambda period, _: period.distance)
    yield Feature("distance", "Its distance to its cluster's centre", distance, scale=5, shift=-3)


@dataclass(frozen=True)
class _Period:
    """Sessions with one set of clusters and loadings, both from before them."""

    # Among the kept sessions.
    sessions: slice
    # Tickers by clusters: one where it is a member, and how it moves with each cluster's mean.
    membership: Array
    loadings: Array
    distance: Array

    def mean_of_others(self, values: Array) -> Array:
        sizes = self.membership @ self.membership.sum(axis=0)
        totals = values @ self.membership @ self.membership.T
        return np.where(sizes > 1, (totals - values) / np.maximum(sizes - 1, 1), np.nan)

    def implied(self, values: Array) -> Array:
        """Each ticker's value as the clusters' means imply it, less its own part in them."""
        weights = _mean_weights(self.membership)
        implied: Array = values @ weights @ self.loadings.T - values * (weights * self.loadings).sum(axis=1)
        return implied


def _periods(market: Market, clusters: pd.DataFrame, residuals: Array) -> Iterator[_Period]:
    """A period begins after each clustering, and with each quarter since the last, when only the loadings are new."""
    dates, tickers = market.panel.dates, market.panel.tickers
    made = pd.DatetimeIndex(clusters["date"].unique())
    in_force_from = dates.searchsorted(made, side="right")
    starts = np.union1d(in_force_from, quarter_starts(dates))
    for start, end in pairwise([*starts[(starts >= in_force_from[0]) & (starts < len(dates))], len(dates)]):
        if end <= market.warm_up:
            continue
        rows = clusters[clusters["date"] == made[in_force_from <= start][-1]]
        distances = pd.DataFrame(np.stack(rows["distances"].tolist()), rows["ticker"]).reindex(tickers).to_numpy()
        labels = rows.set_index("ticker")["cluster"].reindex(tickers).to_numpy()
        membership = (labels[:, None] == np.arange(distances.shape[1])).astype(float)
        past = residuals[max(start - LOOKBACK_SESSIONS, 0) : start]
        means = past @ _mean_weights(membership)
        loadings = np.linalg.solve(means.T @ means + LOADING_PENALTY * np.eye(means.shape[1]), means.T @ past).T
        yield _Period(
            slice(max(start - market.warm_up, 0), end - market.warm_up), membership, loadings, distances.min(axis=1)
        )


def _mean_weights(membership: Array) -> Array:
    weights: Array = membership / membership.sum(axis=0).clip(1)
    return weights


def path_features(market: Market, screen: pd.DataFrame, clusters: pd.DataFrame) -> Features:
    """Means and distances of price paths. They are hidden in the span that made them, where they tell the future."""
    panel = market.panel
    assigned = clusters.set_index("ticker").reindex(panel.tickers)
    labels = assigned["cluster"].fillna(-1).to_numpy(int)
    is_later = (panel.dates > screen["split_date"].iloc[0])[:, None]
    is_known = is_later & (labels >= 0)

    def feature(name: str, definition: str, values: Array) -> Feature:
        return Feature(
            name, f'{definition}, with `cluster.on = "prices"`', np.where(is_known, np.arcsinh(values), np.nan)
        )

    z = zscores(panel, screen)
    distances = np.log1p(np.stack(clusters["distances"].tolist()).astype(float))
    line_makers = np.where(assigned["is_fitted"].eq(True), labels, -1)
    is_counted = (~is_later | market.is_member) & ~has_crossed(z, panel, screen)
    lines = mean_lines(np.where(is_counted, z, np.nan), line_makers, distances.shape[1])
    # Against the other clusters: a line's own level and moves would tell a network which day it is.
    relative = (lines - lines.mean(axis=1, keepdims=True))[:, labels]
    yield feature("mean", "Its cluster's mean z-score less the mean of all clusters'", relative)
    yield feature("above_mean", "Its z-score less its cluster's mean", z - lines[:, labels])
    for sessions in (1, 20):
        move = (relative - lag(relative, sessions)) * LINE_MOVE_SCALE / np.sqrt(sessions)
        yield feature(f"mean_move_{sessions}", "The change in `mean` over that many sessions", move)
    standardised = pd.DataFrame((distances - distances.mean()) / (distances.std() + TINY), clusters["ticker"])
    for cluster, column in standardised.reindex(panel.tickers).items():
        yield feature(f"distance_{cluster}", "Its log distance to each cluster's mean line", column.to_numpy())
