"""The feature groups about tickers that move together: peers and clusters."""

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.arrays.trailing import decayed_mean, lag
from tasks.cluster.lines import mean_lines
from tasks.features.market import Feature, Features, Market
from tasks.outliers.screen import has_crossed, zscores

PEER_FACTORS = 20
TICKERS_PER_FACTOR = 10
LOOKBACK_SESSIONS = 250
MIN_SESSIONS = 60
# A mean line's usual move in a session, in z-scores, is about one over this.
LINE_MOVE_SCALE = 30
# Keeps a division finite where all tickers are alike.
TINY = 1e-9


def peer_features(market: Market) -> Features:
    common = _common_returns(np.nan_to_num(market.of_members(market.residual)), market.panel.dates.quarter.to_numpy())
    yield Feature("today", "The residual that the other members' residuals imply", common, scale=3)
    for half_life in (3, 15):
        past = decayed_mean(common, half_life)
        yield Feature(f"past_{half_life}", "The mean of `today`", past, scale=5 * np.sqrt(half_life))


def _common_returns(residuals: Array, quarters: Array) -> Array:
    """Each return as the other tickers imply it, by principal components of the year before its quarter."""
    common = np.zeros_like(residuals)
    starts = np.flatnonzero(np.diff(quarters)) + 1
    for start, end in zip(starts, [*starts[1:], len(quarters)], strict=False):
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
    """Means and distances. They are hidden in the span that made the clusters, where they would tell the future."""
    panel = market.panel
    assigned = clusters.set_index("ticker").reindex(panel.tickers)
    labels = assigned["cluster"].fillna(-1).to_numpy(int)
    is_later = (panel.dates > screen["split_date"].iloc[0])[:, None]
    is_known = is_later & (labels >= 0)

    def feature(name: str, definition: str, values: Array) -> Feature:
        return Feature(name, definition, np.where(is_known, np.arcsinh(values), np.nan))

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
