"""What happened, as far as it was known on the day of the evaluation."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from storage.schemas.evaluation import REALISED
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import LOCKED_MOVE, forward_returns
from tasks.arrays.trailing import lag

# Rounding lets a price that came back to where it began count as unchanged.
RETURN_DECIMALS = 7
LONG, SHORT, NEITHER = 1, -1, 0


def read_realised(panel: Ref, start: pd.Timestamp, known_by: pd.Timestamp) -> pa.Table:
    return as_known_on(panel.arrow(REALISED.names, [("date", ">=", start), ("date", "<=", known_by)]), known_by)


def as_known_on(realised: pa.Table, day: pd.Timestamp) -> pa.Table:
    """The rows up to `day`. A move that was settled only later is in doubt, at its face value."""
    rows = realised.filter(pc.field("date") <= day)
    is_later = pc.fill_null(pc.greater(rows["known_on"], day), rows["settled_return"].is_valid())
    if not pc.any(is_later).as_py():
        return rows
    # A bad print has no return of its own in the panel.
    grid = Grid.of(rows)
    closes = np.log(grid.values("close"))
    close_moves = grid.gather(closes - lag(pd.DataFrame(closes).ffill().to_numpy()))
    face_values = pc.coalesce(rows["doubtful_return"], rows["settled_return"], _nullable(close_moves))
    changes = {"doubtful_return": face_values, "settled_return": None, "known_on": None}
    return pa.table(
        [pc.if_else(is_later, changes[name], rows[name]) if name in changes else rows[name] for name in REALISED.names],
        schema=REALISED,
    )


def _nullable(values: Array) -> pa.Array:
    return pa.array(values, pa.float32(), from_pandas=True)


@dataclass(frozen=True)
class Holding:
    """What a position taken at the open after each session comes to. Arrays are sessions by tickers."""

    # The simple return of the price, up to the next open at which it trades freely.
    returns: Array
    is_free: Array
    # The price is locked at the limit that is against the position: it can be entered, and not left.
    is_trap: Array
    doubtful_moves: Array


@dataclass(frozen=True)
class Outcomes:
    """Arrays are sessions by tickers."""

    dates: pd.DatetimeIndex
    tickers: pd.Index
    has_bar: Array
    settled_returns: Array
    log_open: Array
    long: Holding
    short: Holding
    # With no doubtful move either way, for the benchmark.
    neutral: Holding

    @classmethod
    def of(cls, realised: pa.Table) -> "Outcomes":
        grid = Grid.of(realised)
        moves = _Moves(grid, *map(grid.values, ("settled_return", "doubtful_return", "log_open")))
        holdings = map(moves.holding, (LONG, SHORT, NEITHER))
        return cls(grid.dates, grid.tickers, grid.has_row(), moves.settled, moves.log_open, *holdings)

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(repr([list(self.dates), list(self.tickers)]).encode())
        held = (cells for holding in (self.long, self.short, self.neutral) for cells in _arrays(holding))
        for cells in (self.settled_returns, self.log_open, *held):
            digest.update(cells.tobytes())
        return digest.hexdigest()

    def during(self, sessions: slice) -> "Outcomes":
        """Without the tickers that did not trade then, so that a later listing leaves the digest alone."""
        traded = self.has_bar[sessions].any(axis=0)
        has_bar, returns, log_open = (
            cells[sessions, traded] for cells in (self.has_bar, self.settled_returns, self.log_open)
        )
        holdings = (
            Holding(*(cells[sessions, traded] for cells in _arrays(holding)))
            for holding in (self.long, self.short, self.neutral)
        )
        return Outcomes(self.dates[sessions], self.tickers[traded], has_bar, returns, log_open, *holdings)

    def from_close(self, horizon: int) -> Array:
        return forward_returns(self.settled_returns, horizon).round(RETURN_DECIMALS)

    def from_open(self, horizon: int) -> Array:
        """The log return from the next session's open to the target's close."""
        returns = forward_returns(self.settled_returns, horizon)
        returns[:-1] -= self.settled_returns[1:] + self.log_open[1:]
        return returns.round(RETURN_DECIMALS)

    def place(self, forecasts: pa.Table) -> Grid:
        """The forecasts whose session and ticker are here, on the same axes."""
        days = pc.index_in(forecasts["as_of"], pa.array(self.dates, forecasts["as_of"].type))
        tickers = pc.index_in(forecasts["ticker"], pa.array(self.tickers.to_list(), pa.string()))
        if days.null_count or tickers.null_count:
            return self.place(forecasts.filter(pc.and_(days.is_valid(), tickers.is_valid())))
        return Grid(forecasts, self.dates, self.tickers, days.to_numpy(), tickers.to_numpy())


def _arrays(holding: Holding) -> list[Array]:
    return [getattr(holding, field.name) for field in fields(holding)]


@dataclass(frozen=True)
class _Moves:
    grid: Grid
    settled: Array
    doubtful: Array
    log_open: Array

    @cached_property
    def face_values(self) -> Array:
        return np.where(np.isnan(self.settled), self.doubtful, self.settled)

    @cached_property
    def is_locked(self) -> Array:
        has_one_price = self.grid.values("log_high") == self.grid.values("log_low")
        locked: Array = has_one_price & (np.abs(self.face_values) > LOCKED_MOVE)
        return locked

    @cached_property
    def is_free(self) -> Array:
        free: Array = ~np.isnan(self.face_values) & ~self.is_locked
        return free

    def holding(self, side: int) -> Holding:
        """A doubtful move counts only where it goes against `side`: overnight and in the session, each on its own."""

        def adverse(moves: Array) -> Array:
            return np.where(side * moves < 0, moves, 0)

        # Without an open, the trade waits for that session's close.
        in_session = -np.nan_to_num(self.log_open)
        doubtful_in_session = np.where(np.isnan(self.settled) & ~np.isnan(self.doubtful), in_session, 0)
        overnight = adverse(self.doubtful - doubtful_in_session)
        closes = np.cumsum(np.nan_to_num(self.settled) + overnight + adverse(doubtful_in_session), axis=0)
        opens = closes - (in_session - doubtful_in_session + adverse(doubtful_in_session))
        is_trap = self.is_locked & ((side or LONG) * self.face_values < 0)

        is_doubtful = ~np.isnan(self.doubtful)
        counts, is_at_open = is_doubtful.cumsum(axis=0), (overnight != 0) | (adverse(doubtful_in_session) == 0)
        doubtful_moves = self._until_exit(counts - (is_doubtful & ~is_at_open), counts)
        returns = np.expm1(self._until_exit(opens, closes))
        return Holding(returns, _next(self.is_free), _next(is_trap), np.nan_to_num(doubtful_moves).astype(np.int16))

    def _until_exit(self, opens: Array, closes: Array) -> Array:
        """The change of a level from each next open to the free open after it, or else to the last close."""
        exits = pd.DataFrame(np.vstack([np.where(self.is_free, opens, np.nan), closes[-1:]])).bfill().to_numpy()
        change = np.full(opens.shape, np.nan)
        change[:-2] = exits[2:-1] - opens[1:-1]
        return change


def _next(flags: Array) -> Array:
    ahead = np.zeros_like(flags)
    ahead[:-1] = flags[1:]
    return ahead
