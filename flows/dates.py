"""Which session a run is for."""

from datetime import date

import pandas as pd

from flows.inputs import Inputs
from flows.live import latest_finished_session
from flows.run import Run, Stopped
from storage.errors import DataError, SettingsError
from storage.forecasts import ForecastStore
from storage.tables import Ref
from tasks.calendar.sessions import exchange_timezone, last_closed_session
from tasks.history.last_day import check_last_day


def parse_day(text: str, name: str) -> pd.Timestamp | None:
    try:
        return pd.Timestamp(date.fromisoformat(text)).as_unit("us") if text else None
    except ValueError:
        raise SettingsError(f"{name} can't be {text!r}: write a date as YYYY-MM-DD.") from None


def session_to_fetch(run: Run, sessions: Ref, asked: pd.Timestamp | None) -> pd.Timestamp:
    """By the clock and the calendar, never by the schedule or the data: an outage must not pass for a holiday."""
    days = pd.DatetimeIndex(sessions.read(["date"])["date"])
    if asked is not None:
        return days[max(days.searchsorted(asked, side="right") - 1, 0)]
    latest = latest_finished_session(sessions, run.now, run.config.source)
    today = pd.Timestamp(run.now).tz_convert(exchange_timezone(sessions)).tz_localize(None).normalize()
    published = {publication.as_of for publication in ForecastStore(run.pipeline.folder).publications()}
    if today not in days and latest in published and not (run.is_trial or run.config.prices):
        raise Stopped(
            f"No new session: the exchange is closed on {today:%Y-%m-%d}, and {latest:%Y-%m-%d} is published."
        )
    return latest


def session_to_forecast(run: Run, inputs: Inputs, asked: pd.Timestamp | None, fetched: pd.Timestamp) -> pd.Timestamp:
    """The last session with trading on or before the day asked for."""
    first, last = inputs.days[0], inputs.days[-1]
    is_named = asked is not None or not run.config.prices
    wanted = max(fetched, asked or fetched) if is_named else last_closed_session(inputs.sessions, run.now)
    if wanted < first or (is_named and fetched > last):
        raise DataError(
            f"The prices run from {first:%Y-%m-%d} to {last:%Y-%m-%d}, so {wanted:%Y-%m-%d} is not in them."
        )
    as_of = inputs.days[inputs.days <= wanted][-1]
    if run.config.prices and as_of == last:
        bars, allowed = inputs.prices["bars"], run.config.source.max_missing_share
        check_last_day(bars, inputs.panel, inputs.members, inputs.sessions, run.now, allowed)
    if is_named and as_of < wanted:
        run.note(f"Nothing traded on {wanted:%Y-%m-%d}, so the forecast is from the close of {as_of:%Y-%m-%d}.")
    elif not is_named and as_of < wanted:
        age = (run.now.date() - as_of.date()).days
        run.warn(f"The prices end on {as_of:%Y-%m-%d}, {age:,} days ago: the last session was {wanted:%Y-%m-%d}.")
    return as_of
