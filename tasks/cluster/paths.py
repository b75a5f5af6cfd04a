"""Clusters of standardised price paths, found once on the first part of the history."""

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array, Grid
from tasks.cluster.lines import distances_to, mean_lines
from tasks.cluster.settings import ClusterSettings

DEFAULT_CLUSTERS = 4
MIN_COVERAGE = 0.9


def path_clusters(
    zscores: Grid, screen: pd.DataFrame, settings: ClusterSettings, needed: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tickers' clusters, and the mean lines as sessions by clusters. Both are empty without `needed` tickers."""
    scale = screen.set_index("ticker")
    is_kept = (scale["deviation"].notna() & scale["crossed_on"].isna())[zscores.tickers].to_numpy()
    split_date = scale["split_date"].iloc[0]
    z, is_first = zscores.values("z")[:, is_kept], zscores.dates <= split_date
    # The clusters are those of the members at the first part's end, whatever became of them.
    is_member = pd.DataFrame(zscores.values("is_member")[:, is_kept]).ffill().eq(1).to_numpy(bool)
    is_fitted = is_member[is_first][-1] & (np.isfinite(z[is_first]).mean(axis=0) >= MIN_COVERAGE)
    if is_fitted.sum() < needed:
        return pd.DataFrame(), pd.DataFrame()

    fitted_labels = _fit_labels(z[is_first][:, is_fitted], settings, seed)
    counted = np.where(is_first[:, None] | is_member, z, np.nan)[:, is_fitted]
    lines = mean_lines(counted, fitted_labels, fitted_labels.max() + 1)
    distances = distances_to(lines[is_first], z[is_first])
    labels = distances.argmin(axis=1)
    labels[is_fitted] = fitted_labels
    columns = {"ticker": zscores.tickers[is_kept], "cluster": labels, "is_fitted": is_fitted, "distances": [*distances]}
    return pd.DataFrame(columns).assign(date=split_date), pd.DataFrame(lines, zscores.dates)


def _fit_labels(z: Array, settings: ClusterSettings, seed: int) -> Array:
    """Each ticker's cluster. They are numbered by their mean line's rise, to mean the same from fit to fit."""
    from tasks.cluster.kmeans import FastTimeSeriesKMeans

    is_banded = settings.band and settings.metric == "dtw"
    kmeans = FastTimeSeriesKMeans(
        n_clusters=settings.n_clusters or DEFAULT_CLUSTERS,
        metric=settings.metric,
        max_iter=settings.max_iter,
        metric_params={"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": settings.band} if is_banded else None,
        random_state=seed,
    )
    found, labels = np.unique(kmeans.fit(np.nan_to_num(z.T)[:, :, None]).labels_, return_inverse=True)
    lines = mean_lines(z, labels, len(found))
    numbers: Array = (lines[-1] - lines[0]).argsort(kind="stable").argsort()
    return numbers[labels]
