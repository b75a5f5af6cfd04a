"""Where a fit's data ends and a feature's begins. Both are functions of the date alone."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import DataError
from storage.schemas.fit import HINDSIGHT

PERIODS = {"daily": "D", "weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}
# Long enough for the features that look a year back, and for the averages that those are made from.
WARM_UP = pd.DateOffset(months=18)


def period_start[Day: (pd.Timestamp, pd.DatetimeIndex)](day: Day, refit: str) -> Day:
    return day.to_period(PERIODS[refit]).start_time


def warm_up_start[Day: (pd.Timestamp, pd.DatetimeIndex)](day: Day) -> Day:
    """The first date that the day's features are computed from. All days of a year share it."""
    return period_start(day, "yearly") - WARM_UP


def last_session_before(sessions: pd.DatetimeIndex, day: pd.Timestamp) -> pd.Timestamp:
    if sessions[0] >= day:
        raise DataError(
            f"The prices begin on {sessions[0]:%Y-%m-%d}, which leaves nothing before {day:%Y-%m-%d} to fit on: "
            "give a longer history or a later date."
        )
    return sessions[sessions < day][-1]


def without_hindsight(rows: pa.Table, is_known: pa.ChunkedArray) -> pa.Table:
    """The panel's rows, with what later bars decide only where `is_known`."""
    columns = [
        pc.if_else(is_known, rows[name], None) if name in HINDSIGHT else rows[name] for name in rows.column_names
    ]
    return pa.table(columns, rows.column_names)
