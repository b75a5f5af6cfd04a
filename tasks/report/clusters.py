"""The fit's standardised series, its outliers and its clusters."""

import pandas as pd
import pyarrow.compute as pc

from storage.tables import Refs
from tasks.arrays.grid import Grid
from tasks.report.packing import Json, iso_days, numbers, pack_series, spaced

POINTS = 130
MEAN_POINTS = 400


def describe_clusters(tables: Refs) -> Json | None:
    """The data of the clusters' charts, or None if no ticker has enough history to be standardised."""
    screen = tables["screen"].read().dropna(subset="deviation")
    if screen.empty:
        return None
    tickers, clusters = pd.Index(screen["ticker"]), tables["clusters"].read().set_index("ticker")
    days = pc.unique(tables["zscores"].arrow(["date"])["date"]).sort()
    days = days.take(spaced(len(days), POINTS))
    grid = Grid.of(tables["zscores"].arrow(filters=pc.field("date").isin(days)))
    outliers = screen.dropna(subset="crossed_on").sort_values("peak_z", ascending=False)
    means = tables["means"].read().pivot(index="date", columns="cluster", values="z")
    means = means.iloc[spaced(len(means), MEAN_POINTS)]
    distances = {ticker: numbers(values, 1) for ticker, values in clusters["distances"].items()}
    return {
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
        "sizes": clusters["cluster"].value_counts().reindex(means.columns, fill_value=0).tolist(),
    }
