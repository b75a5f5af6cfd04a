"""Reads a column of dates, with one order of day, month and year for all of it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from storage.errors import DataError
from tasks.files.sheet import as_text
from tasks.files.stamps import NO_STAMP, ORDERS, Stamp, read_stamp
from tasks.grid import Array

DAY_SECONDS = 86_400
YMD, DMY, MDY = range(3)
FRIDAY, SUNDAY = 1, 3  # days since 1970, modulo 7


@dataclass(frozen=True)
class Dates:
    """A value for each row. `days` counts from 1970, and is NaN where the cell is no date."""

    days: Array
    seconds: Array
    zones: Array
    order: str


def read_dates(cells: pa.Array, date_order: str) -> Dates:
    distinct = as_text(cells).dictionary_encode()
    texts = distinct.dictionary.to_pylist()
    stamps = [read_stamp(text) for text in texts]
    days = np.array([stamp.days for stamp in stamps], float).reshape(-1, len(ORDERS))
    is_open = np.array([not stamp.is_plain and stamp.days != NO_STAMP.days for stamp in stamps], bool)
    order = YMD
    if is_open.any():
        order = _find_order([texts[row] for row in np.flatnonzero(is_open)], days[is_open], date_order)
        _check_half_converted(days[~is_open, order], days[is_open, order])
    rows = distinct.indices.to_numpy()
    seconds, zones = _clocks(stamps)
    return Dates(days[rows, order], seconds[rows], zones[rows], ORDERS[order])


def read_days(cells: pa.Array, date_order: str) -> tuple[Array, str]:
    """Each bar's local day, and the order in which the dates are written."""
    if pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            days = cells.cast(pa.date32()).view(pa.int32()).to_numpy(zero_copy_only=False).astype(float)
            return np.where(np.abs(days) < 80_000, days, np.nan), "ymd"
    dates = read_dates(cells, date_order)
    return dates.days + _is_eastern_midnight(dates), dates.order


def _clocks(stamps: list[Stamp]) -> tuple[Array, Array]:
    return np.array([stamp.seconds for stamp in stamps], float), np.array([stamp.zone for stamp in stamps], object)


def _find_order(texts: list[str], days: Array, setting: str) -> int:
    is_real = ~np.isnan(days)
    fitting: list[int] = np.flatnonzero(is_real.sum(axis=0) == is_real.sum(axis=0).max()).tolist()
    if YMD in fitting:
        # Taking the day for the year puts neighbouring rows years apart.
        near = (np.abs(np.diff(days, axis=0)) <= 7).sum(axis=0)
        best = near[fitting].max()
        if best >= 2 and near[YMD] * 2 < best:
            fitting.remove(YMD)
        elif best >= 2 and all(near[order] * 2 < best for order in fitting if order != YMD):
            fitting = [YMD]
    if setting != "auto" and ORDERS.index(setting) in fitting:
        return ORDERS.index(setting)
    day_first, month_first = is_real[:, DMY] & ~is_real[:, MDY], is_real[:, MDY] & ~is_real[:, DMY]
    if YMD not in fitting and day_first.any() and month_first.any():
        raise DataError(
            f"{texts[day_first.argmax()]!r} has the day first and {texts[month_first.argmax()]!r} the month: "
            "write all its dates one way."
        )
    differs = (np.nan_to_num(days[:, fitting]) != np.nan_to_num(days[:, fitting[:1]])).any(axis=1)
    if differs.any():
        choices = " or ".join(ORDERS[order] for order in fitting)
        raise DataError(
            f"its dates, such as {texts[differs.argmax()]!r}, don't show which part is the day and which the month: "
            f"set files.date_order to {choices}."
        )
    return fitting[0]


def _check_half_converted(converted: Array, written: Array) -> None:
    """A spreadsheet in the other locale turns 01/02 into the wrong date, and leaves 13/02 as text."""

    def days_of_month(days: Array) -> Array:
        dates = days[~np.isnan(days)].astype("datetime64[D]")
        return (dates - dates.astype("datetime64[M]")).astype(int) + 1

    if np.isnan(converted).all() or not days_of_month(converted).max() <= 12 < days_of_month(written).min():
        return
    if np.nanmax(np.abs(np.diff(converted)), initial=0) > 27 and np.nanmin(converted) < np.nanmax(written):
        raise DataError(
            "a spreadsheet has converted only its dates up to the 12th, which swaps their day and month: "
            "use the file as it was downloaded."
        )


def _is_eastern_midnight(dates: Dates) -> bool:
    """Whether the bars' local midnights were converted to UTC, which east of Greenwich is the day before."""
    is_read = ~np.isnan(dates.days)
    seconds, weekdays = dates.seconds[is_read], dates.days[is_read] % 7
    is_utc_evening = (dates.zones[is_read] == 0) & (seconds >= 13 * 3600) & (seconds % 1800 == 0)
    is_tokyo = (seconds == 15 * 3600).all()
    return bool(is_utc_evening.all() and FRIDAY not in weekdays and (SUNDAY in weekdays or is_tokyo))
