"""Each bar's move and shape at face value, less what the bar itself contradicts. All sizes are in logs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.quality import BAD_ADJUSTMENT, BAD_SHAPE, LONG_GAP, OUTSIDE_BAR, STALE_OPEN, Findings

# Between Korea's daily limit of -30% and a three-for-two split.
JUMP = np.log(1.44)
SPLITS = np.log([1.5, 2, 2.5, 3, 4, 5, 10])
# A range, from high to low, that a share seldom has unless there is news.
WIDE_RANGE = 0.1
# Prices closer than this are one price, saved twice.
SAME_PRICE = 1e-4
# A close further than this outside its bar, or a bar that reaches further than this from its close, is a wrong print.
MAX_OUTSIDE = 0.1
MAX_REACH = np.log(3)

# The thinnest shares open unchanged on about half of the days on which they move.
STALE_OPEN_SHARE = 0.95
STALE_OPEN_WINDOW = 40
MIN_STALE_OPENS = 10

# A larger step of the adjustment factor needs evidence.
MAX_DIVIDEND = 0.15
# Exchanges set a new base price after a halt, which is longer than a thin share's usual pause.
MIN_HALT_SESSIONS = 5
# What adjusted closes are rounded to, and how many in a row must fit. A few whole numbers may be chance.
ROUNDING_UNITS = {1.0: 5, 0.01: 2, 0.001: 2, 0.0001: 2}
# The relative error of a number saved in single precision.
FLOAT_ERROR = 2e-7


@dataclass(frozen=True)
class Moves:
    """An array for each field, with a value for each bar."""

    log_return: Array
    log_open: Array
    log_high: Array
    log_low: Array
    volume: Array
    # What `log_return` leaves out although it may be real; NaN on most bars.
    doubtful_return: Array
    missed_sessions: Array
    # The close alone leapt away from its own bar.
    is_stray_close: Array
    # The source gives an adjusted close for the bar.
    is_adjusted: Array
    # ...and has shown by then that this column does adjust for splits.
    is_trusted: Array
    # By row, the large steps of the adjustment factor that are taken on trust, with nothing in the bar to show them.
    unconfirmed_steps: dict[int, float]


class Shapes(NamedTuple):
    """The open, high and low against the close, and what was wrong with them."""

    log_open: Array
    log_high: Array
    log_low: Array
    is_stray_close: Array
    is_stale: Array
    is_misshapen: Array
    is_widened: Array


def measure_moves(bars: Bars, calendar: pd.DatetimeIndex, findings: Findings) -> Moves:
    sessions = calendar.searchsorted(bars.dates, "right")

    def measure(some: Bars) -> tuple[Array, ...]:
        close_move, volume = some.log_change(some.raw("close")), some.positive("volume")
        missed = (some.difference(sessions) - 1).clip(0).astype(np.int16)
        return close_move, volume, missed, *_measure_adjustments(some), *_measure_shapes(some, close_move)

    close_move, volume, missed_sessions, step, is_adjusted, is_unusable, *rest = bars.in_blocks(measure)
    shapes = Shapes(*rest)
    findings.add_bars(STALE_OPEN, bars, shapes.is_stale)
    findings.add_bars(BAD_SHAPE, bars, shapes.is_misshapen)
    findings.add_bars(OUTSIDE_BAR, bars, shapes.is_widened)
    bar_range = shapes.log_high - shapes.log_low

    is_trusted = is_adjusted & _has_adjusted_for_splits(bars, close_move, step, bar_range, missed_sessions)
    overruled, unconfirmed = _judge_adjustments(step, close_move, shapes.log_open, missed_sessions, is_trusted)
    unconfirmed_steps = dict(zip(unconfirmed.tolist(), step[unconfirmed].tolist(), strict=True))
    doubtful_return = np.full(len(bars), np.nan, "f4")
    doubtful_return[overruled], step[overruled] = step[overruled], 0
    findings.add_bars(BAD_ADJUSTMENT, bars, is_unusable | ~np.isnan(doubtful_return))
    log_return = np.add(close_move, step, out=step)

    # A long halt ends in a sell-off, or for a thin share in one trade. Anything else may be another company.
    is_resumption = (log_return < 0) & ((bar_range > WIDE_RANGE) | ((bar_range == 0) & is_trusted))
    is_relisted = bars.follows_long_gap() & ~is_resumption
    findings.add_bars(LONG_GAP, bars, is_relisted)
    doubtful_return[is_relisted], log_return[is_relisted] = log_return[is_relisted], np.nan
    return Moves(
        log_return,
        shapes.log_open,
        shapes.log_high,
        shapes.log_low,
        volume,
        doubtful_return,
        missed_sessions,
        shapes.is_stray_close,
        is_adjusted,
        is_trusted,
        unconfirmed_steps,
    )


def _measure_shapes(bars: Bars, close_move: Array) -> Shapes:
    close = bars.raw("close")
    log_open, log_high, log_low = (np.log(bars.positive(name) / close).astype("f4") for name in ("open", "high", "low"))
    is_stale = _find_stale_opens(bars, log_open, close_move)
    log_open[is_stale] = np.nan

    top, bottom = np.maximum(log_high, log_low), np.minimum(log_high, log_low)
    outside = np.fmax(np.maximum(bottom, -top), 0)
    # A close that is on another basis than its bar wanders far from it with no fault of its own.
    was_outside = bars.previous(outside)
    is_stray = (was_outside <= MAX_OUTSIDE) & (np.minimum(outside - was_outside, np.abs(close_move)) > MAX_OUTSIDE)

    reach = np.fmax(np.abs(log_open), np.fmax(np.abs(log_high), np.abs(log_low)))
    # A share that collapses or soars within the day leaves one end of its bar far behind.
    is_misshapen = (outside > MAX_OUTSIDE) | (
        reach > MAX_REACH + np.minimum(np.nan_to_num(np.abs(close_move)), MAX_REACH)
    )
    top, bottom = np.maximum(top, np.fmax(log_open, 0)), np.minimum(bottom, np.fmin(log_open, 0))
    is_widened = ~is_misshapen & (np.maximum(top - log_high, log_low - bottom) > SAME_PRICE)
    for shape in (log_open, top, bottom):
        shape[is_misshapen] = np.nan
    return Shapes(log_open, top, bottom, is_stray, is_stale, is_misshapen, is_widened)


def _find_stale_opens(bars: Bars, log_open: Array, close_move: Array) -> Array:
    """Whether the ticker's recent opens have only repeated the last close, a price at which nobody could trade."""
    # A bar that closed unchanged says nothing either way.
    is_telling = (np.abs(close_move) > SAME_PRICE) & ~np.isnan(log_open)
    is_repeat = (np.abs(close_move + log_open) <= SAME_PRICE)[is_telling]
    seen = np.cumsum(is_telling, dtype=np.int32)
    repeats = np.zeros(len(is_repeat) + 1, np.int32)
    np.cumsum(is_repeat, out=repeats[1:])
    start = np.maximum(seen - STALE_OPEN_WINDOW, np.maximum.accumulate(seen * bars.is_first))
    count = repeats[seen] - repeats[start]
    is_stale: Array = (count >= MIN_STALE_OPENS) & (count >= STALE_OPEN_SHARE * (seen - start)) & ~np.isnan(log_open)
    return is_stale


