"""The fit's cutoff, which is a function of the date alone."""

import pandas as pd

from storage.errors import DataError

PERIODS = {"daily": "D", "weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}


def period_start(day: pd.Timestamp, refit: str) -> pd.Timestamp:
    return day.to_period(PERIODS[refit]).start_time


def last_session_before(sessions: pd.DatetimeIndex, day: pd.Timestamp) -> pd.Timestamp:
    if sessions[0] >= day:
        raise DataError(
            f"The prices begin on {sessions[0]:%Y-%m-%d}, which leaves nothing before {day:%Y-%m-%d} to fit on: "
            "give a longer history or a later date."
        )
    return sessions[sessions < day][-1]
