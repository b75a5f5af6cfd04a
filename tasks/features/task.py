"""The features stages: those that models are fitted on, and those that they forecast from."""

from collections import ChainMap
from dataclasses import replace
from itertools import starmap, takewhile
from operator import eq

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Content, Outputs
from storage.errors import DataError
from storage.notes import Note, note, note_rows
from storage.schemas.fit import FEATURE_GROUPS, HISTORY_BARS, QUOTES
from storage.schemas.forecasts import SKIPPED
from storage.tables import Ref, Refs, conform, release_memory
from tasks.arrays.digests import running_digests
from tasks.arrays.grid import Array, Grid, distinct_days
from tasks.arrays.trailing import MIN_TICKERS_TO_RANK
from tasks.background import in_background
from tasks.cluster.description import latest_clusters
from tasks.embed.coverage import coverage_note
from tasks.features.market import Market
from tasks.features.selection import MIN_CLUSTER_T_STATISTIC, MIN_T_STATISTIC, gain_t_statistics
from tasks.features.settings import MAX_SIMPLE_CONTEXT, FeatureSettings
from tasks.features.table import FitInputs, columns_of, feature_table
from tasks.features.text import fit_projection, unready_groups
from tasks.history.cutoff import warm_up_start, without_hindsight
from tasks.history.membership import read_members
from tasks.outliers.screen import MIN_BARS, has_crossed, outliers_of, zscores
from tasks.stage import stage

MIN_TRAINING_BARS = 20
CROSS_SECTIONAL = ("ranks", "size", "peers")
# The groups that must earn their place, each with the t-statistic that does it.
OPTIONAL = {"cluster": MIN_CLUSTER_T_STATISTIC, "text": MIN_T_STATISTIC, "market_text": MIN_T_STATISTIC}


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
    table = feature_table(market, fit, groups, panel.has_row() & (panel.dates >= dates[0])[:, None], is_usable)

    del panel, market
    release_memory()
    gains = _gains(table, groups) if settings.select else {}
    unused = [group for group, gain in gains.items() if not gain >= OPTIONAL[group]]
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


@stage("recent features", growing=("panel", "members", "ends"))
def build_recent_features(
    panel: Ref,
    members: Ref,
    sessions: Ref,
    text: Ref | None,
    fit: Refs,
    ends: list[pd.Timestamp],
    window: int,
    top: int,
    earlier: Refs | None = None,
) -> Outputs:
    """The features since the fit's cutoff, and why any member has no forecast on the last session.

    `ends` are the last sessions of the refit periods. Each gets tables of its own, which later prices leave as they
    are: its sessions with the labels known by then, and the earlier sessions of the tickers that joined in it.
    """
    screen, clusters, calendar = fit["screen"].read(), fit["clusters"].read(), _dates(sessions)
    cutoff, days, last = screen["cutoff"].iloc[0], _dates(panel), ends[-1]
    position = days.searchsorted(cutoff, side="right")
    first, start = days[max(position - 1 - max(window, MAX_SIMPLE_CONTEXT), 0)], warm_up_start(days[position])
    rows, wanted = read_members(panel, members, top, [*HISTORY_BARS, "known_on"], start, cutoff, last)
    grid = Grid.of(rows, sorted({*pc.unique(rows["date"]).to_pandas(), last}))
    periods = pd.DatetimeIndex(ends).searchsorted(grid.dates)
    bars_before = in_background(lambda: _bars_before(panel, grid))
    is_outlier = has_crossed(zscores(grid, screen), grid, screen)
    known_by = pa.array(ends, rows["date"].type).take(periods[grid.row_dates])
    has_label = pc.and_not(pc.less_equal(rows["known_on"], known_by), grid.gather(is_outlier))
    market = Market(replace(grid, table=without_hindsight(rows, has_label)), calendar)
    bars = bars_before.result() + grid.has_row().cumsum(axis=0)
    is_usable = market.has_member_return & (bars >= MIN_BARS) & (grid.dates > cutoff)[:, None]

    digests = _period_digests(market.panel.table.append_column("is_usable", pa.array(grid.gather(is_usable))), ends)
    unchanged = _count_unchanged(digests, earlier)

    has_joined = np.logical_or.accumulate(market.is_member)
    joined_in = np.where(has_joined[-1], periods[has_joined.argmax(axis=0)], len(ends))
    cell_periods = np.maximum(periods[:, None], joined_in)
    is_kept = grid.has_row() & (grid.dates >= first)[:, None] & (cell_periods >= unchanged)
    row_periods, groups = cell_periods[is_kept], fit["groups"].read().query("is_used")["group"].tolist()
    fitted = FitInputs(screen, clusters, text, fit["projection"].read())
    table = feature_table(market, fitted, groups, is_kept, is_usable)
    closes, labels = grid.values("close"), latest_clusters(clusters)["cluster"].reindex(grid.tickers).to_numpy(float)

    def tables_of(period: int, end: pd.Timestamp) -> dict[str, Content]:
        if earlier and period < unchanged:
            return {name: earlier[name] for name in (period_table("features", end), period_table("quotes", end))}
        days, tickers = np.nonzero(is_usable & (periods == period)[:, None])
        quotes = {"date": grid.dates[days], "ticker": grid.tickers[tickers], "cluster": labels[tickers]}
        quotes |= {"close": closes[days, tickers], "is_outlier": is_outlier[days, tickers]}
        # Filtered only as it is written, so that all periods' copies are never held at once.
        features = (table.filter(row_periods == number) for number in [period])
        return {
            period_table("features", end): features,
            period_table("quotes", end): conform(pd.DataFrame(quotes), QUOTES),
        }

    skipped = _skipped(grid, wanted.difference(grid.tickers[is_usable[-1]]), bars[-1])
    return {"skipped": conform(skipped, SKIPPED), "periods": digests, **ChainMap(*starmap(tables_of, enumerate(ends)))}


def _period_digests(rows: pa.Table, ends: list[pd.Timestamp]) -> pa.Table:
    """For each period, a digest of the rows that its tables are made from."""
    digests = running_digests(rows).to_pandas().set_index("date")["digest"]
    return pa.table({"end": ends, "digest": pa.array(digests.reindex(ends, method="ffill"), pa.string())})


def _count_unchanged(digests: pa.Table, earlier: Refs | None) -> int:
    """How many periods, from the first on, were made from the same rows before."""
    before = earlier["periods"].arrow().to_pylist() if earlier else []
    return len(list(takewhile(bool, map(eq, digests.to_pylist(), before, strict=False))))


def period_table(name: str, end: pd.Timestamp) -> str:
    """The name of one of the recent features' outputs."""
    return f"{name}_{end:%Y-%m-%d}"


def _dates(table: Ref) -> pd.DatetimeIndex:
    return distinct_days(table.arrow(["date"])["date"])


def _bars_before(panel: Ref, grid: Grid) -> Array:
    counts = panel.read(["ticker"], [("date", "<", grid.dates[0])])["ticker"].value_counts()
    bars: Array = counts.reindex(grid.tickers, fill_value=0).to_numpy()
    return bars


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
