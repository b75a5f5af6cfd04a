"""Reads one feed for as many members as its time allows, and stores what is new."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pandas as pd

from storage.news import NewsStore, Visit
from tasks.progress import progress
from tasks.sources.files.limits import MAX_TEXT_LENGTH
from tasks.sources.news.feeds import reader_for
from tasks.sources.news.settings import FeedSettings
from tasks.sources.providers import Pacer, describe_failure, is_rate_limit, within

MARKET = ""
MAX_FAILURES_IN_A_ROW = 5
# A rerun this soon doesn't ask again.
FRESH_FOR = pd.Timedelta(minutes=30)
# The share of the time that goes to the most traded members on every run. The rest take turns.
MOST_TRADED_SHARE = 1 / 3
# A request reaches back this far before the last reading, since feeds index some stories late.
OVERLAP = pd.Timedelta(days=2)
FIRST_LOOKBACK = pd.Timedelta(days=5)
# Collecting stops here, so that no feed can fill the memory. A hundred stories for each of 600 members are under half.
MAX_CHARACTERS = 100_000_000
COLUMNS = ["ticker", "text", "published_at", "first_seen", "url"]


@dataclass
class Collection:
    """How a feed's requests went."""

    due: int
    read: int = 0
    failed: int = 0
    new_stories: int = 0
    oversized_stories: int = 0
    cause: str = ""


def collect(store: NewsStore, names: dict[str, str], feed: str, settings: FeedSettings, now: datetime) -> Collection:
    """Reads the feed into the store. `names` has each member's name, the most traded first, or only MARKET."""
    started, visits = time.monotonic(), store.visits(feed)
    due = [ticker for ticker in names if ticker not in visits or visits[ticker].visited_at + FRESH_FOR <= now]
    result = Collection(len(due))
    if not due:
        return result
    read, pacer = reader_for(feed, settings), Pacer(settings.requests_per_second)
    # A member whose turn has never come is owed everything since the round began.
    round_began = min([now, *(visit.visited_at for ticker, visit in visits.items() if ticker in names)])
    rows, failures, characters = [], 0, 0
    with progress("Collecting news", len(due)) as advance:
        for ticker in _in_turn(due, visits, 60 * settings.budget_minutes):
            read_at = visits[ticker].read_at if ticker in visits else round_began - FIRST_LOOKBACK
            days = math.ceil((now - read_at + OVERLAP) / pd.Timedelta(days=1))
            pacer.wait()
            try:
                stories = within(settings.timeout_seconds, partial(read, ticker, names[ticker], days))
            except Exception as error:
                # Whatever a feed does, it must not cost the night's forecast.
                result.cause = describe_failure(error)
                result.failed, failures, stories = result.failed + 1, failures + 1, []
                if is_rate_limit(error):
                    pacer.halve_rate()
            else:
                result.read, failures = result.read + 1, 0
            seen = pd.Timestamp(now).tz_convert("UTC") + pd.Timedelta(seconds=int(time.monotonic() - started))
            # A failure goes to the back of the queue like any other visit, but is never fresh.
            visits[ticker] = Visit(seen - FRESH_FOR, read_at) if failures else Visit(seen, seen)
            for text, published_at, url in stories:
                if len(text) > MAX_TEXT_LENGTH:
                    result.oversized_stories += 1
                elif text:
                    rows.append((ticker or None, text, published_at, seen, url))
                    characters += len(text) + len(url or "")
            advance(1)
            if failures >= MAX_FAILURES_IN_A_ROW or characters > MAX_CHARACTERS:
                break
    result.new_stories = store.add(pd.DataFrame(rows, columns=COLUMNS).astype({"ticker": str, "text": str}))
    store.save_visits(feed, visits)
    return result


def _in_turn(tickers: list[str], visits: dict[str, Visit], seconds: float) -> Iterator[str]:
    """While the time lasts: the first tickers for their share of it, then those never tried or tried longest ago."""
    started, count = time.monotonic(), 0
    while count < len(tickers) and time.monotonic() - started < MOST_TRADED_SHARE * seconds:
        yield tickers[count]
        count += 1
    tried = sorted((ticker for ticker in tickers[count:] if ticker in visits), key=lambda ticker: visits[ticker])
    for ticker in [*(ticker for ticker in tickers[count:] if ticker not in visits), *tried]:
        yield ticker
        if time.monotonic() - started >= seconds:
            return
