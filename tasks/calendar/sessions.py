"""Questions asked of the sessions table."""

from datetime import datetime

import pandas as pd
import pyarrow.parquet as pq

from storage.errors import SettingsError
from storage.tables import Ref


def exchange_timezone(sessions: Ref) -> str:
    return str(pq.read_schema(sessions.path).metadata[b"timezone"].decode())


def last_closed_session(sessions: Ref, now: datetime) -> pd.Timestamp:
    schedule = sessions.read()
    return pd.Timestamp(schedule.loc[schedule["close"] <= now, "date"].max())


def sessions_after(sessions: Ref, days: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    """For each day, the session that comes `count` sessions later."""
    known = pd.DatetimeIndex(sessions.read(["date"])["date"])
    positions = known.searchsorted(days, side="right") + count - 1
    if len(days) and (positions.max() >= len(known) or days.min() < known[0]):
        raise SettingsError(
            f"The calendar covers {known[0]:%Y-%m-%d} to {known[-1]:%Y-%m-%d}, which is not enough to forecast "
            f"{days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}: check the dates, or upgrade exchange-calendars."
        )
    return known[positions]
