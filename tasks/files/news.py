"""Reads the user's news files into one table of texts."""

import html
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.export import GUARD
from storage.schemas.common import notes_table
from storage.schemas.text import NEWS
from storage.tables import conform
from tasks.files import limits
from tasks.files.header import Header, find_news_header
from tasks.files.listing import UserFiles
from tasks.files.publication import publication_times
from tasks.files.reading import (
    UNREADABLE_FILE,
    UNREADABLE_ROW,
    Finding,
    Table,
    check_columns_found,
    find_tables,
    quality_table,
    read_each,
    undated_rows,
    warnings_of,
)
from tasks.files.settings import ColumnSettings, FileSettings
from tasks.files.subjects import MARKET, Subjects
from tasks.wording import name_some

NO_TEXT = ("", "nan", "null", "None", "N/A", "#N/A")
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
    files: UserFiles, members: pa.Table, timezone: str, columns: ColumnSettings, settings: FileSettings
) -> Outputs:
    subjects = Subjects(members)

    def read(name: str, path: Path) -> tuple[list[NewsTable], list[str]]:
        found, notes = find_tables(path, name, settings.encodings, lambda sheet: find_news_header(sheet, columns))
        return [_read_table(name, table, subjects, timezone, settings) for table in found], notes

    tables, findings, notes = [], [], files.ignored_notes()
    for _, result in read_each(files, "Reading news", read):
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
    notes += _account(tables, Counter(texts.loc[~is_kept, "ticker"]), len(news), int(is_kept.sum()) - len(news))
    news = news.assign(ticker=news["ticker"].mask(news["ticker"] == MARKET), first_seen=None)
    return {
        "news": conform(news, NEWS),
        "quality": quality_table(findings),
        "notes": notes_table(notes, warnings_of(findings) + _unplaced(tables, subjects)),
    }


def _without_repeats(texts: pd.DataFrame) -> pd.DataFrame:
    """A row is judged by earlier rows alone. A headline that comes back after a pause is news again."""
    texts = texts.sort_values(["published_at", "ticker", "text"])
    pause = texts.groupby(["ticker", "text"], sort=False)["published_at"].diff()
    return texts[~(pause <= REPEAT_SPAN)]


def _read_table(name: str, table: Table, subjects: Subjects, timezone: str, settings: FileSettings) -> NewsTable:
    header = table.header
    body = table.sheet.body(header.start, len(header.cells))
    cells = body.text(header.roles["text"])
    longest = pc.max(pc.utf8_length(cells)).as_py() or 0
    limits.check_limit("a text", longest, limits.MAX_TEXT_LENGTH, "characters", "shorten it, or check columns.text")
    published = publication_times(header, body, timezone, settings)
    dropped = undated_rows(header, body, np.where(published.isna(), np.nan, 0))
    frame = pd.DataFrame({"text": pd.array(list(map(_tidy, cells.to_pylist())), "str"), "published_at": published})
    frame["ticker"] = pd.Series(subjects.of_rows(name, table, body), dtype=object)
    frame = frame[published.notna()]
    has_text = ~frame["text"].isin(NO_TEXT)
    dropped += [f"{body.place(position)}: no text" for position in frame.index[~has_text]]
    findings = [Finding(None, UNREADABLE_ROW, "dropped", f"{table.label}, {reason}") for reason in dropped]
    return NewsTable(table.label, header, frame[has_text].explode("ticker"), findings)


def _tidy(text: str) -> str:
    """One spelling of each text, whatever system saved it, and without the quote that guards a spreadsheet."""
    text = ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", GUARD.sub("", text)))
    return " ".join(unicodedata.normalize("NFC", text).split())


def _unplaced(tables: list[NewsTable], subjects: Subjects) -> list[str]:
    """A table that is left out whole may be the market's news under a name that doesn't say so."""
    known = {MARKET, *subjects.tickers}
    labels = [
        table.label
        for table in tables
        if "ticker" not in table.header.roles and len(table.texts) and known.isdisjoint(table.texts["ticker"])
    ]
    if not labels:
        return []
    return [
        f"Not used, since neither the name nor a column gives a ticker of this run: {name_some(labels)}. "
        "Name such a file for its ticker or market.csv, or set columns.ticker."
    ]


def _account(tables: list[NewsTable], strangers: Counter[str], kept: int, repeats: int) -> list[str]:
    notes = [f"Read {kept:,} texts from files" + (f", leaving out {repeats:,} repeats." if repeats else ".")]
    if general := [table.label for table in tables if set(table.texts["ticker"]) == {MARKET}]:
        notes.append(f"Taken as news of the whole market, since no ticker is named: {name_some(general)}.")
    if strangers:
        names = name_some([ticker for ticker, _ in strangers.most_common()])
        notes.append(f"Left out {strangers.total():,} texts about tickers that aren't in this run: {names}.")
    return notes
