"""Where a fit's data ends and a feature's begins. Both are functions of the date alone."""

import pandas as pd

from storage.errors import DataError

PERIODS = {"daily": "D", "weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}
# Long enough for the features that look a year back, and for the averages that those are made from.
WARM_UP = pd.DateOffset(months=18)


def period_start(day: pd.Timestamp, refit: str) -> pd.Timestamp:
    return day.to_period(PERIODS[refit]).start_time


def warm_up_start(day: pd.Timestamp) -> pd.Timestamp:
    """The first date that the day's features are computed from. All days of a year share it."""
    return period_start(day, "yearly") - WARM_UP


def last_session_before(sessions: pd.DatetimeIndex, day: pd.Timestamp) -> pd.Timestamp:
    if sessions[0] >= day:
        raise DataError(
            f"The prices begin on {sessions[0]:%Y-%m-%d}, which leaves nothing before {day:%Y-%m-%d} to fit on: "
            "give a longer history or a later date."
        )
    return sessions[sessions < day][-1]
