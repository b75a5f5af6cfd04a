"""The stages that fill the news store and read it."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.members import listing_on
from storage.news import NewsStore
from storage.notes import note, note_rows, warning
from storage.schemas.stores import NEWS_FILES
from storage.schemas.text import NEWS
from storage.tables import Ref
from tasks.sources.files.limits import MAX_TEXT_LENGTH
from tasks.sources.news.collect import MARKET, collect
from tasks.sources.news.feeds import feed_name, is_per_ticker
from tasks.sources.news.settings import FeedSettings
from tasks.stage import stage

TRADED_VALUE_SPAN = pd.Timedelta(days=90)


@stage("fetch news", is_volatile=True)
def collect_news(folder: Path, members: Ref, bars: Ref, feed: str, settings: FeedSettings, now: datetime) -> Outputs:
    """Adds one feed's headlines to the store. An outage is only a warning."""
    names = _names_by_traded_value(members, bars, now) if is_per_ticker(feed) else {MARKET: ""}
    result, name = collect(NewsStore.of(folder), names, feed, settings, now), feed_name(feed)
    notes = []
    if result.failed:
        notes.append(warning("feed failed", feed=name, count=result.failed, cause=result.cause))
    if result.oversized_stories:
        notes.append(warning("headlines too long", feed=name, count=result.oversized_stories, limit=MAX_TEXT_LENGTH))
    if result.read:
        notes.append(note("headlines collected", feed=name, count=result.new_stories))
    if left := result.due - result.read - result.failed:
        notes.append(note("feed unfinished", feed=name, count=left))
    return {"notes": note_rows(notes)}


def _names_by_traded_value(members: Ref, bars: Ref, now: datetime) -> dict[str, str]:
    """Each current member's company name, the most traded first."""
    since = pd.Timestamp(now.date()) - TRADED_VALUE_SPAN
    recent = bars.read(["ticker", "close", "volume"], [("date", ">", since)])
    values = (recent["close"] * recent["volume"]).groupby(recent["ticker"]).median()
    listing = listing_on(members.read(), pd.Timestamp.max)
    listing = listing.assign(value=listing["ticker"].map(values)).sort_values("value", ascending=False, kind="stable")
    return dict(zip(listing["ticker"], listing["name"].fillna(""), strict=True))


@stage("survey news", is_volatile=True)
def survey_news(folder: Path, collections: list[Ref]) -> Outputs:
    """The store's files, once `collections` have ended."""
    return {"files": pa.Table.from_pylist(NewsStore.of(folder).describe(), NEWS_FILES)}


@stage("gather news")
def gather_news(folder: Path, files: Ref, notes: list[Ref]) -> Outputs:
    """All collected headlines. One with no time of its own counts as published when it was first seen."""
    store, tables, oversized = NewsStore.of(folder), [NEWS.empty_table()], 0
    own_notes = []
    # A file at a time, so that an oversized headline is let go before the next is read.
    for file in files.arrow()["name"].to_pylist():
        stored, damage = store.read([file], NEWS.names)
        tables.append(stored.filter(pc.less_equal(pc.utf8_length(stored["text"]), MAX_TEXT_LENGTH)))
        own_notes += [warning("file not read", cause=cause) for cause in damage]
        oversized += len(stored) - len(tables[-1])
    stories = pa.concat_tables(tables)
    if oversized:
        own_notes.append(note("stored headlines too long", count=oversized, limit=MAX_TEXT_LENGTH))
    columns = {name: stories[name] for name in NEWS.names}
    columns["published_at"] = pc.coalesce(stories["published_at"], stories["first_seen"])
    return {
        "news": pa.table(columns, NEWS),
        "notes": pa.concat_tables([*(ref.arrow() for ref in notes), note_rows(own_notes)]),
    }


@stage("join news")
def join_news(from_files: Ref, collected: Ref) -> Outputs:
    """The user's headlines and the collected ones, as one table."""
    return {"news": pa.concat_tables([from_files.arrow(NEWS.names), collected.arrow()]).replace_schema_metadata()}
