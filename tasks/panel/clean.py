"""From bars as read to the panel."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.schemas.market import PANEL
from tasks.panel.bars import Bars
from tasks.panel.moves import Moves, measure_moves
from tasks.panel.quality import Findings
from tasks.panel.trading import keep_traded
from tasks.panel.verdicts import NOT_YET, Returns, settle_returns


def clean_bars(table: pa.Table, calendar: pd.DatetimeIndex, has_price_limit: bool, findings: Findings) -> pa.Table:
    if not len(table):
        raise DataError("There are no bars to forecast from: check prices, tickers and exclude.")
    bars = keep_traded(Bars.of(table), calendar, findings)
    if not len(bars):
        raise DataError("No bar shows any trading: each has no positive close, no volume, or a date off the calendar.")
    moves = measure_moves(bars, findings)
    return _assemble(bars, moves, settle_returns(bars, moves, has_price_limit, findings))


def _assemble(bars: Bars, moves: Moves, returns: Returns) -> pa.Table:
    close, quoted_close = bars.raw("close"), bars.positive("quoted_close")
    columns = {
        "close": np.where(np.isnan(quoted_close), close, quoted_close),
        "traded_value": np.where(returns.is_suspect, np.nan, close * moves.volume).astype("f4"),
        "log_return": returns.log_return,
        "log_open": moves.log_open,
        "log_high": moves.log_high,
        "log_low": moves.log_low,
        "volume_change": bars.log_change(moves.volume).astype("f4"),
        "is_suspect": returns.is_suspect,
        "settled_return": returns.settled_return,
    }
    # The narrowest type that holds a day lets numpy sort by radix.
    order = np.argsort(bars.day.astype(np.min_scalar_type(len(bars.dates))), kind="stable")
    dates, known_day = pa.array(bars.dates), returns.known_day[order]
    arrays = {name: pa.array(values[order], from_pandas=True) for name, values in columns.items()} | {
        "date": dates.take(bars.day[order]),
        "ticker": pa.array(bars.tickers.tolist(), pa.string()).take(bars.code[order]),
        "known_on": dates.take(pa.array(known_day, mask=known_day == NOT_YET)),
    }
    return pa.table(arrays, schema=PANEL)
