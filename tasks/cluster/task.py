import numpy as np
import pandas as pd

from storage.cache import Outputs
from storage.notes import notes_table
from storage.schemas.fit import CLUSTER_MEANS, CLUSTERS
from storage.tables import Ref, conform
from tasks.arrays.grid import Array, Grid
from tasks.cluster.lines import distances_to, mean_lines
from tasks.cluster.settings import ClusterSettings
from tasks.stage import stage

MIN_COVERAGE = 0.9
MIN_TICKERS_PER_CLUSTER = 2


@stage("cluster", libraries=("tslearn", "scikit-learn", "numba", "llvmlite", "scipy"))
def cluster_tickers(zscores: Ref, screen: Ref, settings: ClusterSettings, seed: int) -> Outputs:
    """TimeSeriesKMeans on the first part's z-scores: mean lines, and each ticker's distances to them."""
    grid, scale = Grid.of(zscores.arrow()), screen.read().set_index("ticker")
    is_kept = (scale["deviation"].notna() & scale["crossed_on"].isna())[grid.tickers].to_numpy()
    z, is_first = grid.values("z")[:, is_kept], grid.dates <= scale["split_date"].iloc[0]
    # The clusters are those of the members at the first part's end, whatever became of them.
    is_member = pd.DataFrame(grid.values("is_member")[:, is_kept]).ffill().eq(1).to_numpy(bool)
    is_fitted = is_member[is_first][-1] & (np.isfinite(z[is_first]).mean(axis=0) >= MIN_COVERAGE)

    needed = MIN_TICKERS_PER_CLUSTER * settings.n_clusters
    if is_fitted.sum() < needed:
        note = f"No clusters: {settings.n_clusters} need {needed} tickers with a full history, not {is_fitted.sum()}."
        return {"clusters": CLUSTERS.empty_table(), "means": CLUSTER_MEANS.empty_table(), "notes": notes_table([note])}

    fitted_labels = _fit_labels(z[is_first][:, is_fitted], settings, seed)
    lines = mean_lines(
        np.where(is_first[:, None] | is_member, z, np.nan)[:, is_fitted], fitted_labels, fitted_labels.max() + 1
    )
    distances = distances_to(lines[is_first], z[is_first])
    labels = distances.argmin(axis=1)
    labels[is_fitted] = fitted_labels

    clusters = {"ticker": grid.tickers[is_kept], "cluster": labels, "is_fitted": is_fitted, "distances": [*distances]}
    means = pd.DataFrame(lines, grid.dates).stack().rename_axis(["date", "cluster"]).reset_index(name="z")
    return {
        "clusters": conform(pd.DataFrame(clusters), CLUSTERS),
        "means": conform(means, CLUSTER_MEANS),
        "notes": notes_table(),
    }


def _fit_labels(z: Array, settings: ClusterSettings, seed: int) -> Array:
    """Each ticker's cluster. They are numbered by their mean line's rise, to mean the same from fit to fit."""
    from tasks.cluster.kmeans import FastTimeSeriesKMeans

    is_banded = settings.band and settings.metric == "dtw"
    kmeans = FastTimeSeriesKMeans(
        n_clusters=settings.n_clusters,
        metric=settings.metric,
        max_iter=settings.max_iter,
        metric_params={"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": settings.band} if is_banded else None,
        random_state=seed,
    )
    found, labels = np.unique(kmeans.fit(np.nan_to_num(z.T)[:, :, None]).labels_, return_inverse=True)
    lines = mean_lines(z, labels, len(found))
    numbers: Array = (lines[-1] - lines[0]).argsort(kind="stable").argsort()
    return numbers[labels]
