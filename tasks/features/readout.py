"""Fits the projections that turn a text's vector into features: a readout of what follows, or principal components."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.schemas.fit import PROJECTION
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import day_mean
from tasks.features.market import Market
from tasks.features.selection import next_session_labels

# What the readout foretells, in the order of `next_session_labels`.
TARGETS = ("direction", "size")
BLOCKS = 12
MIN_ROWS = 20
# The ridge penalties that are tried, as multiples of the vectors' mean sum of squares. The last leaves next to nothing.
PENALTIES = np.logspace(-2, 5, 29)
MAX_COMPONENT_ROWS = 50_000
# Whitening would blow up a component with less than this share of the first one's variance.
MIN_VARIANCE_SHARE = 1e-3


def about(is_market: bool) -> pc.Expression:
    return pc.field("ticker").is_null() == is_market


def vectors_of(text: pa.Table) -> Array:
    return np.asarray(pc.list_flatten(text["vector"]), float).reshape(len(text), -1)


def cells_of(text: pa.Table, panel: Grid, is_market: bool) -> tuple[Array, Array]:
    """Each row's session and ticker in the panel. Text of a day that turned out to be no session waits for the next."""
    days = panel.dates.searchsorted(text["date"].to_numpy())
    return days, np.zeros(len(text), int) if is_market else panel.tickers.get_indexer(text["ticker"].to_pandas())


def fit_readout(text: Ref, market: Market, is_usable: Array, is_market: bool) -> pa.Table:
    """The rows of PROJECTION that read the next return, and its size, from the whole vector.

    The sessions are cut into blocks. Each is read by a ridge model of those before it, so that every row, in training
    and in validation, is as new to its readout as a forecast's is. The last readout has seen them all.
    """
    panel = market.panel
    labels = next_session_labels(panel.values("settled_return"), market.volatility, is_usable)[..., : len(TARGETS)]
    means = np.stack([day_mean(labels[..., target]) for target in range(len(TARGETS))], axis=2)
    # The market's part of a move is shared by the day's tickers, and is left to the market's text.
    labels = means if is_market else labels - np.where(market.has_market[..., None], means, 0)

    first = panel.dates.searchsorted(pc.min(text.arrow(["date"], about(is_market))["date"]).as_py())
    lasts = [block[-1] for block in np.array_split(panel.dates[first:].to_numpy(), BLOCKS) if len(block)]
    bounds = [panel.dates[0], *(pd.Timestamp(last) + pd.Timedelta(days=1) for last in lasts)]
    moments: dict[bool, Any] = {False: 0, True: 0}
    rows = []
    for start, end in pairwise(bounds):
        for piece in text.pieces(about(is_market) & (pc.field("date") >= start) & (pc.field("date") < end)):
            table = np.column_stack([np.ones(len(piece)), vectors_of(piece), labels[cells_of(piece, panel, is_market)]])
            for is_after_close in moments:
                own = table[(piece["is_after_close"].to_numpy() == is_after_close) & ~np.isnan(table[:, -1])]
                moments[is_after_close] += own.T @ own
        for is_after_close, products in moments.items():
            scope = {"is_market": is_market, "is_after_close": is_after_close, "since": end}
            rows += [scope | readout for readout in _solve(products)]
    return pa.Table.from_pylist(rows, PROJECTION)


def _solve(products: Array) -> Iterator[dict[str, object]]:
    """A ridge model of each target, from the sums of products of a one, the vector and the targets.

    Its penalty is the one with the greatest marginal likelihood, so text that foretells nothing reads as nearly zero.
    """
    count, width = products[0, 0], len(products) - 1 - len(TARGETS)
    means = products[0, 1:] / max(count, 1)
    centred = products[1:, 1:] - count * np.outer(means, means)
    spreads, axes = np.linalg.eigh(centred[:width, :width])
    # One text over and over leaves only rounding.
    has_spread = (
        count >= MIN_ROWS and spreads.sum() > np.finfo(np.float32).eps * products[1:, 1:][:width, :width].trace()
    )
    penalties = PENALTIES[:, None] * spreads.mean()
    for column, name in enumerate(TARGETS, width):
        weights = np.zeros(width)
        if has_spread and centred[column, column] > 0:
            loadings = axes.T @ centred[:width, column]
            residuals = centred[column, column] - (loadings**2 / (spreads + penalties)).sum(axis=1)
            deviances = (count - 1) * np.log(residuals) + np.log1p(spreads / penalties).sum(axis=1)
            weights = axes @ (loadings / (spreads + penalties[deviances.argmin()]))
        yield {"name": name, "weights": weights, "offset": weights @ means[:width]}


def fit_components(text: Ref, before: pd.Timestamp, dimensions: int) -> pa.Table:
    """The rows of PROJECTION for whitened principal components or, with 0 dimensions, the whole vector, centred."""
    from sklearn.decomposition import PCA

    span = pc.field("date") < before
    step = len(text.arrow(["date"], span)) // MAX_COMPONENT_ROWS + 1
    vectors = np.concatenate([vectors_of(piece.take(np.arange(0, len(piece), step))) for piece in text.pieces(span)])
    centre, variance = vectors.mean(axis=0), vectors.var(axis=0).mean()
    if dimensions and variance:
        pca = PCA(min(dimensions, *vectors.shape), svd_solver="covariance_eigh").fit(vectors)
        variances = pca.explained_variance_.clip(min=MIN_VARIANCE_SHARE * pca.explained_variance_[0])
        weights = pca.components_ / np.sqrt(variances)[:, None]
    else:
        weights = np.eye(len(centre))[: dimensions or None] / np.sqrt(variance or 1)
    rows = [{"name": f"vector_{number}", "weights": row, "offset": row @ centre} for number, row in enumerate(weights)]
    return pa.Table.from_pylist(rows, PROJECTION)
