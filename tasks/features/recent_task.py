"""The features that a fit forecasts from, for the sessions after its cutoff."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.schemas.fit import HISTORY, QUOTES
from storage.schemas.forecasts import SKIPPED
from storage.schemas.text import DAILY_TEXT
from storage.tables import Ref, conform
from tasks.features.series import Series
from tasks.features.table import Sources, feature_table
from tasks.grid import Array, Grid
from tasks.history.membership import is_member, members_on
from tasks.outliers.screen import MIN_BARS, has_crossed, zscores
from tasks.stage import stage

# Trailing statistics start this long before the cutoff, so that a night and a backtest compute the same ones.
LOOKBACK = pd.DateOffset(years=2)
# What baselines and the longest window read before the first session that is forecast.
MIN_CONTEXT_SESSIONS = 60


@stage("recent features")
def build_recent_features(
    panel: Ref,
    members: Ref,
    text: Ref | None,
    fit: dict[str, Ref],
    last: pd.Timestamp,
    window: int,
    is_top: bool,
) -> Outputs:
    """Features from the cutoff to `last`, and why any member has no forecast on that session."""
    screen, clusters = fit["screen"].read(), fit["clusters"].read()
    cutoff = screen["cutoff"].iloc[0]
    span = (pc.field("date") > cutoff - LOOKBACK) & (pc.field("date") <= last)
    grid = Grid.of(panel.arrow([*HISTORY.names, "close"], span))
    is_listed = is_member(members, grid.dates.where(grid.dates > cutoff, cutoff), grid.tickers)
    if is_top:
        is_listed &= grid.tickers.isin(screen["ticker"])

    series = Series(grid, is_listed)
    bars = _bars_before(panel, grid) + grid.has_row().cumsum(axis=0)
    is_usable = is_listed & ~np.isnan(series.returns) & (bars >= MIN_BARS) & (grid.dates > cutoff)[:, None]

    groups = fit["groups"].read().query("is_used")["group"].tolist()
    daily_text = text.arrow(filters=span) if text else DAILY_TEXT.empty_table()
    sources = Sources(series, screen, clusters, daily_text, fit["projection"].read())
    first_kept = grid.dates.searchsorted(cutoff) - max(window, MIN_CONTEXT_SESSIONS)
    is_kept = grid.has_row() & (np.arange(len(grid.dates)) >= first_kept)[:, None]

    wanted = members_on(members, last)
    wanted = wanted[wanted.isin(screen["ticker"])] if is_top else wanted
    return {
        "features": feature_table(sources, groups, is_kept, is_usable, np.full(grid.shape, np.nan)),
        "quotes": _quotes(grid, is_usable, screen, clusters),
        "skipped": conform(_skipped(grid, wanted.difference(grid.tickers[is_usable[-1]]), bars[-1]), SKIPPED),
    }


def _bars_before(panel: Ref, grid: Grid) -> Array:
    counts = panel.read(["ticker"], [("date", "<", grid.dates[0])])["ticker"].value_counts()
    bars: Array = counts.reindex(grid.tickers, fill_value=0).to_numpy()
    return bars


def _quotes(grid: Grid, is_usable: Array, screen: pd.DataFrame, clusters: pd.DataFrame) -> pa.Table:
    days, tickers = np.nonzero(is_usable)
    quotes = {
        "date": grid.dates[days],
        "ticker": grid.tickers[tickers],
        "close": grid.values("close")[is_usable],
        "cluster": clusters.set_index("ticker")["cluster"].reindex(grid.tickers).to_numpy(float)[tickers],
        "is_outlier": has_crossed(zscores(grid, screen), grid, screen)[is_usable],
    }
    return conform(pd.DataFrame(quotes), QUOTES)


def _skipped(grid: Grid, tickers: pd.Index, bars: Array) -> pd.DataFrame:
    has_row, is_suspect = grid.has_row(), grid.flags("is_suspect")[-1]

    def reason(column: int) -> str:
        if column < 0:
            return "no usable recent prices"
        if not has_row[-1, column]:
            return f"did not trade; last bar on {grid.dates[has_row[:, column]][-1]:%Y-%m-%d}"
        if is_suspect[column]:
            return "its last bar is suspect, and can't be judged until the next"
        return f"fewer than {MIN_BARS} bars" if bars[column] < MIN_BARS else "its last bar has no usable return"

    return pd.DataFrame({"ticker": tickers, "reason": [reason(column) for column in grid.tickers.get_indexer(tickers)]})
