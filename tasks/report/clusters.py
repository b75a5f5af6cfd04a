"""The clusters of the tickers that are forecast, and the fit's outlier screen."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from storage.tables import Refs
from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import day_mean
from tasks.cluster.description import MAX_LINES, describe_members, latest_clusters
from tasks.evaluate.outcomes import read_moves
from tasks.report.evidence import records
from tasks.report.packing import Json, iso_days, numbers, pack_series, spaced

SCREEN_POINTS = 130
LINE_SPAN = pd.DateOffset(years=1)


def describe_clusters(tables: Refs, tickers: pd.Index, day: pd.Timestamp) -> Json | None:
    """The clusters' lines and members, if there are any. `distances` go with `tickers`."""
    if (clusters := latest_clusters(tables["clusters"].read())).empty:
        return None
    described = describe_members(clusters, tables["panel"], tables["members"], day)
    grid = Grid.of(read_moves(tables["panel"], day - LINE_SPAN, day))
    labels = clusters["cluster"].reindex(grid.tickers).to_numpy(float)
    returns = np.where(np.isnan(labels), np.nan, grid.values("settled_return"))
    # The first session is the base.
    returns[0] = 0
    market = day_mean(returns)
    lines = [np.nancumsum(day_mean(returns[:, labels == number]) - market) for number in described.index]
    distances = clusters["distances"].to_dict()
    return {
        "on": clusters["on"].iloc[0],
        "described": records(described.rename_axis("number").reset_index()),
        "days": iso_days(grid.dates),
        "lines": numbers(np.expm1(lines), 5),
        "distances": [_nearest(distances[ticker]) if ticker in distances else None for ticker in tickers],
    }


def describe_screen(tables: Refs) -> Json | None:
    """The standardised prices, or None if no ticker has enough history to be standardised."""
    screen = tables["screen"].read().dropna(subset="deviation")
    if screen.empty:
        return None
    tickers, days = pd.Index(screen["ticker"]), pc.unique(tables["zscores"].arrow(["date"])["date"]).sort()
    grid = Grid.of(tables["zscores"].arrow(filters=pc.field("date").isin(days.take(spaced(len(days), SCREEN_POINTS)))))
    outliers = screen.dropna(subset="crossed_on").sort_values("peak_z", ascending=False)
    return {
        "ticker": tickers.tolist(),
        "cluster": numbers(latest_clusters(tables["clusters"].read())["cluster"].reindex(tickers)),
        "days": iso_days(grid.dates),
        "z": pack_series(grid.values("z"), grid.tickers, tickers),
        "split_date": iso_days(screen["split_date"].head(1))[0],
        "threshold": float(screen["threshold"].iloc[0]),
        "outliers": tickers.get_indexer(outliers["ticker"]).tolist(),
    }


def _nearest(distances: Array) -> list[Any]:
    """The nearest clusters' numbers, and the distances to them."""
    nearest = distances.argsort(kind="stable")[:MAX_LINES]
    return [nearest.tolist(), numbers(distances[nearest], 2)]
