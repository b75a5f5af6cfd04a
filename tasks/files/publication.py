"""When each text was published. Where that is in doubt it is the later time, so that no forecast sees a text early."""

import re
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from tasks.files.dates import DAY_SECONDS, read_dates
from tasks.files.header import Header
from tasks.files.settings import FileSettings
from tasks.files.sheet import Body
from tasks.files.stamps import ZONES, is_date, read_stamp

REST_OF_DAY = pd.Timedelta(days=1) - pd.Timedelta(microseconds=1)


def publication_times(header: Header, body: Body, exchange_zone: str, settings: FileSettings) -> pd.DatetimeIndex:
    """In UTC, with NaT where a row has no date.

    Midnight stands for "no time given" row by row, so that what a file gains later can't move an earlier text.
    """
    dates = read_dates(_stamp_cells(header, body), settings.date_order)
    microseconds = (np.nan_to_num(dates.days) * DAY_SECONDS + dates.seconds) * 1e6
    written = pd.DatetimeIndex(microseconds.round().astype("datetime64[us]")).where(~np.isnan(dates.days))
    has_time = dates.seconds != 0
    written = written.where(has_time, written + REST_OF_DAY)

    unstated = _zone_in_header(header) or settings.news_timezone or exchange_zone
    moments = _to_utc(written, unstated)
    for zone in set(dates.zones) - {None}:
        stated = _to_utc(written, _as_zone(zone))
        moments = moments.where(dates.zones != zone, stated)

    # A day without a time ends no earlier than the exchange's does, also where its midnight was converted to UTC.
    local = moments.tz_convert(exchange_zone).tz_localize(None)
    day_end = _to_utc(written.where(~has_time, local + REST_OF_DAY), exchange_zone)
    is_whole_day = ~has_time | (local == local.normalize())
    return moments.where(~(is_whole_day & (day_end > moments)), day_end)


def _stamp_cells(header: Header, body: Body) -> pa.Array:
    dates = body.text(header.roles["date"])
    if "time" not in header.roles:
        return dates
    return pa.array(map(_join, dates.to_pylist(), body.text(header.roles["time"]).to_pylist()), pa.string())


def _join(date: str, time: str) -> str:
    if read_stamp(date).seconds:
        return date
    if len(time) > 9 and is_date(time):
        return time
    day = re.sub(r"[T ]0?0:00(:00(\.0+)?)?$", "", date)
    joined = (
        day + " " + re.sub(r"^(\d\d?)(\d\d)(\d\d)$|^(\d\d)(\d\d)$", lambda m: ":".join(filter(None, m.groups())), time)
    )
    return joined if is_date(joined) else date


def _zone_in_header(header: Header) -> tzinfo | str | None:
    """As in `Date (UTC)` or `time_kst`."""
    names = " ".join(header.cells[header.roles[role]] for role in ("date", "time") if role in header.roles).lower()
    if offset := re.search(r"(?:utc|gmt) ?([+-])(\d\d?)(?::?(\d\d))?", names):
        return _as_zone(int(offset[1] + "1") * (int(offset[2]) * 60 + int(offset[3] or 0)))
    # A column headed EST is New York's time all year.
    words = ["et" if word in ("est", "edt") else word for word in re.findall("[a-z]{2,}", names)]
    return next((_as_zone(ZONES[word]) for word in words if word in ZONES), None)


def _as_zone(zone: int | str) -> tzinfo | str:
    return zone if isinstance(zone, str) else timezone(timedelta(minutes=zone))


def _to_utc(times: pd.DatetimeIndex, zone: tzinfo | str) -> pd.DatetimeIndex:
    return times.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").tz_convert("UTC")
