"""The features stages: those that models are fitted on, and those that they forecast from."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.notes import Note, note, note_rows
from storage.schemas.fit import FEATURE_GROUPS, HINDSIGHT, HISTORY_BARS, QUOTES
from storage.schemas.forecasts import SKIPPED
from storage.tables import Ref, Refs, conform
from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import MIN_TICKERS_TO_RANK
from tasks.cluster.description import latest_clusters
from tasks.embed.coverage import coverage_note
from tasks.features.market import Market
from tasks.features.selection import MIN_T_STATISTIC, gain_t_statistics
from tasks.features.settings import FeatureSettings
from tasks.features.table import FitInputs, columns_of, feature_table
from tasks.features.text import fit_projection, unready_groups
from tasks.history.cutoff import warm_up_start
from tasks.history.membership import read_members
from tasks.outliers.screen import MIN_BARS, has_crossed, outliers_of, zscores
from tasks.stage import stage

MIN_TRAINING_BARS = 20
CROSS_SECTIONAL = ("ranks", "size", "peers")
OPTIONAL = ("cluster", "text", "market_text")
# What baselines and the longest window read before the first session that is forecast.
MIN_CONTEXT_SESSIONS = 60


@stage("features", libraries=("scikit-learn", "scipy"))
def build_features(past: Refs, screen: Ref, clusters: Ref, settings: FeatureSettings) -> Outputs:
    """The features of the history stage's tables, the text projection, and which feature groups earn their place."""
    panel, outliers = Grid.of(pa.concat_tables([past["warm_up"].arrow(), past["history"].arrow()])), screen.read()
    market = Market(panel, _dates(past["calendar"]))
    dates = panel.dates[panel.row_dates[past["warm_up"].rows] :]
    groups, notes = _available_groups(settings, market, clusters, unready_groups(past["text"], dates))

    is_trained = panel.tickers.isin(outliers["ticker"]) & ~panel.tickers.isin(outliers_of(outliers))
    if not is_trained.any():
        is_trained = ~is_trained
        notes.append(note("all outliers"))
    is_usable = market.has_member_return & (panel.has_row().cumsum(axis=0) > MIN_TRAINING_BARS) & is_trained
    if past["text"].rows:
        cells = past["history"].read(["date", "ticker"], pc.field("is_member"))
        notes.append(coverage_note("text coverage of fit", past["text"], cells))
    projection = fit_projection(past["text"], market, dates, is_usable, groups, settings.text_dimensions)
    fit = FitInputs(outliers, clusters.read(), past["text"], projection.to_pandas())
    table = feature_table(market, fit, groups, dates[0], is_usable)

    gains = _gains(table, groups) if settings.select else {}
    unused = [group for group, gain in gains.items() if not gain >= MIN_T_STATISTIC]
    if settings.inputs and len(unused) == len(groups):
        raise DataError("None of features.inputs is usable on this data: add a group such as return.")
    notes += [note("group switched off", group=group, t=gains[group]) for group in unused]
    chosen = [{"group": group, "is_used": group not in unused, "t_statistic": gains.get(group)} for group in groups]
    return {
        "features": table.drop_columns(columns_of(table, *unused)),
        "groups": pa.Table.from_pylist(chosen, FEATURE_GROUPS),
        "projection": projection,
        "notes": note_rows(notes),
    }


def _available_groups(
    settings: FeatureSettings, market: Market, clusters: Ref, unready: dict[str, list[Note]]
) -> tuple[list[str], list[Note]]:
    absent: list[str] = [] if clusters.rows else ["cluster"]
    if market.panel.table["close"].null_count:
        absent.append("size")
    notes = []
    if not market.has_market.any():
        absent += CROSS_SECTIONAL
        notes.append(note("no ranks", tickers=MIN_TICKERS_TO_RANK))
    absent += unready
    notes += [said for group in settings.inputs for said in unready.get(group, [])]
    return [group for group in dict.fromkeys(settings.inputs) if group not in absent], notes


def _gains(table: pa.Table, groups: list[str]) -> dict[str, float]:
    base = columns_of(table, *(group for group in groups if group not in OPTIONAL))
    return gain_t_statistics(table, base, {group: columns_of(table, group) for group in groups if group in OPTIONAL})


@stage("recent features")
def build_recent_features(
    panel: Ref, members: Ref, sessions: Ref, text: Ref | None, fit: Refs, last: pd.Timestamp, window: int, top: int
) -> Outputs:
    """Features from the cutoff to `last`, and why any member has no forecast on that session."""
    screen, clusters, calendar = fit["screen"].read(), fit["clusters"].read(), _dates(sessions)
    cutoff = screen["cutoff"].iloc[0]
    days = _dates(panel)
    first = days[max(days.searchsorted(cutoff) - max(window, MIN_CONTEXT_SESSIONS), 0)]
    start = warm_up_start(first)
    rows, wanted = read_members(panel, members, top, HISTORY_BARS, start, cutoff, last)
    for name in HINDSIGHT:
        rows = rows.set_column(rows.column_names.index(name), name, pa.nulls(len(rows), pa.float32()))
    grid = Grid.of(rows, sorted({*pc.unique(rows["date"]).to_pandas(), last}))
    market = Market(grid, calendar)
    bars = _bars_before(panel, grid) + grid.has_row().cumsum(axis=0)
    is_usable = market.has_member_return & (bars >= MIN_BARS) & (grid.dates > cutoff)[:, None]

    groups = fit["groups"].read().query("is_used")["group"].tolist()
    inputs = FitInputs(screen, clusters, text, fit["projection"].read())
    return {
        "features": feature_table(market, inputs, groups, first, is_usable),
        "quotes": _quotes(grid, is_usable, screen, clusters),
        "skipped": conform(_skipped(grid, wanted.difference(grid.tickers[is_usable[-1]]), bars[-1]), SKIPPED),
    }


def _dates(table: Ref) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pc.unique(table.arrow(["date"])["date"]).to_pandas())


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
        "cluster": latest_clusters(clusters)["cluster"].reindex(grid.tickers).to_numpy(float)[tickers],
        "is_outlier": has_crossed(zscores(grid, screen), grid, screen)[is_usable],
    }
    return conform(pd.DataFrame(quotes), QUOTES)


def _skipped(grid: Grid, tickers: pd.Index, bars: Array) -> pd.DataFrame:
    has_row, is_suspect = grid.has_row(), grid.flags("is_suspect")[-1]

    def reason(column: int) -> str:
        if column < 0:
            return "no usable recent prices"
        if not has_row[-1, column]:
            return "did not trade"
        if is_suspect[column]:
            return "its last bar is suspect, and can't be judged until the next"
        return f"fewer than {MIN_BARS} bars" if bars[column] < MIN_BARS else "its last bar has no usable return"

    columns = grid.tickers.get_indexer(tickers)
    last_bars = [grid.dates[has_row[:, at]][-1] if at >= 0 and not has_row[-1, at] else None for at in columns]
    return pd.DataFrame({"ticker": tickers, "reason": list(map(reason, columns)), "last_bar_on": last_bars})
