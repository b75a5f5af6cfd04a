"""Gives each text to the first session whose forecast may use it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.tables import Ref
from storage.vectors import text_keys
from tasks.arrays.grid import Array
from tasks.embed.deadline import Deadline, first_sessions

READ_ROWS = 65_536
# What pools texts into a row of DAILY_TEXT.
DAILY_KEY = ["date", "ticker", "is_after_close"]
LAST_MICROSECOND = 999_999


@dataclass(frozen=True)
class Texts:
    """The news's texts, in its order, with their keys in the vector store."""

    column: pa.LargeStringArray
    keys: Array

    @classmethod
    def of(cls, news: Ref) -> Texts:
        with pq.ParquetFile(news.path) as file:
            parts = [batch["text"].fill_null("") for batch in file.iter_batches(READ_ROWS, columns=["text"])]
        keys = text_keys(text for part in parts for text in part.to_pylist())
        return cls(pa.chunked_array(parts, pa.string()).cast(pa.large_string()).combine_chunks(), keys)

    def written_rows(self) -> Array:
        is_blank = pc.or_(pc.utf8_is_space(self.column), pc.equal(self.column, ""))
        return np.flatnonzero(~is_blank.to_numpy(zero_copy_only=False))

    def distinct(self, rows: Array) -> Array:
        """The first of `rows` for each text."""
        return rows[~pd.Index(self.keys[rows]).duplicated()]

    def chunks(self, rows: Array, size: int) -> Iterator[list[str]]:
        for start in range(0, len(rows), size):
            yield self.column.take(rows[start : start + size]).to_pylist()


@dataclass(frozen=True)
class Headlines:
    """`table` has the DAILY_KEY, `published_at`, `key` and `row` in `texts`, and is sorted in that order."""

    texts: Texts
    table: pd.DataFrame
    outside_calendar: int

    def rows(self, cutoff: pd.Timestamp | None = None) -> Array:
        table = self.table if cutoff is None else self.table[self.table["date"] <= cutoff]
        rows: Array = table["row"].to_numpy()
        return rows

    def only(self, is_kept: Array) -> Headlines:
        return replace(self, table=self.table[is_kept])


def date_headlines(news: Ref, sessions: Ref, deadline: Deadline) -> Headlines:
    """A text that a ticker has several times in a session counts once."""
    texts, schedule = Texts.of(news), deadline.schedule(sessions)
    table = news.read(["ticker", "published_at", "first_seen"])
    table = table.assign(ticker=table["ticker"].astype("category"), key=texts.keys, row=np.arange(len(table)))
    table = table.iloc[texts.written_rows()]
    positions = first_sessions(table["published_at"], table.pop("first_seen"), schedule)
    # Before the calendar's first deadline, nothing tells which session came next.
    is_inside = (table["published_at"] >= schedule["deadline"].iloc[0]).to_numpy() & (positions < len(schedule))
    table, own = table[is_inside], schedule.iloc[positions[is_inside]]
    table = table.assign(date=own["date"].array, is_after_close=_earliest(table["published_at"]) >= own["close"].array)
    table = table.sort_values([*DAILY_KEY, "published_at", "key"]).drop_duplicates(["date", "ticker", "key"])
    return Headlines(texts, table, int((~is_inside).sum()))


def _earliest(published_at: pd.Series) -> pd.Series:
    """A text with a date and no time may be from the start of its day."""
    return published_at.mask(published_at.dt.microsecond == LAST_MICROSECOND, published_at - pd.Timedelta(days=1))
