"""The stages that fill the news store and read it."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.members import listing_on
from storage.news import NewsStore
from storage.schemas.common import notes_table
from storage.schemas.stores import NEWS_FILES
from storage.schemas.text import NEWS
from storage.tables import Ref
from tasks.news.collect import collect
from tasks.news.feeds import feed_name
from tasks.news.settings import FeedSettings
from tasks.stage import stage


@stage("fetch news", is_volatile=True)
def collect_news(folder: Path, members: Ref, feed: str, settings: FeedSettings, now: datetime) -> Outputs:
    """Adds one feed's headlines to the store. An outage is only a warning."""
    latest = listing_on(members.read(), pd.Timestamp.max)
    names = dict(zip(latest["ticker"], latest["name"].fillna(""), strict=True))
    tally, name = collect(NewsStore.of(folder), names, feed, settings, now), feed_name(feed)
    notes, warnings = [], []
    if tally.read:
        notes.append(f"Collected {tally.new_stories:,} new headline(s) from {name}.")
    if tally.failed:
        warnings.append(f"News from {name} failed for {tally.failed:,} request(s): {tally.cause}.")
    if left := tally.due - tally.read - tally.failed:
        notes.append(f"News from {name} was not read for {left:,} member(s), who come first next time.")
    return {"notes": notes_table(notes, warnings)}


@stage("survey news", is_volatile=True)
def survey_news(folder: Path, collections: list[Ref]) -> Outputs:
    """The store's files, once `collections` have ended."""
    return {"files": pa.Table.from_pylist(NewsStore.of(folder).describe(), NEWS_FILES)}


@stage("gather news")
def gather_news(folder: Path, files: Ref, notes: list[Ref]) -> Outputs:
    """All collected headlines. One with no time of its own counts as published when it was first seen."""
    stories, problems = NewsStore.of(folder).read(files.arrow()["name"].to_pylist(), NEWS.names)
    columns = {name: stories[name] for name in NEWS.names}
    columns["published_at"] = pc.coalesce(stories["published_at"], stories["first_seen"])
    return {
        "news": pa.table(columns, NEWS),
        "notes": pa.concat_tables([*(ref.arrow() for ref in notes), notes_table(warnings=problems)]),
    }


@stage("join news")
def join_news(from_files: Ref, collected: Ref) -> Outputs:
    """The user's headlines and the collected ones, as one table."""
    return {"news": pa.concat_tables([from_files.arrow(NEWS.names), collected.arrow()]).replace_schema_metadata()}
