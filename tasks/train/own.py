"""A user's own model: an estimator with scikit-learn's `fit` and `predict`, or a torch module that reads windows."""

import io
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

from storage.schemas.fit import EXCESS
from tasks.arrays.grid import Array
from tasks.arrays.trailing import day_ranks
from tasks.features.market import CLIP
from tasks.plugins.registry import Plugin
from tasks.settings import Settings
from tasks.train.baselines import outputs_of
from tasks.train.dataset import Dataset
from tasks.train.model import Fitted, Model, Weights
from tasks.train.settings import NetworkSettings

# About 300 MB of features.
MAX_ROWS = 1_000_000


def own_model(plugin: Plugin, settings: Settings) -> Model:
    if not isinstance(settings, NetworkSettings):
        return _Blamed(plugin, Estimator(plugin))
    from tasks.train.networks import OwnReader
    from tasks.train.trainer import NeuralModel

    return _Blamed(plugin, NeuralModel(plugin.name, settings, partial(OwnReader, plugin.definition)))


class _Blamed(Model):
    def __init__(self, plugin: Plugin, model: Model) -> None:
        self.plugin, self.model = plugin, model

    def fit(self, data: Dataset, seed: int) -> Fitted:
        with self.plugin.blamed():
            return self.model.fit(data, seed)

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        with self.plugin.blamed():
            return self.model.predict(weights, data, cells)

    def update(self, weights: Weights, data: Dataset, cells: Array, seed: int) -> Weights:
        with self.plugin.blamed():
            return self.model.update(weights, data, cells, seed)


class Estimator(Model):
    """An estimator for each horizon, fitted on the last session's features to the day's rank of the return.

    With too few tickers to rank, it is fitted to the return in volatilities. It never sees the validation span, which
    decides how far it is trusted. It gives no ranges.
    """

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    def fit(self, data: Dataset, seed: int) -> Fitted:
        training, estimators, slopes = data.cells(end=data.split.training_end), [], []
        training = training[np.sort(np.random.default_rng(seed).permutation(len(training))[:MAX_ROWS])]
        for column in range(len(data.horizons)):
            returns = data.scaled_labels[:, column].clip(-CLIP, CLIP)
            ranks = day_ranks(data.by_session(data.labels[:, column])).T.ravel()
            labels = returns if np.isnan(ranks[training]).all() else ranks
            cells = training[~np.isnan(labels[training])]
            estimators.append(estimator := self._new(seed))
            estimator.fit(self._inputs(data, cells), labels[cells])
            # What a unit of its output is worth, as a return and as an excess return.
            outputs = self._outputs(estimator, data, cells)
            slopes.append([_slope(outputs, target[cells]) for target in (returns, data.scaled_excess[:, column])])
        saved = io.BytesIO()
        joblib.dump(joblib.wrap_non_picklable_objects(estimators, keep_wrapper=False), saved)
        return Fitted({"estimators": np.frombuffer(saved.getvalue(), np.uint8), "slopes": np.array(slopes)})

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        estimators = joblib.load(io.BytesIO(weights["estimators"].tobytes()))
        scores = np.column_stack([self._outputs(estimator, data, cells) for estimator in estimators])
        mean, excess = (scores * slopes * data.units(cells) for slopes in weights["slopes"].T)
        outputs = outputs_of(data, cells, mean=mean, score=scores)
        outputs[..., EXCESS] = excess
        return outputs

    def _new(self, seed: int) -> Any:
        estimator = self.plugin.definition()
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise self.plugin.error(
                f"returns a {type(estimator).__name__}, which has no fit and predict. For a torch module, give "
                "the function one argument: the number of features."
            )
        if hasattr(estimator, "get_params"):
            unseeded = (
                key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
            )
            estimator.set_params(**dict.fromkeys(unseeded, seed % 2**31))
        return estimator

    def _outputs(self, estimator: Any, data: Dataset, cells: Array) -> Array:
        parts = np.array_split(cells, len(cells) // MAX_ROWS + 1)
        outputs = np.concatenate([np.ravel(estimator.predict(self._inputs(data, part))) for part in parts]).astype(
            float
        )
        if len(outputs) != len(cells) or not np.isfinite(outputs).all():
            raise self.plugin.error("must predict one finite number for each row.")
        return outputs

    @staticmethod
    def _inputs(data: Dataset, cells: Array) -> pd.DataFrame:
        return pd.DataFrame(
            np.hstack([data.daily[cells], data.summary[cells]], dtype=np.float32), columns=data.names, copy=False
        )


def _slope(outputs: Array, labels: Array) -> float:
    is_known = ~np.isnan(labels)
    return float(outputs[is_known] @ labels[is_known] / max(outputs[is_known] @ outputs[is_known], 1e-12))
