"""Warnings that the ensemble no longer does what it did, or what it promises."""

import numpy as np
import pandas as pd

from storage.schemas.forecasts import ENSEMBLE
from tasks.significance import critical_t, standard_error

# In sessions: the first catches a break, and the second a slide.
WINDOWS = (20, 60)
MIN_COVERAGE_GAP = 0.03
# A warning costs less than a false claim of skill, so its bar is lower than the verdict's.
DRIFT_RATE = 0.005


def drift_warnings(days: pd.DataFrame) -> list[str]:
    """For each horizon and kind of drift, the shortest window that shows it."""
    warnings = []
    for _, series in days[(days["model"] == ENSEMBLE) & (days["rows"] > 0)].groupby("horizon"):
        splits = [(series[:-window], series[-window:]) for window in WINDOWS if len(series) >= window]
        warnings += [text for _, recent in splits if (text := _coverage_drift(recent))][:1]
        warnings += [text for earlier, recent in splits if (text := skill_drift(earlier, recent, "before them"))][:1]
    return warnings


def coverage_fault(series: pd.DataFrame) -> str:
    """How the 80% intervals miss their mark, if they do so by more than luck explains."""
    gaps, horizon = series["coverage_80"].dropna() - 0.8, int(series["horizon"].iloc[0])
    # A few tickers can all be covered for weeks, which looks like certainty unless coin-toss error is the floor.
    floor = np.sqrt(0.8 * 0.2 / max(series["quantile_rows"].sum(), 1))
    luck = critical_t(len(gaps), horizon, DRIFT_RATE) * np.maximum(standard_error(gaps.to_numpy(), horizon), floor)
    if abs(gaps.mean()) > np.maximum(luck, MIN_COVERAGE_GAP):
        return "too wide" if gaps.mean() > 0 else "too narrow"
    return ""


def skill_drift(earlier: pd.DataFrame, recent: pd.DataFrame, earlier_name: str) -> str:
    if min(len(earlier), len(recent)) < WINDOWS[0]:
        return ""
    horizon, is_ranked = int(recent["horizon"].iloc[0]), recent["rank_ic"].notna().any()
    before, now = (
        part["rank_ic"] if is_ranked else part["error_saved"] / part["squared_return"].mean()
        for part in (earlier, recent)
    )
    error = np.hypot(standard_error(before.to_numpy(), horizon), standard_error(now.to_numpy(), horizon))
    if before.mean() - now.mean() > critical_t(min(len(before), len(now)), horizon, DRIFT_RATE) * error:
        return (
            f"Skill has drifted at horizon {horizon}: {'rank IC' if is_ranked else 'R²'} was {now.mean():.3f} "
            f"over the last {len(now)} live sessions, and {before.mean():.3f} {earlier_name}."
        )
    return ""


def _coverage_drift(recent: pd.DataFrame) -> str:
    fault = coverage_fault(recent)
    return fault and (
        f"Coverage has drifted at horizon {recent['horizon'].iloc[0]}: the 80% intervals held "
        f"{recent['coverage_80'].mean():.0%} of outcomes over the last {len(recent)} live sessions: {fault}."
    )
