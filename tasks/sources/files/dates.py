"""Reads dates and times: each cell as far as it shows, and then a column with one order of day, month and year."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from storage.errors import DataError
from tasks.arrays.grid import Array
from tasks.sources.files.sheet import as_text

DAY_SECONDS = 86_400
# In seconds of the day: a midnight that was moved west by up to 11 hours, and Tokyo's in UTC.
EARLIEST_MIDNIGHT, TOKYO_MIDNIGHT, HALF_HOUR = 13 * 3600, 15 * 3600, 1800
YMD, DMY, MDY = range(3)
FRIDAY, SUNDAY = 1, 3  # days since 1970, modulo 7
ORDERS = ("ymd", "dmy", "mdy")
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(MONTHS.split(), 1) for size in (3, 4, 9)}
ERA_STARTS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925}
# CST and IST are left out, since each names several zones.
ZONES: dict[str, int | str] = {
    **dict.fromkeys(("z", "utc", "gmt"), 0),
    **dict.fromkeys(("kst", "jst"), 540),
    **{"est": -300, "edt": -240, "cdt": -300, "pst": -480, "pdt": -420, "cet": 60, "cest": 120, "hkt": 480},
    **{"et": "America/New_York", "ct": "America/Chicago", "pt": "America/Los_Angeles"},
}
UNIX_EPOCH, SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
YEARS = range(1800, 2200)
# Before 1973 it has too few digits to be known by one cell.
UNIX_TIME = re.compile(r"-?\d{7,19}(\.0+)?")
UNITS_PER_SECOND = (10**9, 10**6, 10**3, 1)
MAX_UNIX_DAYS = 80_000

WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?|\([月火水木金土日월화수목금토일]\)|.(曜日|요일)")
CLOCK = re.compile(
    r"(?:t|\bat )?(?P<before>오전|오후|午前|午後)? ?(?<!\d)(?P<hour>\d\d?)(?::|시 ?|時)(?P<minute>\d\d?)[분分]?"
    r"(?::? ?(?P<second>\d\d(?:\.\d+)?)[초秒]?)? ?(?:(?P<after>[ap])\.?m\b\.?)? ?\(?(?P<zone>[a-z]{1,4}\b)?\)? ?"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?![\d/.-]))?"
)
PACKED = re.compile(r"^((?:19|20)\d{6})[t ]?(\d\d)(\d\d)(\d\d)?(?=z?$)")


class Stamp(NamedTuple):
    # Days since 1970 under each of ORDERS, or None where that order gives no real date.
    days: tuple[int | None, ...]
    seconds: float = 0
    # Minutes east of Greenwich, a zone's name, or None if the text states neither.
    zone: int | str | None = None
    shows_order: bool = True


NO_STAMP = Stamp((None, None, None))


@lru_cache(maxsize=1 << 16)
def read_stamp(cell: str) -> Stamp:
    if len(cell) > 64:
        return NO_STAMP
    text = " ".join(WEEKDAY.sub(" ", unicodedata.normalize("NFKC", cell).lower()).split()).strip("'=\"")
    text = re.sub(" [—–|·] ", " ", text)
    text = PACKED.sub(lambda found: f"{found[1]} {found[2]}:{found[3]}:{found[4] or '00'}", text)
    if counted := _read_count(text):
        return counted
    if not (clock := CLOCK.search(text)):
        return _read_day(text)
    hour, half = int(clock["hour"]), clock["before"] or clock["after"]
    if half and hour <= 12:
        hour = hour % 12 + (12 if half in ("p", "오후", "午後") else 0)
    if hour > 24 or int(clock["minute"]) > 59 or (clock["zone"] and clock["zone"] not in ZONES):
        return NO_STAMP
    zone = ZONES.get(clock["zone"])
    if clock["sign"]:
        zone = int(clock["sign"] + "1") * (int(clock["hours"]) * 60 + int(clock["minutes"] or 0))
    seconds = hour * 3600 + int(clock["minute"]) * 60 + float(clock["second"] or 0)
    return _read_day(f"{text[: clock.start()]} {text[clock.end() :]}")._replace(seconds=seconds, zone=zone)


def is_date(cell: str) -> bool:
    return read_stamp(cell).days != NO_STAMP.days


def _read_count(text: str) -> Stamp | None:
    """A spreadsheet's serial day, or Unix time in seconds or in their thousandths, millionths or billionths."""
    if re.fullmatch(r"[1-7]\d{4}([.,]\d+)?", text):
        since = SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * DAY_SECONDS)) - UNIX_EPOCH
        return Stamp((since.days,) * len(ORDERS), since.seconds)
    found = re.fullmatch(r"([12]?\d{9})(\d{3}){0,3}(\.\d+)?", text)
    return _unix_stamp(int(found[1])) if found else None


