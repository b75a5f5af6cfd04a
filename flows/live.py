"""What runs when to get live prices and news, or to read what was stored."""

import math
import time
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from flows.runner import Runner
from storage.errors import DataError, SourceError
from storage.tables import Ref, Refs
from tasks.calendar.sessions import last_closed_session
from tasks.files.settings import FileSettings
from tasks.news.feeds import feed_name, feeds_in
from tasks.news.settings import FeedSettings
from tasks.news.task import collect_news, gather_news, survey_news
from tasks.prices.coverage import Coverage
from tasks.prices.gather import late_corrections
from tasks.prices.settings import SourceSettings
from tasks.prices.task import fetch_batch, gather_prices, hold_back_corrections, review_prices, survey_prices
from tasks.prices.update import Span
from tasks.universe.settings import UniverseSettings
from tasks.universe.task import list_members, stored_members

LANES = 4
LARGEST_BATCH = 100


def latest_finished_session(sessions: Ref, now: datetime, source: SourceSettings) -> pd.Timestamp:
    return last_closed_session(sessions, now - timedelta(minutes=source.settle_minutes))


def fetch_prices(
    runner: Runner,
    folder: Path,
    sessions: Ref,
    tickers: list[str],
    source: SourceSettings,
    universe: UniverseSettings,
    files: FileSettings,
    as_of: pd.Timestamp,
    now: datetime,
    is_trial: bool,
) -> Refs:
    """Brings the stores up to `as_of`, and gives `bars`, `members`, `corrections`, `quality` and `notes`."""
    span = Span(as_of - pd.DateOffset(years=source.years), as_of, latest_finished_session(sessions, now, source))
    if as_of > span.through:
        raise DataError(f"The session of {as_of:%Y-%m-%d} has not finished: the latest is {span.through:%Y-%m-%d}.")
    listing = runner.run(list_members, folder, tickers, universe, source, files, span.through, is_trial)
    members, outcomes = listing["members"], list[Ref]()

    def survey() -> tuple[Refs, Coverage]:
        stored = runner.run(survey_prices, folder, source.provider, members, list(outcomes))
        return stored, Coverage.of(stored["holdings"], members, outcomes, as_of)

    stored, coverage = survey()
    if coverage.current.empty:
        raise DataError(
            f"universe.members has no member on {as_of:%Y-%m-%d}: "
            "check its dates, and leave the last date blank for those that are still members."
        )
    for retry in range(source.retries + 1):
        if retry:
            time.sleep(60 * source.retry_minutes)
        if behind := coverage.to_fetch(span.start):
            round_runner = runner.labelled(f"(retry {retry})") if retry else runner
            outcomes += _fetch_in_waves(round_runner, folder, stored["holdings"], behind, source, span)
            stored, coverage = survey()
        if coverage.is_enough(source.max_missing_share):
            break
        if coverage.is_hopeless(source.max_missing_share):
            raise SourceError(f"{coverage.describe()} Check the tickers and source.provider ({source.provider}).")
    else:
        raise SourceError(
            f"{coverage.describe()} Run again later or, if the exchange was closed that day, add it to extra_closures."
        )
    if former := coverage.former_to_fetch(span.start, stored["unavailable"]):
        # Many are delisted, so they come last and get one try.
        once = source.model_copy(update={"attempts": 1})
        last_round = runner.labelled("(former members)")
        outcomes += _fetch_in_waves(last_round, folder, stored["holdings"], former, once, span)
        stored, _ = survey()
    return _gather(runner, folder, source, listing, stored["holdings"], outcomes, as_of)


def stored_prices(
    runner: Runner,
    folder: Path,
    tickers: list[str],
    source: SourceSettings,
    universe: UniverseSettings,
    files: FileSettings,
) -> Refs:
    """The outputs of `fetch_prices`, from the stores alone."""
    listing = runner.run(stored_members, folder, tickers, universe, source.provider, files)
    holdings = runner.run(survey_prices, folder, source.provider, listing["members"], [])["holdings"]
    prices = _gather(runner, folder, source, listing, holdings, [], None)
    if not prices["bars"].rows:
        raise DataError(f"{folder} has no stored prices for these tickers: run the pipeline first, or pass --prices.")
    return prices


def bars_for_fit(runner: Runner, prices: Refs, cutoff: pd.Timestamp) -> Ref:
    """The bars without the corrections found since the cutoff, so that the fit stays cached until the next period."""
    if late_corrections(prices["corrections"].read(), cutoff).empty:
        return prices["bars"]
    return runner.run(hold_back_corrections, prices["bars"], prices["corrections"], cutoff)["bars"]


def fetch_news(runner: Runner, folder: Path, members: Ref, feeds: FeedSettings, now: datetime) -> Refs:
    """Collects from every feed at once, and gives all stored `news`, with `notes`. `now` dates the first sightings."""
    pending = [
        runner.labelled(feed_name(feed)).submit(collect_news, folder, members, feed, feeds, now)
        for feed in feeds_in(feeds)
    ]
    return _gather_news(runner, folder, [collection.result()["notes"] for collection in pending])


def stored_news(runner: Runner, folder: Path) -> Refs:
    """The outputs of `fetch_news`, from the store alone."""
    return _gather_news(runner, folder, [])


def _fetch_in_waves(
    runner: Runner, folder: Path, holdings: Ref, tickers: list[str], source: SourceSettings, span: Span
) -> list[Ref]:
    """A wave's batches run at once and share the request rate. A wave in which all fails ends the round."""
    count = min(len(tickers), LANES * math.ceil(len(tickers) / (LANES * LARGEST_BATCH)))
    outcomes: list[Ref] = []
    for first in range(0, count, LANES):
        numbers = range(first, min(first + LANES, count))
        pending = [
            runner.labelled(f"{number + 1} of {count}").submit(
                fetch_batch, folder, holdings, tickers[number::count], source, span, len(numbers)
            )
            for number in numbers
        ]
        wave = [batch.result()["outcomes"] for batch in pending]
        outcomes += wave
        if not any(ref.arrow()["problem"].null_count for ref in wave):
            break
    return outcomes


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
