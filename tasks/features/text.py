"""Each session's text as features: a projection of its vector, its sentiment and its count."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tasks.arrays.grid import Array, Grid
from tasks.features.market import Feature, Features

MAX_PROJECTION_ROWS = 50_000
BATCH_ROWS = 20_000
# Whitening would blow up a component with less than this share of the first one's variance.
MIN_VARIANCE_SHARE = 1e-3


def fit_projection(text: pa.Table, dimensions: int) -> pd.DataFrame:
    """The rows of PROJECTION: whitened principal components or, with 0 dimensions, the whole vector, centred."""
    from sklearn.decomposition import PCA

    vectors = _vectors(text.take(np.arange(0, len(text), len(text) // MAX_PROJECTION_ROWS + 1))).astype(float)
    centre, variance = vectors.mean(axis=0), vectors.var(axis=0).mean()
    if dimensions and variance:
        pca = PCA(min(dimensions, *vectors.shape), svd_solver="covariance_eigh").fit(vectors)
        variances = pca.explained_variance_.clip(min=MIN_VARIANCE_SHARE * pca.explained_variance_[0])
        weights = pca.components_ / np.sqrt(variances)[:, None]
    else:
        weights = np.eye(len(centre))[: dimensions or None] / np.sqrt(variance or 1)
    return pd.DataFrame({"weights": [*weights], "offset": weights @ centre})


def rows_about(text: pa.Table, is_market: bool) -> pa.Table:
    return text.filter(pc.field("ticker").is_null() == is_market)


def text_features(panel: Grid, text: pa.Table, projection: pd.DataFrame, is_market: bool) -> Features:
    """The text about each ticker, or about the whole market. A session without any is all zeros."""
    text = rows_about(text, is_market)
    weights = np.stack(projection["weights"].tolist())
    projected = np.concatenate(
        [
            np.empty((0, len(weights))),
            *(_vectors(batch) @ weights.T for batch in text.to_batches(BATCH_ROWS) if len(batch)),
        ]
    )
    projected -= projection["offset"].to_numpy()

    # Text dated on a day that turned out to be no session waits for the next one.
    days = panel.dates.searchsorted(text["date"].to_numpy())
    columns = np.zeros(len(text), int) if is_market else panel.tickers.get_indexer(text["ticker"].to_pandas())
    is_inside = (days < len(panel.dates)) & (columns >= 0)
    shape = (len(panel.dates), 1) if is_market else panel.shape
    cells = (days * shape[1] + columns)[is_inside]
    counts = text["count"].to_numpy()

    def total(values: Array) -> Array:
        return np.bincount(cells, values[is_inside], shape[0] * shape[1]).reshape(shape)

    totals = total(counts)

    def pooled(values: Array) -> Array:
        means: Array = total(values * counts) / np.maximum(totals, 1)
        return means

    yield Feature("is_present", "Whether the session has any text", pooled(np.ones(len(text))))
    yield Feature("count", "The log of one plus the number of texts", np.log1p(totals), scale=0.5)
    yield Feature("sentiment", "Their mean sentiment", pooled(np.nan_to_num(text["sentiment"].to_numpy())), scale=2)
    for number, component in enumerate(projected.T):
        yield Feature(f"vector_{number}", "Each principal component of their mean vector", pooled(component))


def _vectors(text: pa.Table | pa.RecordBatch) -> Array:
    vectors: Array = np.asarray(pc.list_flatten(text["vector"])).reshape(len(text), -1)
    return vectors
