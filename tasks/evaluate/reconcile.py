"""Holds outcomes that were stored when they were scored against today's prices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import CORRECTED_OUTCOMES, REALISED
from storage.tables import conform
from tasks.arrays.grid import Array, Grid

# In logs. Smaller differences come from a source's rounding of its adjusted closes.
TOLERANCE = 5e-4
# Evidence carries over to data that has this share of its bars, tickers and stories in common with it.
MIN_AGREEMENT = 0.8
# A ticker that has traded within this many sessions still counts as trading.
RECENT_SESSIONS = 20
ABSENT = -1


def overlap(one: set[object], other: set[object]) -> float:
    """The share of the larger set that both have. Two empty sets agree."""
    return len(one & other) / max(len(one), len(other)) if one or other else 1


@dataclass(frozen=True)
class Reconciled:
    realised: pa.Table
    changed_days: pd.DatetimeIndex
    corrected: pa.Table
    # Tickers with stored bars that today's prices lack, and those whose prices are now another series altogether.
    lost: list[str]
    replaced: list[str]
    # The sessions of the months whose tickers and prices were, by and large, today's.
    same_data_days: pd.DatetimeIndex


def reconcile(stored: pa.Table, fresh: pa.Table) -> Reconciled:
    """The stored rows, with the `fresh` ones that extend, settle or correct them. Both are REALISED. No row is lost."""
    grid = Grid.of(pa.concat_tables([stored, fresh]))
    old, new = _Version.of(grid, 0, len(stored)), _Version.of(grid, len(stored), len(grid.table))
    is_lost = old.has_row & ~new.has_row
    # A return that follows missing bars spans them, and they are counted already.
    returns = new.settled - _since_last(np.where(is_lost, old.face_values, 0), new.has_row)

    is_comparable = old.is_final & ~np.isnan(returns)
    differs = is_comparable & ~(np.abs(returns - old.settled) <= TOLERANCE)
    compared = is_comparable.sum(axis=0)
    is_replaced = (compared >= RECENT_SESSIONS) & (2 * differs.sum(axis=0) > compared)
    is_older_copy = new.sessions < old.sessions
    is_corrected = differs | (is_comparable & (np.abs(new.log_open - old.log_open) > TOLERANCE))
    is_corrected &= ~is_replaced & (not is_older_copy)

    # A ticker that has only now joined the prices has no place in the sessions that were stored without it.
    is_latecomer = ~old.has_row.any(axis=0) & (np.arange(len(grid.dates)) < old.sessions)[:, None]
    is_taken = (
        is_corrected | (new.has_row & ~old.has_row & ~is_latecomer) | (old.has_row & ~old.is_final & new.is_final)
    )
    is_kept = is_taken | old.has_row
    rows = grid.table.take(np.where(is_taken, new.rows, old.rows)[is_kept])
    settled = pa.array(np.where(is_taken, returns, old.settled)[is_kept], pa.float32(), from_pandas=True)

    days, tickers = np.nonzero(is_corrected)
    corrected = {
        "date": grid.dates[days],
        "ticker": grid.tickers[tickers],
        "found_on": grid.dates.max(),
        "old_return": old.face_values[is_corrected],
        "new_return": returns[is_corrected],
        "old_open_to_close": -old.log_open[is_corrected],
        "new_open_to_close": -new.log_open[is_corrected],
    }
    trading: Any = new.has_row[: new.sessions][-RECENT_SESSIONS:].any(axis=0)
    return Reconciled(
        rows.set_column(REALISED.get_field_index("settled_return"), "settled_return", settled),
        grid.dates[is_taken.any(axis=1)],
        conform(pd.DataFrame(corrected), CORRECTED_OUTCOMES),
        grid.tickers[is_lost.any(axis=0)].tolist(),
        grid.tickers[is_replaced].tolist(),
        _months_like_today(grid.dates, is_kept, trading, is_replaced),
    )


def price_agreement(stored: pa.Table, fresh: pa.Table) -> float:
    """The share of the stored returns that the `fresh` rows repeat, on the days that both have."""
    grid = Grid.of(pa.concat_tables([stored, fresh]))
    old, new = _Version.of(grid, 0, len(stored)), _Version.of(grid, len(stored), len(grid.table))
    is_compared = ~np.isnan(old.settled) & ~np.isnan(new.settled).all(axis=1, keepdims=True)
    return float((np.abs(old.settled - new.settled) <= TOLERANCE).sum() / max(int(is_compared.sum()), 1))


@dataclass(frozen=True)
class _Version:
    """A range of a grid's rows, as sessions by tickers."""

    rows: Array
    has_row: Array
    # Up to its last.
    sessions: int
    settled: Array
    face_values: Array
    log_open: Array
    is_final: Array

    @classmethod
    def of(cls, grid: Grid, start: int, stop: int) -> _Version:
        part = slice(start, stop)
        own = Grid(grid.table[part], grid.dates, grid.tickers, grid.row_dates[part], grid.row_tickers[part])
        settled = own.values("settled_return")
        return cls(
            own.spread(np.arange(start, stop), ABSENT, np.int64),
            own.has_row(),
            int(own.row_dates.max(initial=-1)) + 1,
            settled,
            np.where(np.isnan(settled), own.values("doubtful_return"), settled),
            own.values("log_open"),
            own.spread(own.table["known_on"].is_valid().to_numpy(), False, bool),
        )


def _since_last(moves: Array, is_mark: Array) -> Array:
    """For each cell, the sum of its ticker's moves since the last mark before it."""
    totals = pd.DataFrame(np.nancumsum(moves, axis=0))
    sums: Array = (totals - totals.where(is_mark).ffill().shift().fillna(0)).to_numpy()
    return sums


def _months_like_today(
    dates: pd.DatetimeIndex, has_row: Array, is_trading: Array, is_replaced: Array
) -> pd.DatetimeIndex:
    had_bar = pd.DataFrame(has_row).groupby(dates.to_period("M")).transform("max").to_numpy(bool)
    shared = (had_bar & is_trading & ~is_replaced).sum(axis=1)
    return dates[shared >= MIN_AGREEMENT * np.maximum(had_bar.sum(axis=1), is_trading.sum())]
