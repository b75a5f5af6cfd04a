"""The steps that say why: a ticker's score on the last session, and the features' worth to a fit."""

from flows.engine.results import Forecasts
from flows.engine.run import Run
from storage.tables import Ref
from tasks.features.task import MIN_CONTEXT_SESSIONS
from tasks.forecast.explain import find_reasons, rank_features


def reasons(run: Run, made: Forecasts) -> Ref:
    return run.runner.run(find_reasons, made.features, made.fit.models, run.config.horizons, _context(run))["reasons"]


def importance(run: Run, made: Forecasts) -> Ref:
    features, models = made.fit.features["features"], made.fit.models
    return run.runner.run(rank_features, features, models, run.config.horizons, _context(run))["importance"]


def _context(run: Run) -> int:
    """How many sessions the members read."""
    has_filter = {"ar", "arma"} & {*run.config.train.models}
    return max(run.config.train.window, MIN_CONTEXT_SESSIONS if has_filter else 1)
