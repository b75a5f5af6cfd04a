"""Joins the parts of a ticker's history, from several files or downloads, on one basis of adjustment."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from storage.errors import DataError
from tasks.arrays.grid import Array
from tasks.sources.files.adjustments import (
    ROUNDING,
    is_adjusted,
    is_whole_cents,
    log_changes,
    rounding_error,
    stated_steps,
)
from tasks.sources.files.bars import ADJ_CLOSE, CLOSE, TickerBars
from tasks.sources.files.dates import as_datetime

# Two closes of one day are of one security if they are this near.
AGREEMENT = 0.01
# Two closes a day, this far apart on this many days running, are not bad data but two securities.
FAR_APART, MAX_DISAGREEING_DAYS = 0.05, 5
# Prices are on another basis if most are off by one ratio, to within this.
RATIO_TOLERANCE, MIN_SHARE_AT_RATIO = 1e-3, 0.75
# No dividend is this large, so such a step is a split if the close moves with it.
SPLIT_STEP = 0.1
# So many closes are not all in whole cents by chance.
EDGE_BARS = 5


def separate_securities(parts: list[TickerBars]) -> dict[str, list[TickerBars]]:
    """The parts by ticker. Securities that share one get their share class or identifier added, as in BRK.A."""
    by_ticker: dict[str, dict[str, list[TickerBars]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        by_ticker[part.ticker][part.security].append(part)
    found: dict[str, list[TickerBars]] = defaultdict(list)
    for ticker, securities in by_ticker.items():
        names = _names_of(ticker, {security: own for security, own in securities.items() if security})
        for security, own in securities.items():
            found[names.get(security, ticker)] += own
    return found


def _names_of(ticker: str, securities: dict[str, list[TickerBars]]) -> dict[str, str]:
    if len(securities) < 2:
        return {}
    latest = {security: max(own, key=lambda part: part.days[-1]) for security, own in securities.items()}
    classes = [part.share_class for part in latest.values()]
    last_days = [part.days[-1] for part in latest.values()]
    names = {}
    for security, part in latest.items():
        if part.share_class and classes.count(part.share_class) == 1:
            names[security] = f"{ticker}.{part.share_class}"
        # The one that trades under the ticker today keeps it.
        elif sum(day >= part.days[-1] for day in last_days) > 1:
            names[security] = f"{ticker}.{security}"
    return names


def join_parts(parts: list[TickerBars]) -> tuple[TickerBars, list[str]]:
    """One ticker's bars by date, and the roles of the adjustment columns that don't fit them.

    `parts` are in order of their last day, so of a repeated day the newest bar comes last.
    """
    bars, origins = _concatenate(parts)
    _check_one_security(bars, origins, parts)
    if not bars.adjustments and not len(_download_starts(bars.values[CLOSE], bars.values[ADJ_CLOSE], origins)):
        return bars, []
    rows = np.flatnonzero(bars.values[CLOSE] > 0)
    rows = rows[np.diff(bars.days[rows], append=np.inf) > 0]
    if len(rows) < 2:
        return bars, []
    close, adjusted = bars.values[CLOSE, rows], bars.values[ADJ_CLOSE, rows]
    adjusted = np.where(adjusted > 0, adjusted, np.nan)
    starts = _download_starts(close, adjusted, origins[rows])

    columns = {role: values[rows] for role, values in bars.adjustments.items()}
    stated, unmatched = stated_steps(bars.days[rows], close, columns, bars.vendor)
    given = _given_steps(close, adjusted, origins[rows])
    steps = np.where(np.isnan(given), stated, given)
    steps[starts] = _steps_between_downloads(starts, log_changes(close), given, stated, origins[rows], parts)
    if np.allclose(steps, np.nan_to_num(given), rtol=0, atol=ROUNDING):
        return bars, unmatched
    return _with_steps(bars, rows, steps), unmatched


def _concatenate(parts: list[TickerBars]) -> tuple[TickerBars, Array]:
    """The bars by date, and the number of the part that each is from."""
    origins = np.repeat(np.arange(len(parts)), [len(part.days) for part in parts])
    if len(parts) == 1:
        return parts[0], origins
    days = np.concatenate([part.days for part in parts])
    order = np.argsort(days, kind="stable")
    adjustments = {
        role: np.concatenate([part.adjustments.get(role, np.full(len(part.days), np.nan)) for part in parts])[order]
        for role in {role for part in parts for role in part.adjustments}
    }
    values = np.hstack([part.values for part in parts])[:, order]
    vendor = next((part.vendor for part in reversed(parts) if part.adjustments), parts[-1].vendor)
    return replace(parts[-1], days=days[order], values=values, adjustments=adjustments, vendor=vendor), origins[order]


def _check_one_security(bars: TickerBars, origins: Array, parts: list[TickerBars]) -> None:
    """Refuses many repeated days, which are bars within a day or two securities. A few are only bad data."""
    close = bars.values[CLOSE]
    repeats = np.flatnonzero((np.diff(bars.days) == 0) & (np.abs(np.diff(close)) > 0))
    if not len(repeats):
        return
    distances = np.abs(close[repeats + 1] - close[repeats]) / np.fmax(np.abs(close[repeats]), ROUNDING)
    is_within_part = origins[repeats] == origins[repeats + 1]
    days = np.unique(bars.days)
    is_far_day = np.isin(days, bars.days[repeats[(distances > FAR_APART) & is_within_part]])
    longest_run = np.convolve(is_far_day, np.ones(MAX_DISAGREEING_DAYS)).max()
    if is_within_part.sum() > max(2, len(days) / 2) or longest_run == MAX_DISAGREEING_DAYS:
        row = repeats[is_within_part][0]
        raise DataError(
            f"{parts[origins[row]].source}: it has several different bars a day for {bars.ticker}, as on "
            f"{as_datetime(bars.days[row]):%Y-%m-%d}: use daily bars, and a ticker for each security, or set "
            "columns.ticker."
        )
    across = repeats[(distances > AGREEMENT) & ~is_within_part]
    disagreeing_days = len(np.unique(bars.days[across]))
    for first, second in dict.fromkeys(zip(origins[across], origins[across + 1], strict=True)):
        older, newer = _shared_days(parts[first], parts[second])
        differing = (np.abs(older[CLOSE] - newer[CLOSE]) > AGREEMENT * np.abs(older[CLOSE])).sum()
        # Files of a day each can disagree on one day at most.
        is_daily = len(parts[second].days) == 1 and disagreeing_days >= MAX_DISAGREEING_DAYS
        if (is_daily or differing > max(1, older.shape[1] / 2)) and not _log_price_ratio(older, newer):
            raise DataError(
                f"{parts[first].source} and {parts[second].source} give different closes for {bars.ticker} on the "
                "same days: remove or rename one."
            )


def _shared_days(older: TickerBars, newer: TickerBars) -> tuple[Array, Array]:
    _, here, there = np.intersect1d(older.days, newer.days, return_indices=True)
    return older.values[:, here], newer.values[:, there]


def _log_price_ratio(older: Array, newer: Array) -> float:
    """The one ratio by which a later download restates the same bars, after a split or a dividend; else 0."""
    before, after = older[: CLOSE + 1].ravel(), newer[: CLOSE + 1].ravel()
    is_priced = (before > 0) & (after > 0)
    before, after = before[is_priced], after[is_priced]
    # Any two flat series are in proportion.
    if len(np.unique(before)) < 3:
        return 0
    ratios = np.log(after / before)
    typical = float(np.median(ratios))
    tolerance = RATIO_TOLERANCE + rounding_error(before) / before + rounding_error(after) / after
    is_constant = np.mean(np.abs(ratios - typical) <= tolerance) > MIN_SHARE_AT_RATIO
    return typical if is_constant and abs(typical) > RATIO_TOLERANCE / 2 else 0


def _download_starts(close: Array, adjusted: Array, origins: Array) -> Array:
    """The bars that may be on another basis than the bar before.

    A download ends with an adjusted close equal to the close, so it shows even where more rows were pasted below it.
    """
    follows_end = (adjusted[:-1] == close[:-1]) & (adjusted[1:] < close[1:] * (1 - RATIO_TOLERANCE))
    follows_end[:1] = False  # one bar is no download
    return np.flatnonzero(follows_end | (np.diff(origins) != 0)) + 1


def _given_steps(close: Array, adjusted: Array, origins: Array) -> Array:
    """The steps that the adjusted closes show beyond their rounding, with NaN where there are none to compare."""
    factors = pd.Series(np.log(adjusted / close))
    steps = (factors - factors.groupby(origins).ffill().shift()).to_numpy()
    errors = rounding_error(adjusted) / adjusted
    return np.where(np.abs(steps) <= errors + np.roll(errors, 1), 0, steps)


def _steps_between_downloads(
    starts: Array, moves: Array, given: Array, stated: Array, origins: Array, parts: list[TickerBars]
) -> Array:
    """The step at each join, from the days that both share. With none, a step counts only if it looks real."""
    step, move = given[starts], moves[starts]
    is_split = (np.abs(step) > SPLIT_STEP) & (np.abs(move + step) < np.abs(move) / 2)
    # One download that was cut into years or days has no step at most of its cuts.
    is_dividend = (step > 0) & ((np.abs(step) < ROUNDING).sum() > len(step) / 2)
    steps = np.where(is_split | is_dividend, step, stated[starts])
    for number, row in enumerate(starts):
        before, after = parts[origins[row - 1]], parts[origins[row]]
        if before is after:
            continue
        if before.days[-1] < after.days[0]:
            steps[number] += _dividends_since(before, after)
            continue
        older, newer = _shared_days(before, after)
        with np.errstate(all="ignore"):
            shifts = np.log(newer[ADJ_CLOSE] / newer[CLOSE]) - np.log(older[ADJ_CLOSE] / older[CLOSE])
        if np.isfinite(shifts).any() and np.isfinite(given[row]):
            steps[number] = given[row] - np.median(shifts[np.isfinite(shifts)])
        steps[number] -= _log_price_ratio(older, newer)
    return steps


def _dividends_since(older: TickerBars, newer: TickerBars) -> float:
    """The dividends by which a download's closes were lowered, if those of the one before end as quoted."""
    close = newer.values[CLOSE]
    if "dividend" not in newer.adjustments or not is_adjusted(close, newer.vendor):
        return 0
    if not is_whole_cents(older.values[CLOSE, -EDGE_BARS:]) or is_whole_cents(close[:EDGE_BARS]):
        return 0
    return float(np.nansum(np.log1p(np.fmax(newer.adjustments["dividend"], 0) / np.where(close > 0, close, np.nan))))


def _with_steps(bars: TickerBars, rows: Array, steps: Array) -> TickerBars:
    """The bars with adjusted closes on the first bar's basis, so that a row added later changes no earlier one."""
    values = bars.values.copy()
    first = values[ADJ_CLOSE, rows[0]] / values[CLOSE, rows[0]]
    factors = (first if first > 0 else 1) * np.exp(np.cumsum(steps))
    same_day = np.searchsorted(bars.days[rows], bars.days).clip(max=len(rows) - 1)
    # An impossible adjusted close stays, for the panel to report.
    values[ADJ_CLOSE] = np.where(values[ADJ_CLOSE] <= 0, values[ADJ_CLOSE], values[CLOSE] * factors[same_day])
    return replace(bars, values=values)
