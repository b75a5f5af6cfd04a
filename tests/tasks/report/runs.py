"""A finished run on a small market whose every number is known, with no model trained."""

import json
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from flows.config import Config
from flows.config.layers import Pipeline
from flows.engine.results import Fit, Forecasts, Inputs, Prices, Results, Scores, Text
from flows.engine.run import Run
from flows.engine.runner import Runner
from flows.steps.deliver import report
from flows.steps.evidence import trade
from storage.cache import StageCache
from storage.schemas.fit import CLUSTER_MEANS, CLUSTERS, CURVES, FEATURE_GROUPS, HISTORY
from storage.schemas.forecasts import FORECASTS, REASONS, SKIPPED
from storage.schemas.market import MEMBERS, PANEL, QUALITY
from storage.schemas.text import HEADLINES
from storage.tables import conform
from tasks.outliers.task import find_outliers
from tests.tasks.evaluate.markets import forecasts_of, judge_on, noisy_view, panel_of, random_returns, score_and_trade

AS_OF = pd.Timestamp("2024-03-08")  # a Friday
HORIZONS = [1, 5]
SESSIONS_BEFORE, SESSIONS_AFTER, SESSIONS_SCORED = 200, 10, 80


@dataclass
class Finished:
    run: Run
    inputs: Inputs
    forecasts: Forecasts
    live: dict
    backtest: dict

    def save(self, frame, schema):
        return self.run.runner.cache.put("input", None, {"table": conform(frame, schema)})[0]["table"]

    def with_headlines(self, rows):
        """Each row is (session, ticker, text, sentiment)."""
        frame = pd.DataFrame(rows, columns=["date", "ticker", "text", "sentiment"])
        days = pd.to_datetime(frame["date"])
        frame = frame.assign(
            date=days, published_at=days.dt.tz_localize("UTC") + pd.Timedelta("21:15:00"), is_after_close=days == AS_OF
        )
        headlines = self.save(frame, HEADLINES)
        self.forecasts = replace(self.forecasts, text=Text(None, headlines))
        return self

    def with_findings(self, rows):
        """Each row is (ticker, session, kind, detail), and for a run of bars its last session and length."""
        frame = pd.DataFrame(
            [(*row, None, None)[:6] for row in rows],
            columns=["ticker", "date", "kind", "detail", "last_date", "length"],
        )
        frame["last_date"] = pd.to_datetime(frame["last_date"])
        days = pd.to_datetime(frame["date"])
        table = self.save(frame.assign(date=days, known_on=days, action="left out"), QUALITY)
        self.run.runner.completed[-1].outputs["quality"] = table
        return self

    def with_skipped(self, rows):
        self.forecasts = replace(self.forecasts, skipped=self.save(pd.DataFrame(rows, columns=SKIPPED.names), SKIPPED))
        return self

    def scored(self, returns, basis, count=SESSIONS_SCORED, lag=7):
        """Forecasts with real skill, scored as a backtest or as the live record, up to `lag` sessions back."""
        nights = returns.loc[:AS_OF].index[-count - lag :][:count]
        frames = [
            forecasts_of(noisy_view(returns, strength, horizon).loc[nights], model, horizon)
            for model, strength in {"ensemble": 0.5, "lstm": 0.4, "ridge": 0.1}.items()
            for horizon in HORIZONS
        ]
        forecasts = [self.save(pd.concat(frames), FORECASTS)]
        setattr(self, basis, score_and_trade(self.run.runner.cache, forecasts, self.inputs.panel))
        field = "paper_account" if basis == "live" else "backtest_account"
        setattr(self.run.results, field, trade(self.run, getattr(self, basis)))
        return self.judged()

    def judged(self):
        command, cache = "afterbell backtest toy --start 2023-12-01", self.run.runner.cache
        self.run.results.verdict = judge_on(cache, self.backtest, self.live, command, as_of=AS_OF)
        return self

    def report(self):
        results, blank = self.run.results, dict.fromkeys(Scores.__dataclass_fields__)
        results.live, results.backtest = Scores.of(blank | self.live), Scores.of(blank | self.backtest)
        report(self.run, self.inputs, self.forecasts, AS_OF, self.run.pipeline.folder)
        return self.run.results.files.report