def _measure_adjustments(bars: Bars) -> tuple[Array, Array, Array]:
    """What dividends and splits add to the close's move, and whether the adjusted close is usable or unusable."""
    adjusted = bars.positive("adj_close")
    step = np.nan_to_num(bars.log_change(adjusted / bars.raw("close")), copy=False)
    _undo_rounding(step, adjusted, bars.code)
    is_usable = ~np.isnan(adjusted)
    return step, is_usable & np.roll(is_usable, 1) & ~bars.is_first, ~is_usable & ~np.isnan(bars.raw("adj_close"))


def _undo_rounding(step: Array, adjusted: Array, tickers: Array) -> None:
    """Sets a step to zero, or else to a split's ratio, if rounding of the adjusted closes explains the difference."""
    stepped = np.flatnonzero(np.abs(step) > 2 * FLOAT_ERROR).astype(np.int32)
    for unit, run in ROUNDING_UNITS.items():
        rows = stepped[(stepped >= run - 1) & (step[stepped] != 0)]
        rows = rows[tickers[rows - (run - 1)] == tickers[rows]]
        for lag in range(run):
            units = adjusted[rows - lag] / unit
            rows = rows[np.abs(units - np.rint(units)) <= FLOAT_ERROR * units]
        error = -np.log1p(-unit / 2 / adjusted[rows]) - np.log1p(-unit / 2 / adjusted[rows - 1])
        is_noise = np.abs(step[rows]) <= error
        step[rows[is_noise]] = 0
        rows, error = rows[~is_noise], error[~is_noise]
        split = np.sign(step[rows]) * SPLITS[np.abs(np.abs(step[rows, None]) - SPLITS).argmin(axis=1)]
        step[rows] = np.where(np.abs(step[rows] - split) <= error, split, step[rows])


def _has_adjusted_for_splits(bars: Bars, close_move: Array, step: Array, bar_range: Array, missed: Array) -> Array:
    """Whether, up to each bar's day, the source has explained more split-like moves than it has left unexplained.

    A column that copies the close, or adjusts only for dividends, explains none.
    """
    rows = np.flatnonzero(np.abs(close_move) > JUMP)
    is_explained = np.abs(close_move[rows] + step[rows]) < np.abs(close_move[rows]) / 2
    is_missed = ~is_explained & ~(bar_range[rows] > WIDE_RANGE) & (missed[rows] == 0)
    balance = np.bincount(bars.day[rows], is_explained.astype(int) - is_missed, len(bars.dates)).cumsum()
    has_adjusted: Array = (balance > 0)[bars.day]
    return has_adjusted


def _judge_adjustments(
    step: Array, close_move: Array, log_open: Array, missed: Array, is_trusted: Array
) -> tuple[Array, Array]:
    """The rows whose large step is overruled, and those whose step is believed unless the next bar undoes it."""
    rows = np.flatnonzero(np.abs(step) > MAX_DIVIDEND)
    move, overnight = close_move[rows], close_move[rows] + log_open[rows]
    is_shown = (np.abs(move + step[rows]) < np.abs(move)) | (np.abs(overnight + step[rows]) < np.abs(overnight) / 2)
    rows = rows[~is_shown & (missed[rows] < MIN_HALT_SESSIONS)]
    is_believed = is_trusted[rows] & (np.abs(close_move[rows] + step[rows]) <= JUMP)
    is_undoing = np.isin(rows - 1, rows[is_believed]) & (np.abs(step[rows] + step[rows - 1]) < MAX_DIVIDEND)
    return rows[~is_believed & ~is_undoing], rows[is_believed | is_undoing]
