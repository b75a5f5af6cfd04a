"""Clusters of tickers that move together, found anew each quarter from the returns before it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import day_mean, ewma_volatility
from tasks.cluster.lines import mean_lines

LOOKBACK_SESSIONS = 500
MIN_RETURNS = 60
MIN_TICKERS = 8
# An exchange has a few dozen industries and themes, and a mean of fewer tickers than this is mostly noise.
MAX_CLUSTERS, TICKERS_PER_CLUSTER = 40, 12
MIN_TICKERS_PER_CLUSTER = 2
# In volatilities. Beyond it, one day would decide who is alike.
MAX_MOVE = 4.0


def trailing_clusters(past: Grid, count: int, max_iter: int, seed: int) -> Iterator[pd.DataFrame]:
    """The members' clusters on each quarter's last session, and on the last of all. A `count` of 0 suits their number.

    Each clustering starts from the one before, so that a cluster keeps its number while its members stay alike.
    """
    returns, is_member = past.values("log_return"), _members(past)
    scaled = (returns / ewma_volatility(returns)).clip(-MAX_MOVE, MAX_MOVE)
    residuals = scaled - day_mean(np.where(is_member, scaled, np.nan))
    labels = np.full(len(past.tickers), -1)
    for end in [*quarter_starts(past.dates), len(past.dates)]:
        window = residuals[max(end - LOOKBACK_SESSIONS, 0) : end]
        is_fitted = is_member[end - 1] & ((~np.isnan(window)).sum(axis=0) >= MIN_RETURNS)
        if is_fitted.sum() < tickers_needed(count):
            continue
        clusters = count or int(np.clip(is_fitted.sum() // TICKERS_PER_CLUSTER, 2, MAX_CLUSTERS))
        distances = _distances(_denoise(window[:, is_fitted], clusters), labels[is_fitted], clusters, max_iter, seed)
        labels = np.full(len(past.tickers), -1)
        labels[is_fitted] = distances.argmin(axis=1)
        columns = {"ticker": past.tickers[is_fitted], "cluster": labels[is_fitted], "distances": [*distances]}
        yield pd.DataFrame(columns).assign(date=past.dates[end - 1], is_fitted=True)


def tickers_needed(count: int) -> int:
    return MIN_TICKERS_PER_CLUSTER * count or MIN_TICKERS


def quarter_starts(dates: pd.DatetimeIndex) -> Array:
    """The positions of the sessions that begin a new quarter."""
    return np.flatnonzero(np.diff(dates.to_period("Q").astype("int64"))) + 1


def relative_growth(past: Grid, latest: pd.DataFrame) -> pd.DataFrame:
    """Sessions by clusters: the sum of the members' mean log return less the market's, over the time that made them."""
    labels = latest.set_index("ticker")["cluster"].reindex(past.tickers, fill_value=-1).to_numpy()
    returns = np.where(labels >= 0, past.values("log_return")[-LOOKBACK_SESSIONS:], np.nan)
    lines = mean_lines(np.nancumsum(returns - day_mean(returns), axis=0), labels, len(latest["distances"].iloc[0]))
    return pd.DataFrame(lines, past.dates[-LOOKBACK_SESSIONS:])


def _members(past: Grid) -> Array:
    """A member stays one through a halt, but not once it has had no bar for as long as a new one must wait."""
    is_member: Array = pd.DataFrame(past.values("is_member")).ffill(limit=MIN_RETURNS).eq(1).to_numpy(bool)
    return is_member


def _denoise(residuals: Array, components: int) -> Array:
    """Tickers by components: each series' coordinates on the largest principal components, at unit length.

    Most of a return is the ticker's own noise, which would keep it in whichever cluster's mean it was counted in.
    Distances between these rows are those between the series as the components rebuild them.
    """
    series = np.nan_to_num(residuals).astype(np.float32)
    series = _unit_rows((series - series.mean(axis=0)).T)
    return _unit_rows(series @ np.linalg.eigh(series.T @ series)[1][:, -components:])


def _unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _distances(series: Array, earlier: Array, count: int, max_iter: int, seed: int) -> Array:
    """Tickers by clusters: the distances to the centres that k-means reaches from the `earlier` labels."""
    from tasks.cluster.kmeans import FastTimeSeriesKMeans

    kmeans = FastTimeSeriesKMeans(count, max_iter=max_iter, random_state=seed)
    if (earlier >= 0).any():
        # A cluster that is new, or has lost its members, starts from a ticker drawn at random.
        centres = np.random.default_rng(seed).permutation(series)[:count]
        for cluster in np.intersect1d(earlier, range(count)):
            centres[cluster] = series[earlier == cluster].mean(axis=0)
        kmeans.set_params(init=centres[:, :, None])
    distances: Array = kmeans.fit(series[:, :, None]).transform(series[:, :, None])
    return distances
