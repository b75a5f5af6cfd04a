"""From bars as read to the panel."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.schemas.market import PANEL
from tasks.arrays.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.dates import align_with_calendar
from tasks.panel.jumps import NOT_YET, Returns, settle_returns
from tasks.panel.moves import Moves, measure_moves
from tasks.panel.quality import Findings
from tasks.panel.trading import keep_traded


def clean_bars(bars: Bars, calendar: pd.DatetimeIndex, has_price_limit: bool, findings: Findings) -> pa.Table:
    if not len(bars):
        raise DataError("There are no bars to forecast from: check prices, tickers and exclude.")
    bars = align_with_calendar(bars, calendar, findings)
    bars = keep_traded(bars, calendar, findings)
    if not len(bars):
        raise DataError("No bar shows any trading: each has no positive close, no volume, or a date off the calendar.")
    moves = measure_moves(bars, calendar, findings)
    return _assemble(bars, moves, settle_returns(bars, moves, has_price_limit, findings))


def _assemble(bars: Bars, moves: Moves, returns: Returns) -> pa.Table:
    # The narrowest type that holds a day lets numpy sort by radix.
    order = np.argsort(bars.day.astype(np.min_scalar_type(len(bars.dates))), kind="stable")
    dates, known_day = pa.array(bars.dates), returns.known_day[order]
    arrays = {name: pa.array(values[order], from_pandas=True) for name, values in _columns(bars, moves, returns)} | {
        "date": dates.take(bars.day[order]),
        "ticker": pa.array(bars.tickers.tolist(), pa.string()).take(bars.code[order]),
        "known_on": dates.take(pa.array(known_day, mask=known_day == NOT_YET)),
    }
    return pa.table(arrays, schema=PANEL)


def _columns(bars: Bars, moves: Moves, returns: Returns) -> Iterator[tuple[str, Array]]:
    close, quoted_close = bars.raw("close"), bars.positive("quoted_close")
    yield "close", np.where(np.isnan(quoted_close), close, quoted_close)
    yield "traded_value", np.where(returns.is_suspect, np.nan, close * moves.volume).astype("f4")
    yield "volume_change", bars.log_change(moves.volume).astype("f4")
    yield from ((name, getattr(moves, name)) for name in ("log_open", "log_high", "log_low"))
    for name in ("log_return", "is_suspect", "settled_return", "doubtful_return"):
        yield name, getattr(returns, name)
