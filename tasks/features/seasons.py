"""Results and record dates come round at the same point of each quarter and year, and move the price when they do."""

import numpy as np
import pandas as pd

from tasks.features.prices import Features
from tasks.features.series import Series
from tasks.grid import Array
from tasks.trailing import decayed_peak, trailing_sum

# Whole weeks, since a company keeps its weekday.
PERIOD_DAYS = {"quarter": 91, "year": 364}


def season_features(series: Series) -> Features:
    dates = series.panel.dates
    tomorrow = dates + pd.offsets.BDay()
    size = np.abs(series.gap) + np.abs(series.residual) / 2 + 2 * np.nan_to_num(series.relative_volume)
    events = np.nan_to_num(np.maximum(series.relative(size) - 1.5, 0)) / 2
    week_of_events = trailing_sum(events, 5).clip(0)

    def days_ago(values: Array, days: int) -> Array:
        rows = dates.get_indexer(tomorrow - pd.Timedelta(days=days))
        return np.where(rows[:, None] >= 0, values[rows], 0)

    for name, days in PERIOD_DAYS.items():
        yield f"{name}_ago", days_ago(events, days)
        yield f"{name}_ago_other_week", days_ago(events, days - 7) + days_ago(events, days + 7)
        yield f"{name}_ago_other_day", days_ago(events, days - 1) + days_ago(events, days + 1)
        yield f"{name}_ago_week_ahead", days_ago(week_of_events, days - 6) / 2
    yield "half_year_ago", days_ago(events, 182) + days_ago(events, 273)
    for half_life in (10, 60):
        yield f"latest_event_{half_life}", decayed_peak(events, half_life)

    residual = np.nan_to_num(series.residual)
    yield "year_ago_return", days_ago(residual, 364) + days_ago(residual, 365) + days_ago(residual, 366)
    yield "year_ago_weeks", days_ago(trailing_sum(residual, 10), 357) / 3

    month_end = tomorrow + pd.offsets.MonthEnd(0) + pd.Timedelta(days=1)
    calendar = {
        "is_monday": dates.day_of_week == 0,
        "is_friday": dates.day_of_week == 4,
        "is_before_month_end": np.busday_count(tomorrow.to_numpy("M8[D]"), month_end.to_numpy("M8[D]")) <= 1,
        "is_before_month_start": tomorrow.day <= 2,
    }
    for name, flags in calendar.items():
        yield name, np.broadcast_to(flags[:, None], events.shape)
