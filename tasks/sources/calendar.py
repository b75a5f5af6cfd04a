"""The exchange's sessions as a table, since some calendars take seconds to build, and the questions asked of it."""

from datetime import date, datetime
from functools import cache
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from pandas.tseries.holiday import Holiday, next_monday

from storage.cache import Outputs
from storage.errors import SettingsError
from storage.schemas.market import SESSIONS
from storage.tables import Ref, conform
from tasks.stage import stage

FIRST_DAY = pd.Timestamp("1990-01-01")
# Korean holidays that exchange_calendars has as sessions. Constitution Day was restored in 2026, and moves from a
# weekend to the Monday. The law fixes the day of the National Assembly's election.
CONSTITUTION_DAY = Holiday("Constitution Day", month=7, day=17, start_date="2026-01-01", observance=next_monday)
KOREAN_ELECTIONS = [date(2028, 4, 12)]


@stage("calendar", libraries=("exchange_calendars",))
def list_sessions(calendar: str, extra_closures: list[date], last_year: int) -> Outputs:
    """The exchange's sessions, with their opening and closing times."""
    exchange = _exchange(calendar, last_year)
    closures = list(extra_closures)
    if exchange.name == "XKRX":
        closures += [*CONSTITUTION_DAY.dates(exchange.first_session, exchange.last_session).date, *KOREAN_ELECTIONS]
    schedule = exchange.schedule.drop(index=pd.to_datetime(closures), errors="ignore")
    sessions = conform(schedule.rename_axis("date").reset_index(), SESSIONS)
    return {"sessions": sessions.replace_schema_metadata({"timezone": str(exchange.tz)})}


@cache
def _exchange(calendar: str, last_year: int) -> Any:
    """The library's calendar over all the years that it covers, built once for a process's runs and homes."""
    import exchange_calendars as calendars

    if calendar not in calendars.get_calendar_names():
        raise SettingsError(f"calendar: {calendar!r} is not a known exchange. Use a code such as XNYS, XKRX or XTKS.")
    # Only the class knows its bounds, and the library gives it out only as an instance.
    kind = type(calendars.get_calendar(calendar, start="2023-01-01", end="2023-02-01"))
    last_day = pd.Timestamp(last_year, 12, 31)
    return kind(start=max(kind.bound_min() or FIRST_DAY, FIRST_DAY), end=min(kind.bound_max() or last_day, last_day))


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
