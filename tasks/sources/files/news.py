"""Reads the user's news files into one table of texts."""

import html
import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.export import GUARD
from storage.notes import Finding, Note, note, note_rows, quality_table, warning
from storage.schemas.text import NEWS
from storage.tables import conform
from tasks.sources.files import limits
from tasks.sources.files.dates import DAY_SECONDS, ZONES, is_date, read_dates, read_stamp
from tasks.sources.files.header import Header, find_news_header
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.reading import (
    UNREADABLE_FILE,
    UNREADABLE_ROW,
    Table,
    check_columns_found,
    find_tables,
    read_each,
    undated_rows,
    warnings_of,
)
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.files.sheet import Body, Sheet
from tasks.sources.files.subjects import MARKET, Subjects

NO_TEXT = ("", "nan", "null", "None", "N/A", "#N/A")
REST_OF_DAY = pd.Timedelta(days=1) - pd.Timedelta(microseconds=1)
REPEAT_SPAN = pd.Timedelta(days=3)
# Terminal colours, control characters, and the tags with which search pages mark up a headline.
MARKUP = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]|</?(b|i|em|strong)>")
ENTITY = re.compile(r"&#?\w{1,7};")


@dataclass(frozen=True)
class NewsTable:
    label: str
    header: Header
    texts: pd.DataFrame
    findings: list[Finding]


def read_news_files(
    files: UserFiles, members: pa.Table, exchange_zone: str, columns: ColumnSettings, settings: FileSettings
) -> Outputs:
    subjects = Subjects(members)

    def read(name: str, sheets: list[Sheet]) -> tuple[list[NewsTable], list[Note]]:
        found, notes = find_tables(sheets, name, lambda sheet: find_news_header(sheet, columns))
        return [_read_table(name, table, subjects, exchange_zone, settings) for table in found], notes

    tables, findings, notes = [], [], files.ignored_notes()
    for _, result in read_each(files, "Reading news", settings.encodings, read):
        if isinstance(result, DataError):
            findings.append(Finding(None, UNREADABLE_FILE, "skipped", str(result)))
        else:
            tables += result[0]
            notes += result[1]
    if not tables:
        raise DataError(f"No news was read. {findings[0].detail}")
    check_columns_found(columns, ["text"], [table.header for table in tables])
    findings += [finding for table in tables for finding in table.findings]

    texts = pd.concat([table.texts for table in tables], ignore_index=True)
    is_kept = texts["ticker"].isin([MARKET, *subjects.tickers])
    news = _without_repeats(texts[is_kept])
    notes += _count_texts(news, int(is_kept.sum()) - len(news), texts[~is_kept], exchange_zone)
    if general := [table.label for table in tables if set(table.texts["ticker"]) == {MARKET}]:
        notes.append(note("market news", files=general))
    news = news.assign(ticker=news["ticker"].mask(news["ticker"] == MARKET), first_seen=None)
    return {
        "news": conform(news, NEWS),
        "quality": quality_table(findings),
        "notes": note_rows(warnings_of(findings) + _unused_files(tables, subjects) + notes),
    }


def _without_repeats(texts: pd.DataFrame) -> pd.DataFrame:
    """A row is judged by earlier rows alone. A headline that comes back after a pause is news again."""
    texts = texts.sort_values(["published_at", "ticker", "text"])
    pause = texts.groupby(["ticker", "text"], sort=False)["published_at"].diff()
    return texts[~(pause <= REPEAT_SPAN)]


def _read_table(name: str, table: Table, subjects: Subjects, exchange_zone: str, settings: FileSettings) -> NewsTable:
    header = table.header
    body = table.sheet.body(header.start, len(header.cells))
    cells = body.text(header.roles["text"])
    longest = pc.max(pc.utf8_length(cells)).as_py() or 0
    limits.check_limit("a text", longest, limits.MAX_TEXT_LENGTH, "characters", "shorten it, or check columns.text")
    published = publication_times(header, body, exchange_zone, settings)
    dropped = undated_rows(header, body, np.where(published.isna(), np.nan, 0))
    distinct = cells.dictionary_encode()
    texts = pd.array(list(map(_clean_text, distinct.dictionary.to_pylist())), "str").take(distinct.indices.to_numpy())
    frame = pd.DataFrame({"text": texts, "published_at": published})
    frame["ticker"] = pd.Series(subjects.of_rows(name, table, body), dtype=object)
    frame = frame[published.notna()]
    has_text = ~frame["text"].isin(NO_TEXT)
    dropped += [f"{body.place(position)}: no text" for position in frame.index[~has_text]]
    findings = [Finding(None, UNREADABLE_ROW, "dropped", f"{table.label}, {reason}") for reason in dropped]
    return NewsTable(table.label, header, frame[has_text].explode("ticker"), findings)


def _clean_text(text: str) -> str:
    """One spelling of each text, whatever system saved it, and without the quote that guards a spreadsheet."""
    text = ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", GUARD.sub("", text)))
    return " ".join(unicodedata.normalize("NFC", text).split())


def _unused_files(tables: list[NewsTable], subjects: Subjects) -> list[Note]:
    """A table that is left out whole may be the market's news under a name that doesn't say so."""
    known = {MARKET, *subjects.tickers}
    labels = [
        table.label
        for table in tables
        if "ticker" not in table.header.roles and len(table.texts) and known.isdisjoint(table.texts["ticker"])
    ]
    return [warning("news file not used", files=labels)] if labels else []


def _count_texts(kept: pd.DataFrame, repeats: int, others: pd.DataFrame, exchange_zone: str) -> list[Note]:
    """Notes of how many texts were read, and how many were about tickers that are no members."""

    def last_day(texts: pd.DataFrame) -> pd.Timestamp | None:
        return (
            texts["published_at"].max().tz_convert(exchange_zone).tz_localize(None).normalize() if len(texts) else None
        )

    notes = [note("texts read", last_day(kept), count=len(kept), repeats=repeats)]
    if len(others):
        tickers = others["ticker"].value_counts().index.tolist()
        notes.append(note("texts of others", last_day(others), count=len(others), tickers=tickers))
    return notes


def publication_times(header: Header, body: Body, exchange_zone: str, settings: FileSettings) -> pd.DatetimeIndex:
    """Each row's time in UTC, or NaT. A doubtful time is the later one, so that no forecast sees a text early.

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
    times = body.text(header.roles["time"]).to_pylist()
    return pa.array(map(_join_date_and_time, dates.to_pylist(), times, strict=True), pa.string())


def _join_date_and_time(date: str, time: str) -> str:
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
    """The time zone that a header states, as in `Date (UTC)` or `time_kst`."""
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
