"""Each bar's move and shape, taken at face value but for the fields that contradict its close."""

from dataclasses import dataclass

import numpy as np

from tasks.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.quality import BAD_ADJUSTMENT, BAD_SHAPE, OUTSIDE_BAR, Findings

# All in logs. An adjustment beyond the first is believed only if it explains a move of the close.
MAX_DIVIDEND = 0.15
ROUNDING = 1e-4
MAX_OUTSIDE = 0.1
MAX_REACH = np.log(3)


@dataclass(frozen=True)
class Moves:
    log_return: Array
    log_open: Array
    log_high: Array
    log_low: Array
    volume: Array
    # The close alone leapt away from its own bar.
    is_adrift: Array
    # The step of the adjustment factor where it was not believed; NaN elsewhere.
    overruled_step: Array


def measure_moves(bars: Bars, findings: Findings) -> Moves:
    close = bars.raw("close")
    close_move = bars.log_change(close)
    log_open, log_high, log_low = (np.log(bars.positive(name) / close).astype("f4") for name in ("open", "high", "low"))

    top, bottom = np.maximum(log_high, log_low), np.minimum(log_high, log_low)
    outside = np.fmax(np.maximum(bottom, -top), 0)
    # A close that is on another basis than its bar wanders far from it with no fault of its own.
    was_outside = bars.previous(outside)
    is_adrift = (was_outside <= MAX_OUTSIDE) & (np.minimum(outside - was_outside, np.abs(close_move)) > MAX_OUTSIDE)

    reach = np.fmax(np.abs(log_open), np.fmax(np.abs(log_high), np.abs(log_low)))
    is_misshapen = (outside > MAX_OUTSIDE) | (reach > MAX_REACH)
    top, bottom = np.maximum(top, np.fmax(log_open, 0)), np.minimum(bottom, np.fmin(log_open, 0))
    findings.add_bars(BAD_SHAPE, bars, is_misshapen)
    findings.add_bars(OUTSIDE_BAR, bars, ~is_misshapen & (np.maximum(top - log_high, log_low - bottom) > ROUNDING))
    for shape in (log_open, top, bottom):
        shape[is_misshapen] = np.nan

    step, overruled_step = _adjustment(bars, close, close_move, findings)
    return Moves(close_move + step, log_open, top, bottom, bars.positive("volume"), is_adrift, overruled_step)


def _adjustment(bars: Bars, close: Array, close_move: Array, findings: Findings) -> tuple[Array, Array]:
    """What dividends and splits add to the close's move."""
    factor = bars.positive("adj_close") / close
    step = np.nan_to_num(bars.log_change(factor), copy=False)
    is_unfounded = (np.abs(step) > MAX_DIVIDEND) & (np.abs(close_move + step) >= np.abs(close_move))
    findings.add_bars(BAD_ADJUSTMENT, bars, is_unfounded | (np.isnan(factor) & ~np.isnan(bars.raw("adj_close"))))
    return np.where(is_unfounded, 0, step), np.where(is_unfounded, step, np.nan).astype("f4")
