"""The graph's middle, which a night and a backtest share: the fit at a cutoff, and forecasts from it."""

from dataclasses import dataclass

import pandas as pd

from flows.inputs import Inputs
from flows.live import bars_for_fit
from flows.run import Run
from storage.tables import Ref, Refs
from tasks.cluster.task import cluster_tickers
from tasks.features.task import build_features, build_recent_features
from tasks.forecast.task import forecast
from tasks.history.task import cut_history
from tasks.outliers.task import find_outliers
from tasks.panel.task import build_panel
from tasks.train.task import ModelSpec, train_model


@dataclass(frozen=True)
class Fit:
    cutoff: pd.Timestamp
    # screen, zscores, clusters, means, features, groups and projection.
    tables: Refs
    models: list[tuple[ModelSpec, Refs]]

    def uses_text(self) -> bool:
        return bool(self.tables["groups"].read().query("is_used")["group"].isin(["text", "market_text"]).any())


def fit_models(run: Run, inputs: Inputs, text: Refs, cutoff: pd.Timestamp) -> Fit:
    runner, config = run.runner, run.config
    panel = _panel_for_fit(run, inputs, cutoff)
    past = runner.run(
        cut_history, panel, inputs.members, inputs.sessions, text.get("daily"), cutoff, config.universe.top
    )
    run.passed("history")
    tables = runner.run(find_outliers, past["history"], config.outliers)
    run.passed("outliers")
    tables |= runner.run(cluster_tickers, tables["zscores"], tables["screen"], config.cluster, config.seed)
    run.passed("cluster")
    tables |= runner.run(build_features, past, tables["screen"], tables["clusters"], config.features)
    run.passed("features")

    names = dict.fromkeys([*config.train.models, *config.train.baselines])
    specs = [ModelSpec(name, config.train.of_model(name), name in config.train.models) for name in names]
    training = [
        runner.labelled(spec.name).submit(train_model, tables["features"], spec, config.horizons, config.seed)
        for spec in specs
    ]
    models = [(spec, pending.result()) for spec, pending in zip(specs, training, strict=True)]
    run.passed("train")
    return Fit(cutoff, tables, models)


def make_forecasts(run: Run, inputs: Inputs, text: Refs, fit: Fit, first: pd.Timestamp, last: pd.Timestamp) -> Refs:
    """`forecasts` for those sessions, and the members `skipped` on the last."""
    runner, config = run.runner, run.config
    fitted = {name: fit.tables[name] for name in ("screen", "clusters", "groups", "projection")}
    daily = text.get("daily") if fit.uses_text() else None
    recent = runner.run(
        build_recent_features,
        inputs.panel,
        inputs.members,
        inputs.sessions,
        daily,
        fitted,
        last,
        config.train.window,
        config.universe.top,
    )
    made = runner.run(
        forecast, recent["features"], recent["quotes"], fit.models, inputs.sessions, config.horizons, fit.cutoff, first
    )
    return made | {"skipped": recent["skipped"]}


def _panel_for_fit(run: Run, inputs: Inputs, cutoff: pd.Timestamp) -> Ref:
    if run.config.prices or run.config.refit_on_corrections:
        return inputs.panel
    bars = bars_for_fit(run.runner, inputs.prices, cutoff)
    if bars == inputs.prices["bars"]:
        return inputs.panel
    return run.runner.labelled("as fitted").run(build_panel, bars, inputs.sessions, run.config.exclude)["panel"]
