"""Nightly stock forecasts with honest intervals. docs/research.md is the guide to these calls."""

from afterbell import _shadowing  # noqa: F401 (must come before the packages that it checks)
from flows.api import Result, backtest, compare, evaluate, feature, features, model, orders, run
from flows.steps.trials import Comparison
from storage.errors import AfterbellError, DataError, PluginError, SettingsError

__all__ = [
    "AfterbellError",
    "Comparison",
    "DataError",
    "PluginError",
    "Result",
    "SettingsError",
    "backtest",
    "compare",
    "evaluate",
    "feature",
    "features",
    "model",
    "orders",
    "run",
]
