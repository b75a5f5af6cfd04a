"""What happened, as far as it was known on the day of the evaluation."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from storage.schemas.evaluation import MOVES, REALISED
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import exit_prices, forward_returns
from tasks.arrays.moves import LONG, NEITHER, SHORT, SessionMoves
from tasks.arrays.trailing import lag, trailing_sum

# Rounding lets a price that came back to where it began count as unchanged.
RETURN_DECIMALS = 7
LIQUIDITY_SESSIONS = 20
# Long enough to hold that many sessions, whatever the holidays.
LIQUIDITY_DAYS = pd.Timedelta(days=45)


def read_moves(panel: Ref, start: pd.Timestamp, known_by: pd.Timestamp) -> pa.Table:
    return as_known_on(panel.arrow(MOVES.names, [("date", ">=", start), ("date", "<=", known_by)]), known_by)


def read_realised(panel: Ref, start: pd.Timestamp, known_by: pd.Timestamp) -> pa.Table:
    grid = Grid.of(read_moves(panel, start - LIQUIDITY_DAYS, known_by))
    columns = [*grid.table.columns, _nullable(grid.gather(_usual_traded_value(grid.values("traded_value"))))]
    return pa.table(columns, schema=REALISED).filter(pc.field("date") >= start)


def _usual_traded_value(values: Array) -> Array:
    """The median of the last sessions, with zero for one that has no value. NaN if none has."""
    has_volume = trailing_sum(~np.isnan(values), LIQUIDITY_SESSIONS) > 0
    # As one series with gaps between the tickers, since pandas is slow to go through thousands of columns.
    padded = np.pad(np.nan_to_num(values), [(LIQUIDITY_SESSIONS, 0), (0, 0)], constant_values=np.nan)
    medians = pd.Series(padded.ravel("F")).rolling(LIQUIDITY_SESSIONS, min_periods=1).median().to_numpy()
    return np.where(has_volume, medians.reshape(padded.shape, order="F")[LIQUIDITY_SESSIONS:], np.nan)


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
    names = rows.column_names
    return pa.table(
        [pc.if_else(is_later, changes[name], rows[name]) if name in changes else rows[name] for name in names],
        schema=rows.schema,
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

    @classmethod
    def of(cls, moves: SessionMoves, side: int) -> Holding:
        overnight, in_session = moves.counted(side)
        closes = np.cumsum(overnight + in_session, axis=0)
        opens = closes - in_session
        # A position lasts from the next open to the free open after it, or else to the last close.
        exits = exit_prices(np.where(moves.is_free, opens, np.nan), closes)
        change = np.full(opens.shape, np.nan)
        change[:-2] = exits[2:] - opens[1:-1]
        is_trap = moves.is_locked & ((side or LONG) * moves.face_values < 0)
        return cls(np.expm1(change), _next(moves.is_free), _next(is_trap))


@dataclass(frozen=True)
class Outcomes:
    """Arrays are sessions by tickers."""

    dates: pd.DatetimeIndex
    tickers: pd.Index
    has_bar: Array
    settled_returns: Array
    log_open: Array
    median_traded_value: Array
    long: Holding
    short: Holding
    # With no doubtful move either way, for the benchmark.
    neutral: Holding

    @classmethod
    def of(cls, realised: pa.Table) -> Outcomes:
        grid = Grid.of(realised)
        moves, liquidity = SessionMoves.of(grid), grid.values("median_traded_value")
        holdings = (Holding.of(moves, side) for side in (LONG, SHORT, NEITHER))
        return cls(grid.dates, grid.tickers, grid.has_row(), moves.settled, moves.log_open, liquidity, *holdings)

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(repr([list(self.dates), list(self.tickers)]).encode())
        held = (cells for holding in (self.long, self.short, self.neutral) for cells in _arrays(holding))
        for cells in (self.settled_returns, self.log_open, self.median_traded_value, *held):
            digest.update(cells.tobytes())
        return digest.hexdigest()

    def during(self, sessions: slice) -> Outcomes:
        """These sessions' outcomes, for the tickers that traded then. So a later listing leaves the digest alone."""
        traded = self.has_bar[sessions].any(axis=0)
        has_bar, returns, log_open, liquidity = (
            cells[sessions, traded]
            for cells in (self.has_bar, self.settled_returns, self.log_open, self.median_traded_value)
        )
        holdings = (
            Holding(*(cells[sessions, traded] for cells in _arrays(holding)))
            for holding in (self.long, self.short, self.neutral)
        )
        return Outcomes(self.dates[sessions], self.tickers[traded], has_bar, returns, log_open, liquidity, *holdings)

    def from_close(self, horizon: int) -> Array:
        return forward_returns(self.settled_returns, horizon).round(RETURN_DECIMALS)

    def from_open(self, horizon: int) -> Array:
        """The log return from the next session's open to the target's close."""
        returns = forward_returns(self.settled_returns, horizon)
        returns[:-1] -= self.settled_returns[1:] + self.log_open[1:]
        return returns.round(RETURN_DECIMALS)

    def place(self, forecasts: pa.Table) -> Grid:
        """The forecasts whose session and ticker are here, on the same axes."""
        return Grid.on(forecasts, "as_of", self.dates, self.tickers)


def _arrays(holding: Holding) -> list[Array]:
    return [getattr(holding, field.name) for field in fields(holding)]


def _next(flags: Array) -> Array:
    ahead = np.zeros_like(flags)
    ahead[:-1] = flags[1:]
    return ahead
