"""What happened, as far as it was known on the day of the evaluation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from storage.tables import Ref
from tasks.grid import Array, Grid
from tasks.outcomes import forward_returns

# A bar with one price all day, after a move this large, was locked at a price limit: an order would not have filled.
LOCKED_MOVE = 0.04
# Rounding lets a price that came back to where it began count as unchanged.
RETURN_DECIMALS = 7


@dataclass(frozen=True)
class Truth:
    """Arrays are sessions by tickers."""

    dates: pd.DatetimeIndex
    tickers: pd.Index
    has_bar: Array
    settled_returns: Array
    log_open: Array
    held_returns: Array  # simple, from the next session's open to the open at which the holding could next be sold

    @classmethod
    def of(cls, panel: Ref, start: pd.Timestamp, known_by: pd.Timestamp) -> "Truth":
        columns = ["date", "ticker", "settled_return", "known_on", "log_open", "log_high", "log_low"]
        grid = Grid.of(panel.arrow(columns, [("date", ">=", start), ("date", "<=", known_by)]))
        is_known = grid.spread(grid.table["known_on"].to_numpy() <= known_by.to_datetime64(), False, bool)
        settled = np.where(is_known, grid.values("settled_return"), np.nan)
        is_locked = (grid.values("log_high") == grid.values("log_low")) & (np.abs(settled) > LOCKED_MOVE)
        log_open = grid.values("log_open")
        held = _held_returns(settled, log_open, ~np.isnan(settled) & ~is_locked)
        return cls(grid.dates, grid.tickers, grid.has_row(), settled, log_open, held)

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(repr([list(self.dates), list(self.tickers)]).encode())
        for cells in (self.settled_returns, self.log_open, self.held_returns):
            digest.update(cells.tobytes())
        return digest.hexdigest()

    def during(self, sessions: slice) -> "Truth":
        """Without the tickers that did not trade then, so that a later listing leaves the digest alone."""
        traded = self.has_bar[sessions].any(axis=0)
        arrays = (self.has_bar, self.settled_returns, self.log_open, self.held_returns)
        return Truth(self.dates[sessions], self.tickers[traded], *(cells[sessions, traded] for cells in arrays))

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


def _held_returns(settled: Array, log_open: Array, can_trade: Array) -> Array:
    """A holding caught in a halt takes the whole move to the reopening, or to its last close if there is none."""
    closes = np.nancumsum(settled, axis=0)
    # Without an open, the trade waits for that session's close.
    opens = np.where(can_trade, closes + np.nan_to_num(log_open), np.nan)
    exits = pd.DataFrame(np.vstack([opens, closes[-1:]])).bfill().to_numpy()
    held = np.full(settled.shape, np.nan)
    held[:-2] = np.nan_to_num(np.expm1(exits[2:-1] - opens[1:-1]))
    return held
