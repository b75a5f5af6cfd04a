"""Which tickers belonged to the universe on which day, by what was known on that day."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.members import listing_on
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid

# `universe.top` ranks by the median traded value of this many sessions, which the lookback always holds.
TOP_SESSIONS = 60
TOP_LOOKBACK = pd.DateOffset(months=6)
# An earlier list with less than this share of the cutoff's members was of another universe.
MIN_OVERLAP = 0.5
TRADING_SESSIONS = 20


def read_members(
    panel: Ref,
    members: Ref,
    top: int,
    columns: list[str],
    first: pd.Timestamp,
    cutoff: pd.Timestamp,
    last: pd.Timestamp,
) -> tuple[pa.Table, pd.Index]:
    """The panel's rows of all who were members between `first` and `last`, with `is_member`; and the members on `last`.

    A day on which no member traded is no session. `columns` must have the traded value, which `top` ranks by.
    """
    listings = members.read(["date", "ticker"])
    listings = listings[listings["date"] <= max(last, listings["date"].min())]
    span = (pc.field("date") >= (first - TOP_LOOKBACK if top else first)) & (pc.field("date") <= last)
    was_listed = pc.field("ticker").isin(pa.array(listings["ticker"].dropna().unique(), pa.string()))
    grid = Grid.of(panel.arrow(columns, span & was_listed))

    is_in = is_member(members, grid.dates, grid.tickers, cutoff)
    latest = pd.Index(listing_on(listings, last)["ticker"].dropna())
    if top:
        is_in = _is_top(grid, is_in, top)
        latest = grid.tickers[is_in[-1:].any(axis=0)]
    has_traded = is_in & grid.has_row() & (grid.dates >= first)[:, None]
    is_kept = has_traded.any(axis=1)[grid.row_dates] & has_traded.any(axis=0)[grid.row_tickers]
    rows = grid.table.select(columns).append_column("is_member", pa.array(grid.gather(is_in)))
    return rows if is_kept.all() else rows.filter(is_kept), latest


def trading_members(panel: Ref, members: Ref, days: pd.DatetimeIndex, day: pd.Timestamp) -> set[str]:
    """The members on `day` that had a recent bar."""
    recent = [("date", ">=", days[days <= day][-TRADING_SESSIONS:][0]), ("date", "<=", day)]
    traded = pc.unique(panel.arrow(["ticker"], recent)["ticker"]).to_pylist()
    return set(listing_on(members.read(), day)["ticker"]).intersection(traded)


def is_member(members: Ref, dates: pd.DatetimeIndex, tickers: pd.Index, cutoff: pd.Timestamp | None = None) -> Array:
    """Whether each ticker was listed, sessions by tickers.

    The time before the first list takes the earliest list of the cutoff's universe. So a user who tried one ticker and
    then listed fifty doesn't train on that one for years.
    """
    listings = members.read(["date", "ticker"])
    lists = Grid.of(pa.Table.from_pandas(listings.dropna()), listings["date"].drop_duplicates().sort_values())
    is_in_list = lists.has_row()
    on_cutoff = is_in_list[max(lists.dates.searchsorted(cutoff or dates[-1], side="right") - 1, 0)]
    earliest = (is_in_list[:, on_cutoff].sum(axis=1) >= MIN_OVERLAP * on_cutoff.sum()).argmax()
    in_force = lists.dates.searchsorted(dates, side="right") - 1
    by_list = pd.DataFrame(is_in_list, columns=lists.tickers).reindex(columns=tickers, fill_value=False).to_numpy(bool)
    is_listed: Array = by_list[np.where(in_force < 0, earliest, in_force)]
    return is_listed


def _is_top(grid: Grid, is_listed: Array, count: int) -> Array:
    """Each day's `count` listed tickers that were the most traded before its month, or on the prices' first session."""
    values, has_row = np.nan_to_num(grid.values("traded_value")), grid.has_row()
    medians = np.full(grid.shape, np.nan)
    months = grid.dates.to_period("M")
    for month in months.unique():
        end = max(months.searchsorted(month), 1)
        known = slice(max(end - TOP_SESSIONS, 0), end)
        medians[months == month] = np.where(has_row[known].any(axis=0), np.median(values[known], axis=0), np.nan)
    ranks = pd.DataFrame(np.where(is_listed, medians, np.nan)).rank(axis=1, method="first", ascending=False)
    is_top: Array = ranks.to_numpy() <= count
    return is_top
