"""The cluster stage: TimeSeriesKMeans on trailing returns, or on price paths."""

import pandas as pd

from storage.cache import Outputs
from storage.notes import note, note_rows
from storage.schemas.fit import CLUSTER_MEANS, CLUSTERS
from storage.tables import Ref, Refs, conform
from tasks.arrays.grid import Grid
from tasks.cluster.comovement import relative_growth, tickers_needed, trailing_clusters
from tasks.cluster.paths import path_clusters
from tasks.cluster.settings import ClusterSettings
from tasks.stage import stage


@stage("cluster", libraries=("tslearn", "scikit-learn", "numba", "llvmlite", "scipy"))
def cluster_tickers(returns: Ref, screened: Refs, settings: ClusterSettings, seed: int) -> Outputs:
    """Each ticker's cluster and distances, dated by the last session that made them, and the clusters' mean lines."""
    on = settings.on if settings.metric == "euclidean" else "prices"
    notes = [note("clusters on prices", metric=settings.metric)] if on != settings.on else []
    needed = tickers_needed(settings.n_clusters)
    if on == "returns":
        clusters, lines = _on_returns(Grid.of(returns.arrow()), settings, seed)
    else:
        zscores, screen = Grid.of(screened["zscores"].arrow()), screened["screen"].read()
        clusters, lines = path_clusters(zscores, screen, settings, needed, seed)
    if clusters.empty:
        notes.append(note("no clusters", needed=needed))
    means = lines.stack().rename_axis(["date", "cluster"]).reset_index(name="level") if len(lines) else lines
    return {
        "clusters": conform(clusters.assign(on=on), CLUSTERS),
        "means": conform(means, CLUSTER_MEANS),
        "notes": note_rows(notes),
    }


def _on_returns(past: Grid, settings: ClusterSettings, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every clustering, and the latest one's mean lines. Both are empty if the last session has no clusters."""
    found = list(trailing_clusters(past, settings.n_clusters, settings.max_iter, seed))
    if not found or found[-1]["date"].iloc[0] < past.dates[-1]:
        return pd.DataFrame(), pd.DataFrame()
    return pd.concat(found, ignore_index=True), relative_growth(past, found[-1])
