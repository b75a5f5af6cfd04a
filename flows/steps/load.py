"""The first steps: from files or providers to the panel, and the session that a run is for."""

from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd

from flows.config.layers import Pipeline
from flows.engine.results import Inputs, Prices
from flows.engine.run import Run, step
from flows.engine.runner import Stopped
from flows.steps import live
from storage.cache import StageCache
from storage.errors import DataError, SettingsError
from storage.forecasts import ForecastStore
from storage.notes import note, warning
from storage.tables import Ref, Refs
from tasks.arrays.grid import distinct_days
from tasks.history.last_day import check_last_day, last_shared_day
from tasks.panel.task import build_panel
from tasks.sources.calendar import exchange_timezone, last_closed_session, list_sessions
from tasks.sources.files.listing import scan_files
from tasks.sources.files.task import read_news, read_prices
from tasks.sources.news.task import join_news
from tasks.sources.universe.listing import check_listing_file
from tasks.sources.universe.task import apply_listing

# A list this short was more likely meant to choose what is shown than what is fitted on.
FEW_TICKERS = 30


def calendar(run: Run) -> Ref:
    return run.runner.run(list_sessions, run.config.calendar, run.config.extra_closures, run.now.year + 1)["sessions"]


@step
def prices(run: Run, sessions: Ref, fetch_through: pd.Timestamp | None) -> Prices:
    """The bars and the members. With no `fetch_through`, live prices come from the stores alone."""
    config = run.config
    if config.prices:
        tables = _own_prices(run)
    elif fetch_through is None:
        tables = live.stored_prices(run.runner, run.pipeline.folder, config)
    else:
        closed = last_closed_session(sessions, run.now)
        if fetch_through == live.latest_finished_session(sessions, run.now, config.source) < closed:
            run.own_notes.append(warning("bar unfinished", closed, closed=closed, finished=fetch_through))
        tables = live.fetch_prices(run, sessions, fetch_through)
    if 0 < len(config.tickers) < FEW_TICKERS:
        run.own_notes.append(note("few tickers", count=len(config.tickers)))
    return Prices(tables["bars"], tables["members"], tables.get("corrections"), tables.get("extra"))


@step
def news(run: Run, sessions: Ref, prices: Prices, is_fetching: bool) -> Ref | None:
    config, folder, found = run.config, run.pipeline.folder, []
    if config.news:
        files, zone = scan_files(Path(config.news)), exchange_timezone(sessions)
        found.append(run.runner.run(read_news, files, prices.members, zone, config.columns, config.files)["news"])
    if config.feeds.is_on and is_fetching:
        now = datetime.now(UTC)
        found.append(live.fetch_news(run.runner, folder, prices.members, prices.bars, config.feeds, now)["news"])
    elif config.feeds.is_on:
        found.append(live.stored_news(run.runner, folder)["news"])
    found = [news for news in found if news.rows]
    if len(found) > 1:
        return run.runner.run(join_news, *found)["news"]
    return found[0] if found else None


@step
def panel(run: Run, sessions: Ref, prices: Prices, news: Ref | None) -> Inputs:
    cleaned = run.runner.run(build_panel, prices.bars, sessions, run.config.exclude)
    if not cleaned["panel"].rows:
        raise DataError("No usable bar is left in the prices: afterbell check PATH shows why.")
    days = distinct_days(cleaned["panel"].arrow(["date"])["date"])
    run.results.inputs = Inputs(sessions, prices, news, cleaned["panel"], days, cleaned)
    return run.results.inputs


def stored_inputs(run: Run, has_news: bool = True) -> Inputs:
    """The user's files and what earlier nights stored. No provider is contacted."""
    sessions = calendar(run)
    bars = prices(run, sessions, fetch_through=None)
    return panel(run, sessions, bars, news(run, sessions, bars, is_fetching=False) if has_news else None)


def has_new_files(pipeline: Pipeline) -> bool:
    """Whether the user's price files have changed since a run read them. What is wrong with them is left to a run."""
    config, cache = pipeline.config, StageCache(pipeline.folder / "cache")
    with suppress(DataError, OSError):
        if files := config.prices and scan_files(Path(config.prices)):
            return not read_prices.is_cached(cache, files, config.tickers, config.columns, config.files)
    return False


def _own_prices(run: Run) -> Refs:
    runner, config = run.runner, run.config
    prices = runner.run(read_prices, scan_files(Path(config.prices)), config.tickers, config.columns, config.files)
    if config.universe.file:
        path = check_listing_file(config.universe.file)
        saved_on = pd.Timestamp(path.stat().st_mtime, unit="s").normalize()
        prices |= runner.run(
            apply_listing,
            prices["members"],
            prices["bars"],
            scan_files(path),
            saved_on,
            config.source.provider,
            config.files,
            only_names=bool(config.tickers),
        )
    return prices


def parse_day(text: str, name: str) -> pd.Timestamp | None:
    try:
        return pd.Timestamp(date.fromisoformat(text)).as_unit("us") if text else None
    except ValueError:
        raise SettingsError(f"{name} can't be {text!r}: write a date as YYYY-MM-DD.") from None


def session_to_fetch(run: Run, sessions: Ref, asked: pd.Timestamp | None) -> pd.Timestamp:
    """The session wanted, by the clock and the calendar. Going by the data would take an outage for a holiday."""
    days = pd.DatetimeIndex(sessions.read(["date"])["date"])
    if asked is not None:
        return days[max(days.searchsorted(asked, side="right") - 1, 0)]
    latest = live.latest_finished_session(sessions, run.now, run.config.source)
    today = pd.Timestamp(run.now).tz_convert(exchange_timezone(sessions)).tz_localize(None).normalize()
    published = {publication.as_of for publication in ForecastStore(run.pipeline.folder).publications()}
    if today not in days and latest in published and not (run.is_trial or run.config.prices):
        raise Stopped(
            f"No new session: the exchange is closed on {today:%Y-%m-%d}, and {latest:%Y-%m-%d} is published."
        )
    return latest


def session_to_forecast(run: Run, inputs: Inputs, asked: pd.Timestamp | None, fetched: pd.Timestamp) -> pd.Timestamp:
    """The last session with trading on or before the day asked for."""
    first, last = inputs.days[0], inputs.days[-1]
    is_named = asked is not None or not run.config.prices
    wanted = max(fetched, asked or fetched) if is_named else last_closed_session(inputs.sessions, run.now)
    if wanted < first or (is_named and fetched > last):
        raise DataError(
            f"The prices run from {first:%Y-%m-%d} to {last:%Y-%m-%d}, so {wanted:%Y-%m-%d} is not in them."
        )
    as_of = inputs.days[inputs.days <= wanted][-1]
    if run.config.prices and as_of >= (shared := last_shared_day(inputs.panel, inputs.days)):
        as_of, allowed = as_of if is_named else shared, run.config.source.max_missing_share
        days = inputs.days[inputs.days <= as_of]
        check_last_day(inputs.prices.bars, inputs.panel, inputs.members, inputs.sessions, days, run.now, allowed)
    if is_named and as_of < wanted:
        run.own_notes.append(note("no trading", wanted, wanted=wanted, as_of=as_of))
    elif not is_named and as_of < wanted:
        age = (run.now.date() - as_of.date()).days
        run.own_notes.append(warning("stale prices", wanted, as_of=as_of, age=age, wanted=wanted))
    return as_of
