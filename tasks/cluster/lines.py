"""Clusters' mean lines, and each ticker's distances to them. Arrays are sessions by tickers."""

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array


def mean_lines(z: Array, labels: Array, count: int) -> Array:
    """The mean z-scores, sessions by clusters. A session on which none of a cluster traded repeats the one before."""
    means = [pd.DataFrame(z[:, labels == cluster]).mean(axis=1) for cluster in range(count)]
    lines: Array = pd.concat(means, axis=1).ffill().fillna(0).to_numpy(float)
    return lines


def distances_to(lines: Array, z: Array) -> Array:
    """Euclidean distances, tickers by clusters, scaled up where sessions are missing."""
    return np.column_stack([np.sqrt(np.nanmean((z - line[:, None]) ** 2, axis=0) * len(z)) for line in lines.T])
