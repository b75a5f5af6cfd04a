"""The fit's standardised series, its outliers and its clusters."""

from typing import Any

import pandas as pd
import pyarrow.compute as pc

from storage.tables import Refs
from tasks.arrays.grid import Array, Grid
from tasks.cluster.description import MAX_LINES, describe_members, latest_clusters, lines_to_draw
from tasks.report.evidence import records
from tasks.report.packing import Json, iso_days, numbers, pack_series, spaced

POINTS = 130
MEAN_POINTS = 400


def describe_clusters(tables: Refs, day: pd.Timestamp) -> Json | None:
    """The data of the clusters' charts, or None if no ticker has enough history to be standardised."""
    screen = tables["screen"].read().dropna(subset="deviation")
    if screen.empty:
        return None
    tickers, clusters = pd.Index(screen["ticker"]), latest_clusters(tables["clusters"].read())
    days = pc.unique(tables["zscores"].arrow(["date"])["date"]).sort()
    days = days.take(spaced(len(days), POINTS))
    grid = Grid.of(tables["zscores"].arrow(filters=pc.field("date").isin(days)))
    outliers = screen.dropna(subset="crossed_on").sort_values("peak_z", ascending=False)
    means = lines_to_draw(tables["means"])
    means = means.iloc[spaced(len(means), MEAN_POINTS)]
    distances = {ticker: _nearest(values) for ticker, values in clusters["distances"].items()}
    described = describe_members(clusters, tables["panel"], tables["members"], day)
    return {
        "on": clusters["on"].iloc[0] if len(clusters) else None,
        "ticker": tickers.tolist(),
        "cluster": numbers(clusters["cluster"].reindex(tickers)),
        "distances": [distances.get(ticker) for ticker in tickers],
        "days": iso_days(grid.dates),
        "z": pack_series(grid.values("z"), grid.tickers, tickers),
        "split_date": iso_days(screen["split_date"].head(1))[0],
        "threshold": float(screen["threshold"].iloc[0]),
        "outliers": tickers.get_indexer(outliers["ticker"]).tolist(),
        "mean_days": iso_days(means.index),
        "means": numbers(means.to_numpy().T, 3),
        "drawn": means.columns.tolist(),
        "described": records(described.rename_axis("number").reset_index()),
    }


def _nearest(distances: Array) -> list[Any]:
    """The nearest clusters' numbers, and the distances to them."""
    nearest = distances.argsort(kind="stable")[:MAX_LINES]
    return [nearest.tolist(), numbers(distances[nearest], 2)]
