"""Splits one written date and time into its parts, leaving open what the text leaves open."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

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
    is_plain: bool = True  # whether the text shows its own order


NO_STAMP = Stamp((None, None, None))


@lru_cache(maxsize=1 << 16)
def read_stamp(cell: str) -> Stamp:
    if len(cell) > 64:
        return NO_STAMP
    text = " ".join(WEEKDAY.sub(" ", unicodedata.normalize("NFKC", cell).lower()).split()).strip("'=\"")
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
        moment, zone = SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400)), None
    elif found := re.fullmatch(r"([12]?\d{9})(\d{3}){0,3}(\.\d+)?", text):
        moment, zone = UNIX_EPOCH + timedelta(seconds=int(found[1])), 0
    else:
        return None
    since = moment - UNIX_EPOCH
    return Stamp((since.days,) * len(ORDERS), since.seconds, zone)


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
        return Stamp(tuple(_day_number(parts, order) for order in ORDERS), is_plain=False)
    return Stamp((_day_number(parts, order),) * len(ORDERS))


def _day_number(parts: list[str], order: str) -> int | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        century = {2: 2000 if int(year) < 69 else 1900, 4: 0}[len(year)]
        found = date(century + int(year), MONTH_NUMBERS.get(month) or int(month), int(day))
    except (ValueError, KeyError, OverflowError):
        return None
    return (found - UNIX_EPOCH.date()).days if found.year in YEARS else None
