"""Reads one feed for as many members as its time allows, and stores what is new."""

import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pandas as pd

from storage.errors import SourceError
from storage.news import NewsStore
from tasks.news.feeds import is_per_ticker, reader_for
from tasks.news.settings import FeedSettings
from tasks.progress import progress
from tasks.providers import Pacer, describe_failure, within

MARKET = ""
MOST_FAILURES_IN_A_ROW = 5
# A rerun this soon doesn't ask again.
FRESH_FOR = pd.Timedelta(minutes=30)
COLUMNS = ["ticker", "text", "published_at", "first_seen", "url"]


@dataclass
class Tally:
    due: int
    read: int = 0
    failed: int = 0
    new_stories: int = 0
    cause: str = ""


def collect(store: NewsStore, names: dict[str, str], feed: str, settings: FeedSettings, now: datetime) -> Tally:
    """`names` has each member's company name."""
    started, visits = time.monotonic(), store.visits(feed)
    due = _in_turn(list(names) if is_per_ticker(feed) else [MARKET], visits, now)
    tally = Tally(len(due))
    if not due:
        return tally
    read, pacer, rows, failures = reader_for(feed, settings), Pacer(settings.requests_per_second), [], 0
    deadline = time.monotonic() + 60 * settings.budget_minutes
    with progress("Collecting news", len(due)) as advance:
        for ticker in due:
            pacer.wait()
            try:
                stories = within(settings.timeout_seconds, partial(read, ticker, names.get(ticker, "")))
            except Exception as error:
                # Whatever a feed does, it must not cost the night's forecast.
                tally.cause = str(error) if isinstance(error, SourceError) else describe_failure(error)
                tally.failed, failures, stories = tally.failed + 1, failures + 1, []
            else:
                tally.read, failures = tally.read + 1, 0
            seen = pd.Timestamp(now).tz_convert("UTC") + pd.Timedelta(seconds=int(time.monotonic() - started))
            # A failure goes to the back of the queue like any other visit, but is never fresh.
            visits[ticker] = seen - FRESH_FOR if failures else seen
            rows += [(ticker or None, text, published_at, seen, url) for text, published_at, url in stories if text]
            advance(1)
            if failures >= MOST_FAILURES_IN_A_ROW or time.monotonic() > deadline:
                break
    found = pd.DataFrame(rows, columns=COLUMNS).astype({"ticker": str, "text": str})
    tally.new_stories = store.add(found)
    store.save_visits(feed, visits)
    return tally


def _in_turn(tickers: list[str], visits: dict[str, pd.Timestamp], now: datetime) -> list[str]:
    """Those never read, then those read longest ago."""
    due = [ticker for ticker in tickers if ticker in visits and visits[ticker] + FRESH_FOR <= now]
    return [ticker for ticker in tickers if ticker not in visits] + sorted(due, key=lambda ticker: visits[ticker])
