"""The clusters' means and distances as features."""

import numpy as np
import pandas as pd

from tasks.cluster.lines import mean_lines
from tasks.features.prices import Features
from tasks.grid import Grid
from tasks.outliers.screen import has_crossed, zscores
from tasks.trailing import lag


def cluster_features(panel: Grid, screen: pd.DataFrame, clusters: pd.DataFrame) -> Features:
    """Empty inside the span that made the clusters, where they would tell each ticker's future path."""
    assigned = clusters.set_index("ticker").reindex(panel.tickers)
    labels = assigned["cluster"].fillna(-1).to_numpy(int)
    is_known = (panel.dates > screen["split_date"].iloc[0])[:, None] & (labels >= 0)

    z = zscores(panel, screen)
    distances = np.log1p(np.stack(clusters["distances"].tolist()).astype(float))
    line_makers = np.where(assigned["is_fitted"].eq(True), labels, -1)
    lines = mean_lines(np.where(has_crossed(z, panel, screen), np.nan, z), line_makers, distances.shape[1])
    # Against the other clusters: a line's own level and moves would tell a network which day it is.
    relative = (lines - lines.mean(axis=1, keepdims=True))[:, labels]

    features = {"mean": relative, "above_mean": z - lines[:, labels]}
    for sessions in (1, 20):
        features[f"mean_move_{sessions}"] = (relative - lag(relative, sessions)) * 30 / np.sqrt(sessions)
    standardised = pd.DataFrame((distances - distances.mean()) / (distances.std() + 1e-9), clusters["ticker"])
    for cluster, column in standardised.reindex(panel.tickers).items():
        features[f"distance_{cluster}"] = column.to_numpy()
    for name, values in features.items():
        yield name, np.where(is_known, np.arcsinh(values), np.nan)
