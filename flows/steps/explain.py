"""The steps that say why: a ticker's score on the last session, and the features' worth to a fit."""

from flows.engine.results import Fit, Forecasts
from flows.engine.run import Run
from flows.steps.fit import ensemble
from storage.tables import Ref
from tasks.forecast.explain import find_reasons, rank_features


def reasons(run: Run, made: Forecasts) -> Ref:
    found = run.runner.run(find_reasons, made.features, made.models, made.ensembles, run.config.horizons, made.last)
    return found["reasons"]


def importance(run: Run, fit: Fit) -> Ref:
    features, ensembles = fit.features["features"], ensemble(run, fit.models)
    return run.runner.run(rank_features, features, fit.models, ensembles, run.config.horizons)["importance"]
