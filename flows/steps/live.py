"""What runs when to get live prices and news, or to read what was stored."""

import math
import time
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from flows.config import Config
from flows.engine.results import Prices
from flows.engine.run import Run
from flows.engine.runner import Runner
from storage.errors import DataError, SourceError
from storage.tables import Ref, Refs
from tasks.messages import in_words
from tasks.sources.calendar import exchange_timezone
from tasks.sources.news.feeds import feed_name, feeds_in
from tasks.sources.news.settings import FeedSettings
from tasks.sources.news.task import collect_news, gather_news, survey_news
from tasks.sources.prices.coverage import Coverage
from tasks.sources.prices.restate import late_corrections
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.prices.task import fetch_batch, gather_prices, hold_back_corrections, review_prices, survey_prices
from tasks.sources.prices.update import Span
from tasks.sources.universe.task import list_members, stored_members

LANES = 4
LARGEST_BATCH = 100
# Naver's daily bar moves with KRX's after-market, which ends at 20:00.
KRX_AFTER_MARKET_SINCE = pd.Timestamp("2026-09-14")
NAVER_BAR_SETTLES = pd.Timedelta(hours=20, minutes=15)


def latest_finished_session(sessions: Ref, now: datetime, source: SourceSettings) -> pd.Timestamp:
    """The latest session whose bar the provider has stopped changing."""
    schedule, zone = sessions.read().set_index("date"), exchange_timezone(sessions)
    finished = schedule["close"] + timedelta(minutes=source.settle_minutes)
    if source.provider == "fdr" and zone == "Asia/Seoul":
        days = finished.index[finished.index >= KRX_AFTER_MARKET_SINCE]
        settled = (days + NAVER_BAR_SETTLES).tz_localize(zone).tz_convert("UTC")
        finished[days] = finished[days].clip(lower=pd.Series(settled, days))
    return pd.Timestamp(finished.index[finished <= now].max())


def fetch_prices(run: Run, sessions: Ref, as_of: pd.Timestamp) -> Refs:
    """Brings the stores up to `as_of`, and gives `bars`, `members`, `corrections`, `quality` and `notes`."""
    runner, folder, config, source = run.runner, run.pipeline.folder, run.config, run.config.source
    through = latest_finished_session(sessions, run.now, source)
    if as_of > through:
        raise DataError(f"The session of {as_of:%Y-%m-%d} has not finished: the latest is {through:%Y-%m-%d}.")
    last_close = sessions.read(["close"], [("date", "==", through)])["close"].iloc[0]
    span = Span(as_of - pd.DateOffset(years=source.years), as_of, through, last_close)
    listing = runner.run(
        list_members, folder, config.tickers, config.universe, source, config.files, through, run.is_trial
    )
    fetch = _Fetch(runner, folder, source, span, listing["members"])
    fetch.current_members()
    fetch.former_members()
    return _gather(runner, folder, source, listing, fetch.stored["holdings"], fetch.outcomes, as_of)


def stored_prices(runner: Runner, folder: Path, config: Config) -> Refs:
    """The outputs of `fetch_prices`, from the stores alone."""
    source = config.source
    listing = runner.run(stored_members, folder, config.tickers, config.universe, source.provider, config.files)
    holdings = runner.run(survey_prices, folder, source.provider, listing["members"], [])["holdings"]
    prices = _gather(runner, folder, source, listing, holdings, [], None)
    if not prices["bars"].rows:
        raise DataError(f"{folder} has no stored prices for these tickers: run the pipeline first, or pass --prices.")
    return prices


def bars_for_fit(runner: Runner, prices: Prices, cutoff: pd.Timestamp) -> Ref:
    """The bars without the corrections found since the cutoff, so that the fit stays cached until the next period."""
    if not prices.corrections or late_corrections(prices.corrections.read(), cutoff).empty:
        return prices.bars
    return runner.run(hold_back_corrections, prices.bars, prices.corrections, cutoff)["bars"]


