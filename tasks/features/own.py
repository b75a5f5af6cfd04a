"""The stages that make a user's function a feature, once they have shown that it can't see ahead."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from storage.cache import Outputs
from storage.notes import Note, note_rows, warning
from storage.tables import Ref, Refs
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import forward_returns
from tasks.arrays.trailing import day_mean, day_ranks
from tasks.features.own_data import KEY, Columns, Data, Sources
from tasks.features.table import LIMIT
from tasks.history.membership import is_member
from tasks.plugins.registry import Plugin
from tasks.stage import stage

# The data is cut this many times, evenly, and again before the sessions on which most gaps in a column end.
EVEN_CUTS, GAP_CUTS = 5, 2
# Sums over fewer tickers round differently.
TOLERANCE = 1e-6
# The best known signals have a rank correlation of under 0.2 with the returns of these horizons.
MAX_PLAUSIBLE_IC, CHECKED_HORIZONS = 0.3, (1, 5)
# In standard errors, since a short history can reach any correlation by luck.
MIN_IMPLAUSIBLE_T = 5
CHECKED_SESSIONS = 300


@stage("own feature")
def build_own_feature(name: str, plugin: Plugin | None, sources: Sources, last: pd.Timestamp) -> Outputs:
    """A user's function, or with none the user's column, as features of about unit size for each bar up to `last`."""
    columns = Columns(sources, last)
    if plugin:
        values = _compute(plugin, columns, len(columns.dates))
        _check_causal(plugin, columns, values)
    else:
        values = columns.get(name).to_numpy(float)
    grid = columns.grid
    values = np.where(grid.has_row() & np.isfinite(values), values, np.nan)
    of_members = np.where(is_member(sources.members, grid.dates, grid.tickers), values, np.nan)
    features = {
        "value": _standardised(values, of_members),
        "rank": day_ranks(of_members),
        "is_missing": np.isnan(values),
    }
    table = {
        f"summary.{name}.{part}": np.nan_to_num(grid.gather(cells)).astype(np.float16)
        for part, cells in features.items()
    }
    notes = _remarks(name, values, columns)
    return {
        "feature": pa.table({key: grid.table[key] for key in KEY} | table),
        "sample": columns.sample(),
        "notes": note_rows(notes),
    }


@stage("own rows")
def select_own_rows(features: Refs, own: list[Ref]) -> Outputs:
    """The user's features on the rows of each features table. Later bars leave these, and so the fit, as they were."""
    grid = Grid.of(own[0].arrow(KEY))
    positions = grid.spread(np.arange(len(grid.table)), -1, np.int64)
    tables = (ref.arrow().drop_columns(KEY) for ref in own)
    # A last value of zero, since a fit may be made on bars that a provider has since withdrawn.
    columns = {
        name: np.append(table[name].to_numpy(), np.float16(0)) for table in tables for name in table.column_names
    }

    def select(wanted: pd.DataFrame) -> pa.Table:
        days, tickers = grid.dates.get_indexer(wanted["date"]), grid.tickers.get_indexer(wanted["ticker"])
        rows = np.where((days >= 0) & (tickers >= 0), positions[days, tickers], -1)
        return pa.table({name: values[rows] for name, values in columns.items()})

    return {name: select(table.read(KEY)) for name, table in features.items()}


@stage("add own features")
def add_own_features(features: Refs, rows: Refs) -> Outputs:
    """Features tables with the user's own beside the built-in ones."""

    def tables(name: str) -> Iterator[pa.Table]:
        own, start = rows[name].arrow(), 0
        with pq.ParquetFile(features[name].path) as file:
            for built_in in map(file.read_row_group, range(file.num_row_groups)):
                part, start = own.slice(start, len(built_in)), start + len(built_in)
                yield pa.table([*built_in.columns, *part.columns], [*built_in.column_names, *part.column_names])

    return {name: tables(name) for name in features}


def _compute(plugin: Plugin, columns: Columns, sessions: int) -> Array:
    """Sessions by all tickers, from the data of the first `sessions` alone."""
    dates, tickers = columns.dates[:sessions], columns.tickers
    with plugin.blamed():
        result = plugin.definition(Data(columns, sessions))
        if isinstance(result, pd.Series) and isinstance(result.index, pd.DatetimeIndex):
            return np.repeat(result.reindex(dates).to_numpy(float, na_value=np.nan)[:, None], len(tickers), axis=1)
        if not (isinstance(result, pd.DataFrame) and isinstance(result.index, pd.DatetimeIndex)):
            raise plugin.error(f"must return a DataFrame of sessions by tickers, not this {type(result).__name__}.")
        if len(result.columns) and not result.columns.isin(tickers).any():
            raise plugin.error(f"must return a column for each ticker, and has {result.columns[0]!r}.")
        cells: Array = result.reindex(index=dates, columns=tickers).to_numpy(float, na_value=np.nan)
        return cells


