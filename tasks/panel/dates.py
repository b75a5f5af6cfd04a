"""Checks each ticker's dates against the calendar: are its bars daily, on the right day, and of this exchange?

These are facts about how a file was made, so unlike the rest of cleaning they are read from its whole history.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from storage.errors import DataError
from tasks.arrays.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.quality import NOT_DAILY, OTHER_EXCHANGE, SHIFTED, Findings

# The days from one bar to the next, with room for holidays.
PERIODS = {"weekly": (6, 8), "monthly": (26, 35), "quarterly": (87, 95)}
# Thin trading is irregular: it doesn't keep one period for this many gaps in a window, with no bars close together.
PERIOD_WINDOW = 12
MIN_REGULAR_GAPS = 9
MIN_PERIODIC_GAP_DAYS = 3
# Past this share of a ticker's bars, the rest are holiday weeks and not a daily stretch.
MOSTLY = 0.8

# Fewer bars than this on closed days may be strays.
MIN_SHIFTED_BARS = 3
# A shift by a calendar day puts a fifth of the bars on weekends, so it shows in about a month.
MIN_SHIFTED_WEEKS = 5
MIN_SHIFTED_SHARE = 0.1
# The share of the misdated bars that a shift may leave. One by a weekday shows only on holidays, so must fit closely.
MAX_LEFT_BY_DAY = 1 / 3
MAX_LEFT_BY_WEEKDAY = 0.1

# Even neighbours such as New York and Toronto differ on half of their holidays, while special sessions are far rarer.
MIN_HOLIDAY_SHARE = 1 / 3
# Holidays traded and sessions missed, of which at least half must be holidays, since a halt misses sessions too.
MIN_MISMATCHES = 4
# Special weekend sessions come about once a year.
MIN_WEEKEND_BARS = 10
MIN_WEEKEND_SHARE = 0.02
# A local ticker has a month of bars, on more of the sessions than another exchange's holidays would leave.
MIN_LOCAL_BARS = 20
MIN_ATTENDANCE = 0.97


def match_sessions(dates: pd.DatetimeIndex, calendar: pd.DatetimeIndex) -> Array:
    """Whether each date is a session. Outside the calendar's years, every weekday is."""
    is_covered = (dates >= calendar.min()) & (dates <= calendar.max())
    return np.where(is_covered, dates.isin(calendar), dates.day_of_week < 5)


def align_with_calendar(bars: Bars, calendar: pd.DatetimeIndex, findings: Findings) -> Bars:
    """The daily bars of this exchange's tickers, on their true dates."""
    bars = _keep_daily(bars, findings)
    attendance = Attendance.of(bars, calendar)
    shifted = _repair_shifts(attendance, calendar, findings)
    if shifted is not bars:
        attendance = Attendance.of(shifted, calendar)
    return _keep_local(attendance, findings)


@dataclass(frozen=True)
class Attendance:
    """The days on which each ticker has a new price."""

    bars: Bars
    # Every calendar day that the bars span, and the position in it of each of their dates.
    days: pd.DatetimeIndex
    positions: Array
    is_open: Array
    # For each bar: it has a price, and is no copy of the last.
    is_fresh: Array
    # For each ticker: positions in `days`.
    first: Array
    last: Array

    @classmethod
    def of(cls, bars: Bars, calendar: pd.DatetimeIndex) -> Attendance:
        days = pd.date_range(bars.dates[0], bars.dates[-1], unit=bars.dates.unit)
        positions = days.searchsorted(bars.dates)
        first, last = np.zeros((2, len(bars.tickers)), int)
        for ends, is_end in ((first, bars.is_first), (last, np.roll(bars.is_first, -1))):
            ends[bars.code[is_end]] = positions[bars.day[is_end]]
        [is_fresh] = bars.in_blocks(lambda some: [(some.raw("close") > 0) & ~some.is_copy()])
        return cls(bars, days, positions, match_sessions(days, calendar), is_fresh, first, last)

    @property
    def is_holiday(self) -> Array:
        is_holiday: Array = ~self.is_open & (self.days.day_of_week < 5)
        return is_holiday

    def traded(self, is_chosen: Array) -> Array:
        """For each ticker, its fresh bars on the chosen days."""
        return self.bars.count(self.is_fresh & is_chosen[self.positions][self.bars.day])

    def spanned(self, is_chosen: Array) -> Array:
        """For each ticker, the chosen days from its first bar to its last."""
        total = np.cumsum(is_chosen)
        counts: Array = total[self.last] - total[self.first] + is_chosen[self.first]
        return counts

    def covered_by(self, is_chosen: Array) -> Array:
        """For each day, whether it lies between the first and last bars of a chosen ticker."""
        listed, delisted = (np.bincount(ends[is_chosen], minlength=len(self.days)) for ends in (self.first, self.last))
        return np.cumsum(listed - delisted) > 0


def _keep_daily(bars: Bars, findings: Findings) -> Bars:
    priced = bars.where(bars.raw("close") > 0)
    gaps = priced.days_since_previous()
    is_dropped = np.zeros(len(bars.columns["close"]), bool)
    names = []
    for name, (shortest, longest) in PERIODS.items():
        is_periodic = _find_periodic(priced, gaps, shortest, longest)
        if is_periodic.any():
            names.append(name)
            is_dropped[priced.rows[is_periodic]] = True
            findings.add_bars(NOT_DAILY.saying(period=name), priced, is_periodic)
    if not names:
        return bars
    if is_dropped[priced.rows].all():
        raise DataError(f"These are {' and '.join(names)} bars, and forecasts need daily ones: export a bar a day.")
    return bars.where(~is_dropped[bars.rows]).redated()