def fetch_news(runner: Runner, folder: Path, members: Ref, bars: Ref, feeds: FeedSettings, now: datetime) -> Refs:
    """Collects from every feed at once, and gives all stored `news`, with `notes`. `now` dates the first sightings."""
    pending = [
        runner.labelled(feed_name(feed)).submit(collect_news, folder, members, bars, feed, feeds, now)
        for feed in feeds_in(feeds)
    ]
    return _gather_news(runner, folder, [collection()["notes"] for collection in pending])


def stored_news(runner: Runner, folder: Path) -> Refs:
    """The outputs of `fetch_news`, from the store alone."""
    return _gather_news(runner, folder, [])


class _Fetch:
    """A night's rounds of fetching, and what the store holds after the latest."""

    def __init__(self, runner: Runner, folder: Path, source: SourceSettings, span: Span, members: Ref) -> None:
        self.runner, self.folder, self.source, self.span, self.members = runner, folder, source, span, members
        self.outcomes: list[Ref] = []
        self._survey()

    def current_members(self) -> None:
        """Fails unless enough of them get the session's bar."""
        source = self.source
        if self.coverage.current.empty:
            raise DataError(
                f"universe.members has no member on {self.span.as_of:%Y-%m-%d}: "
                "check its dates, and leave the last date blank for those that are still members."
            )
        for retry in range(source.retries + 1):
            if retry:
                time.sleep(60 * source.retry_minutes)
            behind = self.coverage.to_fetch(self.span.start)
            self._round(behind, source, self.span, f"(retry {retry})" if retry else "")
            if self.coverage.is_enough(source.max_missing_share):
                return
            if self.coverage.is_hopeless(source.max_missing_share):
                shortfall = self.coverage.shortfall()
                advice = f" Check the tickers and source.provider ({source.provider})."
                raise SourceError(in_words(shortfall) + ("" if shortfall.figures["taken_over"] else advice))
        raise SourceError(f"{in_words(self.coverage.shortfall())} {self.coverage.advice_on_delay()}")

    def former_members(self) -> None:
        """Many are delisted, so they get one try, need no recent bar, and can't fail the run."""
        tickers = self.coverage.former_to_fetch(self.span.start, self.stored["unavailable"])
        once, any_bar = self.source.model_copy(update={"attempts": 1}), replace(self.span, as_of=self.span.start)
        self._round(tickers, once, any_bar, "(former members)")

    def _round(self, tickers: list[str], source: SourceSettings, span: Span, label: str) -> None:
        """A wave's batches run at once and share the request rate. A wave in which all fails ends the round."""
        if not tickers:
            return
        runner, holdings = self.runner.labelled(label), self.stored["holdings"]
        count = min(len(tickers), LANES * math.ceil(len(tickers) / (LANES * LARGEST_BATCH)))
        for first in range(0, count, LANES):
            numbers = range(first, min(first + LANES, count))
            # A rate that a 429 has cut stays cut for the rest of the run.
            slowdown = max((int(ref.read()["slowdown"].max()) for ref in self.outcomes[-LANES:]), default=1)
            pending = [
                runner.labelled(f"{number + 1} of {count}").submit(
                    fetch_batch, self.folder, holdings, tickers[number::count], source, span, len(numbers), slowdown
                )
                for number in numbers
            ]
            wave = [batch()["outcomes"] for batch in pending]
            self.outcomes += wave
            if not any(ref.arrow()["problem"].null_count for ref in wave):
                break
        self._survey()

    def _survey(self) -> None:
        self.stored = self.runner.run(survey_prices, self.folder, self.source.provider, self.members, [*self.outcomes])
        self.coverage = Coverage.of(self.stored["holdings"], self.members, self.outcomes, self.span.as_of)


def _gather(
    runner: Runner,
    folder: Path,
    source: SourceSettings,
    listing: Refs,
    holdings: Ref,
    outcomes: list[Ref],
    as_of: pd.Timestamp | None,
) -> Refs:
    stored = runner.run(gather_prices, folder, source.provider, holdings)
    notes = [listing["notes"], stored["notes"]]
    review = runner.run(review_prices, holdings, listing["members"], outcomes, stored["corrections"], notes, as_of)
    return {**listing, **stored, **review}


def _gather_news(runner: Runner, folder: Path, notes: list[Ref]) -> Refs:
    survey = runner.run(survey_news, folder, notes)
    return runner.run(gather_news, folder, survey["files"], notes)
