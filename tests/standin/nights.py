"""A pipeline's live fetches, night after night, with no waiting."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from flows.config import Config
from flows.config.layers import Pipeline
from flows.engine.results import Prices
from flows.engine.run import Run
from flows.engine.runner import Runner
from flows.steps.live import bars_for_fit, fetch_prices
from storage.cache import StageCache
from storage.tables import Ref
from tests.notes import worded
from tests.standin.market import random_bars
from tests.standin.server import StandIn

IMPATIENT = {"requests_per_second": 10_000, "backoff_seconds": 0, "retry_minutes": 0, "retries": 0, "years": 1}


@dataclass
class Nights:
    standin: StandIn
    folder: Path
    cache: StageCache
    sessions: Ref
    tickers: list = field(default_factory=list)
    members: str = ""
    source: dict = field(default_factory=dict)

    def list(self, *tickers, price=100.0):
        """Put stocks on the stand-in, with bars from late 2023 to spring 2024, and in the pipeline's list."""
        days = self.sessions.read()["date"]
        days = days[days.between("2023-11-01", "2024-05-31")]
        self.tickers += tickers
        return [self.standin.add(t, random_bars(days, len(self.standin.stocks), price)) for t in tickers]

    def fetch(self, day, tickers=None, as_of=None, is_trial=False, folder=None, hours_after_close=1, **source):
        """Run after the close of `day`. `standin.requests` and `runner.completed` then hold this run's alone."""
        self.standin.day = day
        self.standin.requests.clear()
        config = Config(
            tickers=[] if self.members else tickers or self.tickers,
            source=IMPATIENT | self.source | source,
            universe={"members": self.members},
        )
        now = self.sessions.read().set_index("date").loc[day, "close"] + pd.Timedelta(hours=hours_after_close)
        self.runner, pipeline = Runner(self.cache), Pipeline("test", folder or self.folder, config, {})
        run = Run(pipeline, "trial" if is_trial else "published", self.runner, now=now)
        return fetch_prices(run, self.sessions, pd.Timestamp(as_of or day))

    def bars_for_fit(self, prices, cutoff):
        return bars_for_fit(self.runner, Prices(prices["bars"], prices["members"], prices["corrections"]), cutoff)


def bars_of(prices, ticker):
    return prices["bars"].read(filters=[("ticker", "==", ticker)]).set_index("date")


def returns_of(bars, column="adj_close"):
    return np.log(bars[column]).diff().dropna()


def messages(outputs):
    return " ".join(worded(outputs["notes"])["message"])
