"""Fetches a batch of tickers at a steady pace, with retries, and gives up early on a provider that is down."""

import time
from functools import partial
from importlib import import_module

import pandas as pd

from storage.errors import SourceError, StoreError
from storage.prices import PriceStore
from tasks.progress import progress
from tasks.sources.prices.replies import BLANK_CLOSE, NoBars, Outage, RateLimited, UnknownSymbol, has_blank_close, tidy
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.prices.update import Span, update
from tasks.sources.providers import Pacer, describe_failure, is_rate_limit, within

# A pass ends after five outages in a row, or 25 empty replies: a few of those are just dead tickers.
MAX_STRIKES = 25
OUTAGE_STRIKES = 5


class Batch:
    """One lane's fetches into the store."""

    def __init__(self, store: PriceStore, source: SourceSettings, span: Span, pacer: Pacer) -> None:
        self._store, self._source, self._span = store, source, span
        self._provider = import_module(f"tasks.sources.prices.{source.provider}")
        self._pacer = pacer
        self._problems: dict[str, str | None] = {}
        self._unavailable: set[str] = set()
        self._blank_closes: set[str] = set()

    def fetch(self, tickers: list[str]) -> dict[str, str | None]:
        """Each ticker's problem, or None. Tickers whose turn never came are left out."""
        pending = tickers
        for attempt in range(self._source.attempts):
            if attempt:
                time.sleep(self._source.backoff_seconds * 2 ** (attempt - 1))
            if not (pending := self._pass_over(pending)):
                break
        if unavailable := sorted(ticker for ticker in self._unavailable if self._problems[ticker]):
            self._store.mark_unavailable(unavailable, self._span.through)
        return self._problems

    def _pass_over(self, tickers: list[str]) -> list[str]:
        """The tickers worth another try, those that were not reached first."""
        failed, strikes = [], 0
        with progress("Fetching prices", len(tickers)) as advance:
            for done, ticker in enumerate(tickers, 1):
                try:
                    self._update(ticker)
                    self._problems[ticker], strikes = None, 0
                except (UnknownSymbol, StoreError) as error:
                    self._record_failure(ticker, error)
                except SourceError as error:
                    self._record_failure(ticker, error)
                    failed.append(ticker)
                    if isinstance(error, RateLimited):
                        self._pacer.halve_rate()
                        time.sleep(self._source.backoff_seconds * 2 ** (strikes // OUTAGE_STRIKES))
                    strikes += OUTAGE_STRIKES if isinstance(error, Outage) else 1
                advance(1)
                if strikes >= MAX_STRIKES:
                    return tickers[done:] + failed
        return failed

    def _record_failure(self, ticker: str, error: Exception) -> None:
        self._problems[ticker] = str(error)
        if isinstance(error, UnknownSymbol | NoBars):
            self._unavailable.add(ticker)

    def _update(self, ticker: str) -> None:
        download, gives_ranges = partial(self._download, ticker), self._provider.gives_ranges(ticker)
        history = update(self._store, ticker, self._span, download, gives_ranges)
        if history.quoted.index[-1] < self._span.as_of:
            raise NoBars(BLANK_CLOSE if ticker in self._blank_closes else "a stale reply")

    def _download(self, ticker: str, start: pd.Timestamp) -> pd.DataFrame:
        self._pacer.wait()
        timeout = self._source.timeout_seconds
        try:
            reply = within(timeout, partial(self._provider.download, ticker, start, self._span.last_close, timeout))
            if has_blank_close(reply, self._span.as_of):
                self._blank_closes.add(ticker)
            return tidy(reply, self._span.through)
        except SourceError:
            raise
        except Exception as error:
            # A malformed reply can break the libraries' parsers in any way at all.
            raise (RateLimited if is_rate_limit(error) else Outage)(describe_failure(error)) from error
