"""The graph's first stages: from files or providers to the panel and the embedded text."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from flows import live
from flows.housekeeping import VECTORS
from flows.run import Run
from storage.errors import DataError, TextModelError
from storage.tables import Ref, Refs
from tasks.calendar.sessions import exchange_timezone, last_closed_session
from tasks.calendar.task import list_sessions
from tasks.embed.spec import EncoderSpec, describe_encoder
from tasks.embed.task import embed_news, embed_shard, recall_text
from tasks.files.listing import scan_files
from tasks.files.task import read_news, read_prices
from tasks.news.task import join_news
from tasks.panel.task import build_panel
from tasks.universe.listing import check_listing_file
from tasks.universe.task import apply_listing


@dataclass(frozen=True)
class Inputs:
    sessions: Ref
    prices: Refs
    news: Ref | None
    panel: Ref
    # The sessions on which there was trading, which overrule the calendar's.
    days: pd.DatetimeIndex

    @property
    def members(self) -> Ref:
        return self.prices["members"]


def load_calendar(run: Run) -> Ref:
    return run.runner.run(list_sessions, run.config.calendar, run.config.extra_closures, run.now.year + 1)["sessions"]


def load_inputs(run: Run, sessions: Ref, fetch_through: pd.Timestamp | None) -> Inputs:
    """With no `fetch_through`, no provider is contacted: live data comes from the stores alone."""
    prices = _prices(run, sessions, fetch_through)
    run.passed("prices")
    news = _news(run, sessions, prices, is_fetching=fetch_through is not None)
    run.passed("news")
    panel = run.runner.run(build_panel, prices["bars"], sessions, run.config.exclude)["panel"]
    run.passed("panel")
    if not panel.rows:
        raise DataError("No usable bar is left in the prices: afterbell check PATH shows why.")
    days = pd.DatetimeIndex(pc.unique(panel.arrow(["date"])["date"]).to_pandas())
    return Inputs(sessions, prices, news, panel, days)


def embed_text(run: Run, inputs: Inputs, cutoff: pd.Timestamp) -> Refs:
    """`daily` and `headlines`, or nothing if there is no text."""
    text: Refs = {}
    if inputs.news:
        vectors = run.runner.cache.root / VECTORS
        try:
            encoder = describe_encoder(run.config.text, cutoff)
            _embed_in_shards(run, inputs.news, encoder, vectors)
            text = run.runner.run(embed_news, inputs.news, inputs.sessions, encoder, vectors)
        except TextModelError as error:
            text = run.runner.run(recall_text, inputs.news, inputs.sessions, run.config.text, cutoff, vectors)
            rest = "Only text embedded earlier is used" if text["daily"].rows else "Forecasting from prices alone"
            run.warn(f"{str(error).rstrip('.')}. {rest}.")
    else:
        run.note("No text: forecasting from prices alone.")
    run.passed("embed")
    return text if text and text["daily"].rows else {}


def _embed_in_shards(run: Run, news: Ref, encoder: EncoderSpec, vectors: Path) -> None:
    """Fills the vector store from every lane at once, so that the embed stage finds its work done."""
    if (shards := run.runner.lanes) > 1 and encoder.cutoff is None:
        pending = [
            run.runner.labelled(f"{shard + 1} of {shards}").submit(embed_shard, news, encoder, vectors, shard, shards)
            for shard in range(shards)
        ]
        for shard in pending:
            shard.result()


def _prices(run: Run, sessions: Ref, through: pd.Timestamp | None) -> Refs:
    config, folder = run.config, run.pipeline.folder
    if config.prices:
        return _own_prices(run)
    if through is None:
        return live.stored_prices(run.runner, folder, config.tickers, config.source, config.universe, config.files)
    closed = last_closed_session(sessions, run.now)
    if through == live.latest_finished_session(sessions, run.now, config.source) < closed:
        run.warn(f"The bar of {closed:%Y-%m-%d} may still change, so this run is for {through:%Y-%m-%d}: run later.")
    return live.fetch_prices(
        run.runner,
        folder,
        sessions,
        config.tickers,
        config.source,
        config.universe,
        config.files,
        through,
        run.now,
        run.is_trial,
    )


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


def _news(run: Run, sessions: Ref, prices: Refs, is_fetching: bool) -> Ref | None:
    config, folder, members, found = run.config, run.pipeline.folder, prices["members"], []
    if config.news:
        files, zone = scan_files(Path(config.news)), exchange_timezone(sessions)
        found.append(run.runner.run(read_news, files, members, zone, config.columns, config.files)["news"])
    if config.feeds.is_on and is_fetching:
        found.append(
            live.fetch_news(run.runner, folder, members, prices["bars"], config.feeds, datetime.now(UTC))["news"]
        )
    elif config.feeds.is_on:
        found.append(live.stored_news(run.runner, folder)["news"])
    found = [news for news in found if news.rows]
    if len(found) > 1:
        return run.runner.run(join_news, *found)["news"]
    return found[0] if found else None