def _check_causal(plugin: Plugin, columns: Columns, values: Array) -> None:
    """Refuses a feature whose values change when later sessions, and the tickers listed in them, are removed."""
    has_bar = columns.grid.has_row()
    for sessions in _cuts(columns):
        is_changed = _differ(_compute(plugin, columns, sessions), values[:sessions]) & has_bar[:sessions]
        if not is_changed.any():
            continue
        if (_differ(_compute(plugin, columns, len(values)), values) & has_bar).any():
            raise plugin.error("gives other values each time that it is called: seed its random numbers.")
        day, ticker = np.argwhere(is_changed)[-1]
        raise plugin.error(
            f"can see ahead: with the data cut after {columns.dates[sessions - 1]:%Y-%m-%d}, its value for "
            f"{columns.tickers[ticker]} on {columns.dates[day]:%Y-%m-%d} changes. "
            "Use no later row, and no count of the columns, which grows with later listings."
        )


def _cuts(columns: Columns) -> list[int]:
    """Numbers of sessions. Filling a gap from below shows only where the cut falls in the gap."""
    count, has_bar = len(columns.dates), columns.grid.has_row()
    # The odd days keep the cuts from all falling at the end of a week or a month.
    cuts = {count * part // EVEN_CUTS - part - 1 for part in range(1, EVEN_CUTS)} | {count - 1}
    for frame in columns.read.values():
        is_missing = frame.isna().to_numpy()
        gaps_ending = (is_missing[:-1] & ~is_missing[1:] & has_bar[:-1]).sum(axis=1)
        cuts |= {int(day) + 1 for day in np.argsort(gaps_ending)[-GAP_CUTS:] if gaps_ending[day]}
    return sorted(cut for cut in cuts if cut > 0)


def _differ(one: Array, other: Array) -> Array:
    sizes = np.abs(other[np.isfinite(other)])
    usual = np.median(sizes) if len(sizes) else 0
    return ~np.isclose(one, other, rtol=TOLERANCE, atol=TOLERANCE * usual, equal_nan=True)


def _standardised(values: Array, of_members: Array) -> Array:
    """Standardises by the centre and the spread of all sessions so far, with the tails drawn in."""
    frame = pd.DataFrame(of_members)
    centre = frame.median(axis=1).expanding().mean()
    distances = frame.sub(centre, axis=0).abs()
    # A flag that is mostly off has no median distance.
    typical = distances.median(axis=1).where(lambda median: median > 0, distances.mean(axis=1))
    spread = typical.expanding().mean().where(lambda mean: mean > 0)
    standardised: Array = np.arcsinh((values - centre.to_numpy()[:, None]) / spread.to_numpy()[:, None])
    return standardised.clip(-LIMIT, LIMIT)


def _remarks(name: str, values: Array, columns: Columns) -> list[Note]:
    if np.isnan(values).all():
        return [warning("empty feature", name=name)]
    # Whatever it read: a function can pass on cut data, and still take the future from a variable or a file.
    return suspect_look_ahead(name, values, columns.grid.values("log_return"))


def suspect_look_ahead(name: str, values: Array, returns: Array) -> list[Note]:
    """A warning, if the values foretell the returns better than anything known in advance does."""
    for horizon in CHECKED_HORIZONS:
        ahead = forward_returns(returns, horizon)
        is_paired = ~np.isnan(values + ahead)
        days = np.flatnonzero(is_paired.any(axis=1))
        days = days[:: max(len(days) // CHECKED_SESSIONS, horizon)]
        pair = [np.where(is_paired[days], cells[days], np.nan) for cells in (values, ahead)]
        # Among a day's tickers, and over the days, where a figure of the whole market would show.
        for one, other in (map(day_ranks, pair), (day_ranks(day_mean(cells).T) for cells in pair)):
            count = np.isfinite(one).sum()
            ic = np.nansum(one * other) / max(count, 1)
            if abs(ic) > max(MAX_PLAUSIBLE_IC, MIN_IMPLAUSIBLE_T / np.sqrt(max(count, 1))):
                return [warning("suspected look-ahead", name=name, ic=ic, horizon=horizon)]
    return []
