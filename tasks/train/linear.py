"""The linear forecast that a network starts from, where it has too little data to find one before it overfits."""

import numpy as np

from storage.schemas.fit import EXCESS, MEAN, OUTPUT_NAMES, SCORE
from tasks.arrays.grid import Array
from tasks.arrays.quantiles import LEVELS
from tasks.features.market import CLIP
from tasks.train.dataset import Dataset

# With more, a network does better from nothing.
MAX_LINEAR_ROWS = 200_000
# Each block of sessions is forecast from the others. A day's rows move together, so leaving out rows would flatter.
BLOCKS = 5
# As shares of the rows, since the features have about unit variance. The last leaves next to nothing.
PENALTIES = np.logspace(-2, 2, 9)
TINY = 1e-9


def linear_start(data: Dataset, cells: Array) -> tuple[Array, Array]:
    """Slopes on the last session's features, and offsets, for a network's raw outputs. `cells` are ordered by date.

    The raw outputs are the log gaps between the quantiles, the median, and then as OUTPUT_NAMES has them.
    """
    inputs = np.hstack([data.daily[cells], data.summary[cells]], dtype=np.float32)
    returns, ranks = data.scaled_labels[cells].clip(-CLIP, CLIP), data.label_ranks(data.split.training_end)[cells]
    sizes = np.abs(returns) / np.maximum(np.nanmean(np.abs(returns), axis=0), TINY) - 1
    labels = np.nan_to_num(np.hstack([sizes, returns - np.nanmean(returns, axis=0), data.scaled_excess[cells], ranks]))
    centre = inputs.mean(axis=0)
    size, mean, excess, score = np.split(_cross_validated_ridge(inputs - centre, labels).T, 4)

    slopes, median = np.empty((len(data.horizons), len(OUTPUT_NAMES), len(centre)), np.float32), len(LEVELS) - 1
    slopes[:, :median] = size[:, None]
    slopes[:, median], slopes[:, MEAN], slopes[:, EXCESS], slopes[:, SCORE] = mean, mean, excess, score
    flat = slopes.reshape(-1, len(centre))
    return flat, -flat @ centre


def _cross_validated_ridge(inputs: Array, labels: Array) -> Array:
    """Features by labels. Each label gets the penalty that forecasts the blocks best."""
    blocks = list(zip(np.array_split(inputs, BLOCKS), np.array_split(labels, BLOCKS), strict=True))
    grams = np.array([block.T @ block for block, _ in blocks], float)
    moments = np.array([block.T @ outcomes for block, outcomes in blocks], float)

    def solve(gram: Array, moment: Array) -> Array:
        """Penalties by features by labels."""
        spreads, axes = np.linalg.eigh(gram)
        slopes: Array = axes @ (axes.T @ moment / (spreads + len(inputs) * PENALTIES[:, None])[..., None])
        return slopes

    errors = np.zeros((len(PENALTIES), labels.shape[1]))
    for gram, moment in zip(grams, moments, strict=True):
        slopes = solve(grams.sum(axis=0) - gram, moments.sum(axis=0) - moment)
        errors += (slopes * (gram @ slopes - 2 * moment)).sum(axis=1)
    return solve(grams.sum(axis=0), moments.sum(axis=0))[errors.argmin(axis=0), :, np.arange(labels.shape[1])].T
