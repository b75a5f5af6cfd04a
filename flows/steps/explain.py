"""The steps that say why: a ticker's score on the last session, and the features' worth to a fit."""

from flows.engine.results import Fit, Forecasts
from flows.engine.run import Run
from storage.tables import Ref
from tasks.forecast.explain import find_reasons, rank_features


def reasons(run: Run, made: Forecasts) -> Ref:
    return run.runner.run(find_reasons, made.features, made.models, run.config.horizons, made.last)["reasons"]


def importance(run: Run, fit: Fit) -> Ref:
    return run.runner.run(rank_features, fit.features["features"], fit.models, run.config.horizons)["importance"]