def market_returns(sessions, tickers):
    days = pd.DatetimeIndex(sessions.read()["date"])
    days = days[days.get_loc(AS_OF) - SESSIONS_BEFORE :]
    returns = random_returns(SESSIONS_BEFORE + 1 + SESSIONS_AFTER, len(tickers), dates=days)
    return returns.set_axis(tickers, axis=1)


def finish(folder, sessions, returns, names=None, **settings):
    """Every close is 100. The nth ticker is expected to rise by n tenths of a percent for each session ahead."""
    config, tickers = Config(**settings), returns.columns
    run = Run(
        Pipeline("toy", folder, config, {}), "published", Runner(StageCache(folder / "cache")), results=Results(AS_OF)
    )
    finished = Finished(run, None, None, {}, {})
    save, bars = finished.save, panel_of(returns).assign(log_return=lambda bars: bars["settled_return"])
    listed = tickers.union(list(names or {}))
    listing = pd.DataFrame({"date": returns.index[0], "ticker": listed, "name": listed.map(names or {})})
    members = save(listing.assign(industry="Toys"), MEMBERS)
    finished.inputs = Inputs(sessions, Prices(None, members), None, save(bars, PANEL), returns.index)

    cutoff = returns.loc[:AS_OF].index[-7]
    tables = run.runner.run(
        find_outliers, save(bars[bars["date"] <= cutoff].assign(is_member=True), HISTORY), config.outliers
    )
    clusters, means = _two_clusters(tickers if len(tickers) > 1 else tickers[:0], returns.loc[:cutoff].index)
    groups = pd.DataFrame({"group": ["prices", "text"], "is_used": [True, False], "t_statistic": [np.nan, 0.4]})
    fitted = {"clusters": save(clusters, CLUSTERS), "means": save(means, CLUSTER_MEANS)}
    curve = pd.DataFrame({"model": "lstm", "step": [50, 100], "training_loss": [2, 1], "validation_loss": [3, 2.75]})
    models = [(None, {"curve": save(curve, CURVES)})]
    fit = Fit(cutoff, tables, fitted, {"groups": save(groups, FEATURE_GROUPS)}, models)

    expected = pd.DataFrame([np.arange(len(tickers)) / 1000], [AS_OF], tickers)
    tonight = pd.concat(forecasts_of(expected * horizon, horizon=horizon) for horizon in HORIZONS)
    tonight["cluster"] = tonight["ticker"].map(clusters.set_index("ticker")["cluster"])
    finished.forecasts = Forecasts(save(tonight, FORECASTS), None, None, fit, fit.cutoff, None, [], None, [])
    reasons = pd.DataFrame({"as_of": AS_OF, "ticker": tickers.repeat(2), "group": ["momentum", "text"] * len(tickers)})
    run.results.reasons = save(reasons.assign(push=[0.5, -0.2] * len(tickers)), REASONS)
    return finished.with_skipped([]).judged()


def _two_clusters(tickers, days):
    """The first ticker alone is in cluster 0. The nth is n from that, and 50 from cluster 1."""
    numbers = np.arange(len(tickers))
    columns = {
        "ticker": tickers,
        "cluster": np.minimum(numbers, 1),
        "is_fitted": True,
        "on": "returns",
        "date": days[-1],
    }
    clusters = pd.DataFrame(columns).assign(distances=[[float(number), 50.0] for number in numbers])
    means = pd.concat(pd.DataFrame({"date": days, "cluster": number, "level": number - 0.5}) for number in (0, 1))
    return clusters, means.head(len(means) if len(tickers) else 0)


def data_of(report):
    return json.loads(re.search(r'application/json">(.*?)</script>', report.read_text("utf-8"))[1])
