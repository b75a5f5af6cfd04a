"""Turns columns of returns, changes, factors, splits and dividends into the steps of an adjustment factor.

A bar's move is the log change of its close, and its step is what a split or a dividend adds to that to give the true
return. Vendors use the same header for different things, so each column is checked against the closes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.sources.files.vendors import Vendor

CENT = 0.01
# A column of changes must match the closes on this share of days.
MIN_MATCHING_SHARE = 0.8
# Splits and dividends are rare: more mismatches than this, in so many bars, are a column on another basis.
MAX_NEARBY_EVENTS, NEARBY_BARS = 2, 11
# The most that a price is taken to move on a day that the file may lack.
MISSING_DAY_MOVE = 0.1
# A smaller step is lost among ordinary moves, so the closes can't show how to read it.
VISIBLE_STEP = 0.05
# For what a spreadsheet or 32-bit floats round away.
ROUNDING = 1e-5
# A factor that was worked out from rounded prices wobbles this much.
FACTOR_NOISE = 2e-3


class Steps(NamedTuple):
    steps: Array
    unmatched: list[str]  # the roles of the columns that don't fit the closes


def stated_steps(days: Array, close: Array, columns: dict[str, Array], vendor: Vendor) -> Steps:
    """The steps that one ticker's columns state, each event once. Its days are distinct, and its closes positive."""
    moves = log_changes(close)
    steps, unmatched = np.zeros(len(close)), []
    if "split" in columns:
        steps = _factor_steps(columns["split"], moves, vendor)
    # A split that the closes show proves that they are as quoted.
    if "dividend" in columns and (steps.any() or not is_adjusted(close, vendor)):
        paid = np.fmax(columns["dividend"], 0)
        # One that stands on row after row is a yearly figure, or a yield.
        if ((paid[1:] > 0) & (paid[:-1] > 0)).sum() > 1:
            unmatched.append("dividend")
        else:
            steps = steps + np.log1p(paid / close)
    if "factor" in columns and not is_steady(columns["factor"]):
        unmatched.append("factor")
    elif "factor" in columns:
        with np.errstate(divide="ignore"):
            steps = _prefer(_factor_steps(1 / columns["factor"], moves, vendor), steps)
    if "change" in columns:
        changed = _change_steps(days, close, columns["change"])
        if changed is None:
            unmatched.append("change")
        else:
            steps = _prefer(changed, steps)
    steps[:1] = 0
    return Steps(steps, unmatched)


def is_adjusted(close: Array, vendor: Vendor) -> bool:
    """Whether the closes already allow for the dividends beside them."""
    return vendor.is_adjusted or (vendor.may_be_adjusted and not is_whole_cents(close))


def is_steady(factors: Array) -> bool:
    """Whether the column seldom changes, as an adjustment factor does and a quant's own factor does not."""
    changes = (np.abs(np.diff(factors)) > FACTOR_NOISE * np.abs(factors[1:])).sum()
    return bool(changes <= max(MAX_NEARBY_EVENTS, (1 - MIN_MATCHING_SHARE) * len(factors)))


def log_changes(values: Array) -> Array:
    logs = np.log(values)
    return np.diff(logs, prepend=logs[:1])


def rounding_error(values: Array, coarsest: float = CENT) -> float:
    """Half the unit of the last digit to which the values are written."""
    values = values[np.isfinite(values)]
    for unit in 10.0 ** -np.arange(7):
        if unit <= coarsest and np.allclose(values, np.round(values / unit) * unit, rtol=2e-7, atol=0):
            return float(unit / 2)
    return 0


def is_whole_cents(prices: Array) -> bool:
    return rounding_error(prices) == CENT / 2


def _prefer(steps: Array, others: Array) -> Array:
    return np.where(steps != 0, steps, others)


def _factor_steps(ratios: Array, moves: Array, vendor: Vendor) -> Array:
    """The steps from ratios that are each split's new shares for an old one, or a running product of such."""
    logs = np.log(np.where((ratios > 0) & np.isfinite(ratios), ratios, np.nan))
    events = np.nan_to_num(logs)
    if ((events[1:] != 0) & (events[:-1] != 0)).any():
        steps = pd.Series(logs).ffill().diff().fillna(0).to_numpy()
        # Dividends and most splits add to a return.
        readings = [steps if np.clip(steps, -VISIBLE_STEP, VISIBLE_STEP).sum() >= 0 else -steps]
    else:
        next_day = np.concatenate([[0], events[:-1]])
        readings = [next_day, events] if vendor.is_factor_early else [events, next_day]
    readings += [-reading for reading in readings]
    readings.insert(0 if vendor.is_adjusted else len(readings), np.zeros(len(moves)))
    # The first reading is the usual one. Another must leave clearly smaller returns on the days in question.
    is_visible = (np.abs(readings) > VISIBLE_STEP).any(axis=0)
    sizes = np.abs(moves + readings)[:, is_visible].sum(axis=1)
    sizes[1:] += VISIBLE_STEP
    return np.array(readings[sizes.argmin()])


def _change_steps(days: Array, close: Array, changes: Array) -> Array | None:
    """The steps from changes given as a fraction, a percentage, a log, an amount or a base price; else None."""
    previous, error = np.concatenate([[np.nan], close[:-1]]), rounding_error(changes, coarsest=1)
    is_known = ~np.isnan(changes + previous)

    def base_prices(values: Array) -> Array:
        """Under each reading, the price from which the day's change was counted."""
        return np.array(
            [close / (1 + values), close / (1 + values / 100), close / np.exp(values), close - values, values]
        )

    with np.errstate(all="ignore"):
        bases = base_prices(changes)
        # Whole numbers are amounts. As fractions they would match anything.
        errors = np.abs(base_prices(changes + min(error, CENT / 2)) - bases)
        steps = np.log(previous / bases)
        is_matching = np.abs(bases - previous) <= errors + 2 * rounding_error(close) + ROUNDING * close
    best = is_matching.sum(axis=1).argmax()
    is_event = is_known & ~is_matching[best]
    is_one_event = is_event.sum() == 1 and is_matching[best].sum() > 1
    if is_event.sum() > (1 - MIN_MATCHING_SHARE) * is_known.sum() and not is_one_event:
        return None
    steps = np.nan_to_num(steps[best], posinf=0, neginf=0)
    nearby = pd.Series(is_event).rolling(NEARBY_BARS, min_periods=1, center=True).sum().to_numpy()
    # Some sites show the direction by colour alone.
    has_lost_sign = np.isclose(np.abs(steps), 2 * np.abs(np.log(close / previous)), rtol=0.1) & ~(changes < 0).any()
    # After a gap, the change may be counted from a day that the file lacks.
    dates = days.astype("datetime64[D]")
    skipped = np.concatenate([[0], np.busday_count(dates[:-1] + np.timedelta64(1, "D"), dates[1:])])
    is_beyond_gap = np.abs(steps) > MISSING_DAY_MOVE * np.sqrt(skipped)
    return np.where(is_event & (nearby <= MAX_NEARBY_EVENTS) & ~has_lost_sign & is_beyond_gap, steps, 0)
