"""From bars as read to the panel and its data-quality table."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.schemas.market import PANEL
from tasks.panel.bars import Bars
from tasks.panel.moves import measure_moves
from tasks.panel.quality import EXCLUDED, Findings
from tasks.panel.trading import keep_traded
from tasks.panel.verdicts import NOT_YET, settle_returns


def clean_bars(bars: Bars, calendar: pd.DatetimeIndex, exclude: list[str]) -> tuple[pa.Table, pa.Table]:
    findings = Findings()
    is_excluded = bars.tickers.isin(exclude)
    findings.add(EXCLUDED, ticker=bars.tickers[is_excluded])
    bars = bars.where(~is_excluded[bars.code])
    if not len(bars):
        raise DataError("There are no bars to forecast from: check prices, tickers and exclude.")
    bars = keep_traded(bars, calendar, findings)
    if not len(bars):
        raise DataError("No bar shows any trading: each has no positive close, no volume, or a date off the calendar.")
    return _assemble(bars, findings), findings.table()


def _assemble(bars: Bars, findings: Findings) -> pa.Table:
    moves = measure_moves(bars, findings)
    returns = settle_returns(bars, moves, findings)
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
