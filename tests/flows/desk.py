"""A user's folder of simulated files, with the real graph run over it inline."""

import shutil
from functools import cache
from pathlib import Path

import exchange_calendars
import pandas as pd

from flows.backtest import run_backtest
from flows.cli.simulation import Simulation, write_market
from flows.config.layers import kind_of, load_pipeline
from flows.engine.run import Run
from flows.engine.runner import Runner
from flows.nightly import run_night
from storage.cache import StageCache
from tests.notes import worded

QUICK = 'prices = "prices"\n[train]\nmodels = ["mlp", "lstm"]\nsteps = 40\nbatch_size = 256\n[text]\nmodel = "cbow"\n'
KEY = ["model", "horizon", "as_of", "ticker"]


@cache
def sessions(start="2022-06-01", end="2024-03-28"):
    return exchange_calendars.get_calendar("XNYS", start, end).sessions


@cache
def _usual_market():
    return Simulation(tickers_per_cluster=3).make(sessions())


def small_market(days=None, **changes):
    if days is None and not changes:
        return tuple(frame.copy() for frame in _usual_market())
    return Simulation(**{"tickers_per_cluster": 3} | changes).make(sessions() if days is None else days)


class Desk:
    def __init__(self, home: Path, settings=QUICK):
        self.home, self.folder = home, home / "us"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "afterbell.toml").write_text(settings)

    def put(self, bars, news):
        shutil.rmtree(self.folder / "prices", ignore_errors=True)
        write_market(self.folder, bars, news)
        return self

    @property
    def news(self):
        return f"news={self.folder / 'news.csv'}"

    def start(self, overrides, kind, until="", **fields):
        pipeline = load_pipeline("us", self.home, overrides=overrides)
        return Run(pipeline, kind, Runner(StageCache(self.folder / "cache"), until=until), **fields)

    def night(self, *overrides, as_of="", **fields):
        run = self.start(overrides, kind_of(overrides=overrides, as_of=as_of), **fields)
        run_night(run, as_of)
        return run

    def backtest(self, start, *overrides, **options):
        run = self.start(overrides, "backtest")
        run_backtest(run, start, all_models=True, **options)
        return run


def rows_of(run, model=None):
    rows = pd.read_parquet(run.results.files.forecasts or run.results.files.published).sort_values(
        KEY, ignore_index=True
    )
    return rows[rows["model"] == model].reset_index(drop=True) if model else rows


def ran(run):
    return {step.stage for step in run.runner.completed if not step.is_cached}


def said(run):
    return "\n".join(worded(run.notes())["message"])


def output(run, stage, name):
    return next(step.outputs[name] for step in reversed(run.runner.completed) if step.stage == stage)


def assert_same_forecasts(one, other):
    assert len(one)
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), rtol=1e-6, atol=1e-5)