def _find_periodic(bars: Bars, gaps: Array, shortest: int, longest: int) -> Array:
    """Whether each bar is in a stretch whose bars are `shortest` to `longest` days apart."""
    is_periodic = np.zeros(len(bars), bool)
    regular = np.flatnonzero((gaps >= shortest) & (gaps <= longest))
    ends = regular[MIN_REGULAR_GAPS - 1 :]
    starts = regular[: len(ends)]
    is_dense = ends - starts < PERIOD_WINDOW
    for start, end in zip(starts[is_dense].tolist(), ends[is_dense].tolist(), strict=True):
        # A ticker's first bar has a gap of zero, so no stretch joins two tickers.
        if gaps[start:end].min() >= MIN_PERIODIC_GAP_DAYS:
            is_periodic[start - 1 : end + 1] = True
    if is_periodic.any():
        is_periodic |= (bars.count(is_periodic) > MOSTLY * np.bincount(bars.code, minlength=len(bars.tickers)))[
            bars.code
        ]
    return is_periodic


def _repair_shifts(attendance: Attendance, calendar: pd.DatetimeIndex, findings: Findings) -> Bars:
    """Moves a ticker's bars by a day if that takes them off closed days. Time zones and lagged joins cause this."""
    bars, days = attendance.bars, attendance.days.to_numpy().astype("datetime64[D]")
    misdated = attendance.traded(~attendance.is_open)
    is_candidate = misdated >= MIN_SHIFTED_BARS
    if not is_candidate.any():
        return bars
    holidays = attendance.traded(attendance.is_holiday)
    could_be_day = misdated >= np.maximum(MIN_SHIFTED_WEEKS, MIN_SHIFTED_SHARE * bars.count(attendance.is_fresh))
    # A shift by a weekday puts bars on holidays, and none on weekends.
    could_be_weekday = holidays >= np.maximum(misdated, MIN_HOLIDAY_SHARE * attendance.spanned(attendance.is_holiday))
    by_day, by_weekday = (could_be_day, MAX_LEFT_BY_DAY), (could_be_weekday, MAX_LEFT_BY_WEEKDAY)
    shifts = [
        ("a day early", days + np.timedelta64(1, "D"), by_day),
        ("a day late", days - np.timedelta64(1, "D"), by_day),
        ("a weekday early", np.busday_offset(days, 1, roll="forward"), by_weekday),
        ("a weekday late", np.busday_offset(days, -1, roll="forward"), by_weekday),
    ]
    # For each ticker, the number of the shift that fits, or 0 for none.
    choice = np.zeros(len(bars.tickers), np.int8)
    for number, (fault, true_days, (could_be, share_left)) in enumerate(shifts, 1):
        left = attendance.traded(~match_sessions(pd.DatetimeIndex(true_days), calendar))
        is_repaired = is_candidate & could_be & (choice == 0) & (left <= share_left * misdated)
        choice[is_repaired] = number
        findings.add(SHIFTED.saying(fault=fault), ticker=bars.tickers[is_repaired])
    if not choice.any():
        return bars
    options = np.stack([days, *(true_days for _, true_days, _ in shifts)])[:, attendance.positions]
    return bars.redated(options[choice[bars.code], bars.day])


def _keep_local(attendance: Attendance, findings: Findings) -> Bars:
    """Leaves out tickers that trade when the local ones don't. If none is local, it is the calendar that is wrong."""
    bars, is_open, is_holiday = attendance.bars, attendance.is_open, attendance.is_holiday
    traded, sessions = attendance.traded(is_open), attendance.spanned(is_open)
    # A ticker that is thinly traded or halted would miss most holidays wherever it is listed.
    foreign_share = MIN_HOLIDAY_SHARE * traded / np.maximum(sessions, 1)
    keeps_holidays = attendance.traded(~is_open) <= foreign_share / 2 * attendance.spanned(is_holiday)
    is_local = keeps_holidays & _attends_sessions(attendance)

    is_closed = ~is_open & attendance.covered_by(is_local)
    holidays, weekends = attendance.traded(is_closed & is_holiday), attendance.traded(is_closed & ~is_holiday)
    mismatches = holidays + np.clip(sessions - traded, 0, MIN_MISMATCHES // 2)
    has_other_holidays = holidays >= foreign_share * attendance.spanned(is_closed & is_holiday)
    has_other_weekends = weekends >= np.maximum(MIN_WEEKEND_BARS, MIN_WEEKEND_SHARE * traded)
    is_foreign = ~is_local & ((has_other_holidays & (mismatches >= MIN_MISMATCHES)) | has_other_weekends)
    if not is_foreign.any():
        return bars
    details = [OTHER_EXCHANGE.saying(days=count).detail for count in (holidays + weekends)[is_foreign]]
    findings.add(OTHER_EXCHANGE, ticker=bars.tickers[is_foreign], detail=details)
    return bars.where(~is_foreign[bars.code]).redated()


def _attends_sessions(attendance: Attendance) -> Array:
    """Whether each ticker has a bar on nearly all of the sessions on which any ticker has one."""
    bars, is_open = attendance.bars, attendance.is_open
    has_bars = np.isin(np.arange(len(is_open)), attendance.positions)
    attended = bars.count(is_open[attendance.positions][bars.day])
    attends: Array = attended >= np.maximum(MIN_LOCAL_BARS, MIN_ATTENDANCE * attendance.spanned(is_open & has_bars))
    return attends
