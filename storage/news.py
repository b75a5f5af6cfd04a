"""The news store: each collection adds one file, which is never rewritten."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from filelock import FileLock

from storage.errors import StoreError
from storage.schemas.stores import STORED_NEWS, VISITS
from storage.tables import conform
from storage.versioned import read_versioned, revision_of, write_versioned

FORMAT = 1
# Feeds re-date a story when they touch it up, but a weekly column's title is news again.
SAME_STORY = pd.Timedelta(days=3)


class Visit(NamedTuple):
    visited_at: datetime
    read_at: datetime  # earlier than `visited_at` after a failure


@dataclass(frozen=True)
class NewsStore:
    folder: Path

    @classmethod
    def of(cls, pipeline_folder: Path) -> NewsStore:
        return cls(pipeline_folder / "news")

    def files(self) -> list[str]:
        """The names of the story files, oldest first."""
        return sorted(path.name for path in self.folder.glob("stories/*.parquet"))

    def describe(self) -> list[dict[str, str]]:
        """The rows of NEWS_FILES."""
        return [{"name": file, "revision": revision_of(self.folder / "stories" / file)} for file in self.files()]

    def read(self, files: list[str], columns: list[str]) -> tuple[pa.Table, list[str]]:
        """The stories, and what is wrong with any file that had to be left out."""
        tables, problems = [STORED_NEWS.empty_table().select(columns)], []
        for file in files:
            try:
                tables.append(read_versioned(self.folder / "stories" / file, FORMAT, columns).select(columns))
            except StoreError as error:
                problems.append(str(error))
        return pa.concat_tables(tables), problems

    def add(self, stories: pd.DataFrame) -> int:
        """Keep the stories not seen before, and count them. They have all of STORED_NEWS but the fingerprint."""
        if stories.empty:
            return 0
        keys = stories["ticker"].fillna("") + "\n" + stories["text"].str.casefold()
        stories = stories.assign(fingerprint=pd.array([xxhash.xxh3_64_intdigest(k.encode()) for k in keys], "uint64"))
        table = conform(stories, STORED_NEWS)
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            known, _ = self.read(self.files(), ["fingerprint", "published_at"])
            table = table.filter(_is_new(table, known.filter(pc.is_in(known["fingerprint"], table["fingerprint"]))))
            if table.num_rows:
                name = f"{stories['first_seen'].min():%Y-%m-%dT%H%M%S}-{uuid.uuid4().hex[:8]}.parquet"
                write_versioned(self.folder / "stories" / name, table, FORMAT)
        return int(table.num_rows)

    def visits(self, feed: str) -> dict[str, Visit]:
        try:
            rows = read_versioned(self._visits_path(feed), FORMAT).to_pylist()
        except StoreError:
            # Visits only set whose turn it is, so a missing or damaged file starts the round again.
            return {}
        # Older files have no `read_at`.
        return {row["ticker"]: Visit(row["visited_at"], row.get("read_at", row["visited_at"])) for row in rows}

    def save_visits(self, feed: str, visits: dict[str, Visit]) -> None:
        table = pa.Table.from_pylist(
            [{"ticker": ticker, **visit._asdict()} for ticker, visit in visits.items()], VISITS
        )
        write_versioned(self._visits_path(feed), table, FORMAT)

    def _visits_path(self, feed: str) -> Path:
        return self.folder / "visits" / f"{xxhash.xxh3_64_hexdigest(feed.encode())}.parquet"


def _is_new(stories: pa.Table, known: pa.Table) -> list[bool]:
    seen: dict[int, list[pd.Timestamp | None]] = {}
    for story in known.to_pylist():
        seen.setdefault(story["fingerprint"], []).append(story["published_at"])
    flags = []
    for story in stories.select(known.column_names).to_pylist():
        time, times = story["published_at"], seen.setdefault(story["fingerprint"], [])
        flags.append(all(time and other and abs(time - other) > SAME_STORY for other in times))
        times.append(time)
    return flags