@lru_cache(maxsize=1 << 16)
def _read_day(text: str) -> Stamp:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|^(\d{8})\.0+$", r"\2", text.strip(" ,-"))
    if era := re.match(r"(令和|平成|昭和|r|h) ?(\d\d?|元)", text):
        text = f"{ERA_STARTS[era[1]] + int(era[2].replace('元', '1'))}{text[era.end() :]}"
    if packed := re.fullmatch(r"(19\d\d|20\d\d)([01]\d)(\d\d)|(\d\d)(\d\d)(\d\d|\d{4})", text):
        parts = [part for part in packed.groups() if part]
    else:
        parts = re.findall(r"\d+|[^\d\-/., '年月日년월일]+", text)
    if len(parts) != 3:
        return NO_STAMP
    if (len(parts[0]) == 4 and parts[0].isdigit()) or re.search("[年년]", text):
        order = "ymd"
    elif not parts[0].isdigit():
        order = "mdy"
    elif not parts[1].isdigit():
        order = "dmy"
    else:
        return Stamp(tuple(_day_number(parts, order) for order in ORDERS), shows_order=False)
    return Stamp((_day_number(parts, order),) * len(ORDERS))


def _day_number(parts: list[str], order: str) -> int | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        century = {2: 2000 if int(year) < 69 else 1900, 4: 0}[len(year)]
        found = date(century + int(year), MONTH_NUMBERS.get(month) or int(month), int(day))
    except ValueError, KeyError, OverflowError:
        return None
    return (found - UNIX_EPOCH.date()).days if found.year in YEARS else None


@dataclass(frozen=True)
class Dates:
    """A value for each row. `days` counts from 1970, and is NaN where the cell is no date."""

    days: Array
    seconds: Array
    zones: Array
    order: str


def read_dates(cells: pa.Array, date_order: str) -> Dates:
    distinct = (cells if pa.types.is_temporal(cells.type) else as_text(cells)).dictionary_encode("encode")
    texts = as_text(distinct.dictionary).to_pylist()
    stamps = _read_unix_days(texts) or [read_stamp(text) for text in texts]
    days = np.array([stamp.days for stamp in stamps], float).reshape(-1, len(ORDERS))
    is_ambiguous = np.array([not stamp.shows_order and stamp.days != NO_STAMP.days for stamp in stamps], bool)
    order = YMD
    if is_ambiguous.any():
        order = _find_order([texts[row] for row in np.flatnonzero(is_ambiguous)], days[is_ambiguous], date_order)
        _check_half_converted(days[~is_ambiguous, order], days[is_ambiguous, order])
    rows = distinct.indices.to_numpy()
    seconds, zones = _clocks(stamps)
    return Dates(days[rows, order], seconds[rows], zones[rows], ORDERS[order])


def read_iso_days(cells: pa.Array) -> Array | None:
    """Each cell's day, if all are YYYY-MM-DD."""
    if pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            days = cells.cast(pa.date32()).view(pa.int32()).to_numpy(zero_copy_only=False).astype(float)
            return np.where(np.abs(days) < MAX_UNIX_DAYS, days, np.nan)
    return None


def read_days(cells: pa.Array, date_order: str) -> tuple[Array, str]:
    """Each bar's local day, and the order in which the dates are written."""
    if (days := read_iso_days(cells)) is not None:
        return days, "ymd"
    dates = read_dates(cells, date_order)
    return dates.days + _is_evening_before(dates), dates.order


def as_datetime(day: float) -> datetime:
    return UNIX_EPOCH + timedelta(days=day)


def _read_unix_days(texts: list[str]) -> list[Stamp]:
    """Unix time of any year and unit, if most of the column's numbers lie whole days apart. Else nothing."""
    counts = [int(text.partition(".")[0]) if re.fullmatch(r"-?\d{1,19}(\.0+)?", text) else None for text in texts]
    gaps = [later - earlier for earlier, later in pairwise(sorted({count for count in counts if count is not None}))]
    for unit in UNITS_PER_SECOND:
        if sum(gap % (unit * DAY_SECONDS) == 0 for gap in gaps) * 2 > len(gaps):
            return [
                read_stamp(text) if count is None else _unix_stamp(count // unit)
                for text, count in zip(texts, counts, strict=True)
            ]
    return []


def _unix_stamp(count: int) -> Stamp:
    day, seconds = divmod(count, DAY_SECONDS)
    return Stamp((day,) * len(ORDERS), seconds, 0) if abs(day) < MAX_UNIX_DAYS else NO_STAMP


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
    """Refuses what a spreadsheet of the other locale makes: 01/02 as the wrong date, and 13/02 left as text."""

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


def _is_evening_before(dates: Dates) -> bool:
    """Whether the bars' midnights were converted to a zone further west, so that the week runs Sunday to Thursday."""
    is_read = ~np.isnan(dates.days)
    seconds, weekdays, zones = dates.seconds[is_read], dates.days[is_read] % 7, dates.zones[is_read]
    if FRIDAY in weekdays or not ((seconds >= EARLIEST_MIDNIGHT) & (seconds % HALF_HOUR == 0)).all():
        return False
    # A few bars may lack a Monday. Their zone then shows a midnight in Tokyo or in Greenwich.
    is_midnight = (
        isinstance(zone, int) and second - 60 * zone in (TOKYO_MIDNIGHT, DAY_SECONDS)
        for zone, second in zip(zones, seconds, strict=True)
    )
    return SUNDAY in weekdays or all(is_midnight)
