"""Which bars record trading, and which days were sessions. Each is decided from that day and earlier ones."""

from collections import deque

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.dates import match_sessions
from tasks.panel.quality import DUPLICATE, EXTRA_SESSION, NO_PRICE, NO_SESSION, NO_TRADES, STRAY_BAR, Findings

# With no volume to go by, a close may repeat this often before it is taken for filler.
MAX_REPEATS = 4
# A session needs this share of the tickers that traded on the busiest of the last few days.
RECENT_DAYS = 5
MIN_SHARE_TRADING = 0.2
# Among this few tickers, all but one may be halted at once; among this many, not all repeat by chance.
FEW_TICKERS = 3


def keep_traded(bars: Bars, calendar: pd.DatetimeIndex, findings: Findings) -> Bars:
    """One bar for each ticker and session on which it traded."""
    is_superseded = np.append(~bars.is_first[1:] & (bars.day[1:] == bars.day[:-1]), False)
    findings.add_bars(DUPLICATE, bars, is_superseded)
    bars = bars.where(~is_superseded)

    has_no_price = np.isnan(bars.positive("close"))
    findings.add_bars(NO_PRICE, bars, has_no_price)
    bars = bars.where(~has_no_price)

    is_traded, is_copy = bars.in_blocks(lambda some: (_shows_trading(some), some.is_copy()))
    traded, fresh = (
        np.bincount(bars.day[rows], minlength=len(bars.dates)) for rows in (is_traded, is_traded & ~is_copy)
    )
    is_scheduled = match_sessions(bars.dates, calendar)
    is_session = _find_sessions(traded, fresh, is_scheduled, bars.dates.day_of_week < 5)
    findings.add_days(EXTRA_SESSION, bars.dates, is_session & ~is_scheduled)
    days = bars.dates.union(calendar[(calendar >= bars.dates[0]) & (calendar <= bars.dates[-1])])
    findings.add_days(NO_SESSION, days, ~days.isin(bars.dates[is_session]))

    is_on_session = is_session[bars.day]
    findings.add_bars(STRAY_BAR, bars, is_traded & ~is_on_session & (fresh > 0)[bars.day])
    bars, is_traded = bars.where(is_on_session), is_traded[is_on_session]
    findings.add_bars(NO_TRADES, bars, ~is_traded)
    return bars.where(is_traded)


def _shows_trading(bars: Bars) -> Array:
    close, volume = bars.raw("close"), bars.raw("volume")
    has_volume, has_range = volume > 0, bars.positive("high") > bars.positive("low")
    has_moved = close != bars.previous(close)

    # An index or a fund has no volume, or a zero for it, and often no range: there a new close is the sign of trading.
    reports_volume = has_volume[bars.latest(has_volume)]
    repeats = np.arange(len(bars)) - bars.latest(has_moved)
    is_priced_anew = np.where(np.isnan(volume), repeats <= MAX_REPEATS, has_moved & ~bars.is_first & ~reports_volume)
    is_traded: Array = has_volume | (has_range & has_moved) | is_priced_anew | (has_range & ~reports_volume)
    return is_traded


def _find_sessions(traded: Array, fresh: Array, is_scheduled: Array, is_weekday: Array) -> Array:
    """A scheduled day needs a fair share of the recently active tickers, and any other day most of them."""
    is_session = np.zeros(len(traded), bool)
    recent = deque([0], maxlen=RECENT_DAYS)
    for day in np.flatnonzero(traded):
        active = max(recent)
        if not is_scheduled[day]:
            is_session[day] = fresh[day] > active / 2 and (is_weekday[day] or fresh[day] > 1)
        elif fresh[day] or traded[day] < FEW_TICKERS:
            showing = traded[day] if fresh[day] > 1 else 1
            is_session[day] = showing >= MIN_SHARE_TRADING * active and (showing > 1 or active <= FEW_TICKERS)
        # Thin scheduled days count too, so that a universe that shrinks for good gets its sessions back.
        if is_session[day] or (is_scheduled[day] and fresh[day]):
            recent.append(traded[day])
    return is_session
