"""Reads headlines from Yahoo, and from RSS and Atom feeds."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import feedparser
import pandas as pd

from storage.errors import SourceError
from tasks.sources.news.settings import MEMBER_PLACEHOLDERS, FeedSettings
from tasks.sources.providers import get

YAHOO = "yahoo"
YAHOO_COUNT = 50
# feedparser reads a time with no zone as UTC, which would date New York's evening news before its close.
ZONED_TIME = re.compile(r"\d:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[+-]\d\d:?\d\d|Z|UTC?|GMT|[ECMP][SD]T)\b")
ASIAN_ZONE, ASIAN_OFFSET = re.compile(r"\b[KJ]ST$"), pd.Timedelta(hours=9)
# A hundred stories with their whole text come to about a fifth of this.
MAX_FEED_BYTES = 5_000_000
# What is written once and copied wherever it applies: an entity, an attribute's default, a long base URL. An entity
# that stands for a character or a short word is harmless, and so is an external one, which is never loaded.
EXPANDING_MARKUP = re.compile(
    rb'<!ENTITY(?!\s+\w+\s+"(&#\w+;|[^&%"]{0,16})"|\s+%\s+\w+\s+(PUBLIC|SYSTEM))|<!ATTLIST'
    rb"""|\bbase\s*=\s*("[^"<>]{1000}|'[^'<>]{1000})"""
)


class Story(NamedTuple):
    text: str
    published_at: pd.Timestamp | None
    url: str | None


Reader = Callable[[str, str, int], list[Story]]


def feeds_in(settings: FeedSettings) -> list[str]:
    return list(dict.fromkeys([YAHOO, *settings.urls] if settings.yahoo else settings.urls))


def is_per_ticker(feed: str) -> bool:
    return feed == YAHOO or any(placeholder in feed for placeholder in MEMBER_PLACEHOLDERS)


def feed_name(feed: str) -> str:
    """A feed's host and kind, for messages: its whole URL may hold a key."""
    return f"{urlsplit(feed).hostname or 'Yahoo'} ({'tickers' if is_per_ticker(feed) else 'market'})"


def reader_for(feed: str, settings: FeedSettings) -> Reader:
    """A function from a ticker, its company's name and the days to look back to their stories."""
    if feed != YAHOO:
        return partial(_read_feed, feed, settings.timeout_seconds)

    import yfinance

    from tasks.sources.prices.yahoo import open_ticker

    yfinance.config.locale.lang, yfinance.config.locale.region = settings.locale, settings.locale[-2:]
    return lambda ticker, name, days: _yahoo_stories(ticker, open_ticker(ticker).get_news(YAHOO_COUNT))


def _story(title: str, published_at: pd.Timestamp | None, url: str | None) -> Story:
    # A title cut in the middle of an emoji is not valid Unicode.
    text, link = (part.encode(errors="ignore").decode() for part in (title, url or ""))
    return Story(" ".join(text.split()), published_at, link or None)


def _yahoo_stories(ticker: str, items: list[dict[str, Any]]) -> list[Story]:
    stories = []
    for content in (item["content"] for item in items):
        about = {(stock or {}).get("symbol") for stock in content["finance"]["stockTickers"]}
        if not about or ticker.upper() in about:
            time = pd.to_datetime(content["pubDate"], utc=True, errors="coerce")
            stories.append(_story(content["title"] or "", time, (content["canonicalUrl"] or {}).get("url")))
    return stories


def _read_feed(template: str, timeout: float, ticker: str, name: str, days: int) -> list[Story]:
    code = ticker.partition(".")[0] if ticker[:1].isdigit() else ticker
    fields = {"ticker": ticker, "code": code, "name": name or code, "days": str(days)}
    url = template.format_map({field: quote(value, safe="") for field, value in fields.items()})
    body, content_type = get(url, timeout, MAX_FEED_BYTES)
    # Decoded first, so that the check sees what the parser will.
    body = feedparser.encodings.convert_to_utf8({"content-type": content_type}, body, {})
    if EXPANDING_MARKUP.search(body):
        raise SourceError("a feed that declares large or nested entities, which could fill the memory")
    parsed = feedparser.parse(io.BytesIO(body), response_headers={"content-type": "application/xml; charset=utf-8"})
    if not parsed.get("version"):
        raise ValueError("not a feed")
    return [_story(_title(entry), _published_at(entry), entry.get("link")) for entry in parsed.entries]


def _title(entry: Any) -> str:
    from bs4 import BeautifulSoup

    title = entry.get("title", "")
    if "html" in entry.get("title_detail", {}).get("type", ""):
        title = BeautifulSoup(f"<p>{title}</p>", "html.parser").get_text()
    # Aggregators add the publisher, which would make one story look like several.
    return str(title).removesuffix(f" - {entry.get('source', {}).get('title')}")


def _published_at(entry: Any) -> pd.Timestamp | None:
    field = "published" if "published" in entry else "updated"
    if field not in entry or not entry[f"{field}_parsed"]:
        return None
    time = pd.Timestamp(*entry[f"{field}_parsed"][:6], tz="UTC")
    if ASIAN_ZONE.search(entry[field]):
        return time - ASIAN_OFFSET
    return time if ZONED_TIME.search(entry[field]) else None
