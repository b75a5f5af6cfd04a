"""Simple forecasts, made on the same rows as the networks'."""

import numpy as np

from storage.schemas.fit import OUTPUT_NAMES
from tasks.features.series import CLIP
from tasks.grid import Array
from tasks.quantiles import NORMAL_QUANTILES
from tasks.trailing import trailing_sum
from tasks.train.dataset import Dataset
from tasks.train.model import Fitted, Weights

MAX_ROWS = 300_000


def outputs_of(
    data: Dataset,
    cells: Array,
    mean: Array | float = np.nan,
    score: Array | float = np.nan,
    deviation: Array | float = np.nan,
) -> Array:
    """Outputs with normal quantiles. Each argument broadcasts to cells by horizons."""
    outputs = np.empty((len(cells), len(data.horizons), len(OUTPUT_NAMES)), np.float32)
    outputs[..., :-2] = np.nan_to_num(np.asarray(mean))[..., None] + np.asarray(deviation)[..., None] * NORMAL_QUANTILES
    outputs[..., -2], outputs[..., -1] = mean, score
    return outputs


class Unfitted:
    def fit(self, data: Dataset, seed: int) -> Fitted:
        return Fitted({})


class Zero(Unfitted):
    """Tomorrow equals today."""

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        return outputs_of(data, cells, mean=0)


class Reversal(Unfitted):
    """Today's losers win."""

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        return outputs_of(data, cells, score=-data.log_returns[cells, None])


class Ewma(Unfitted):
    """RiskMetrics' volatility."""

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        return outputs_of(data, cells, deviation=data.units(cells))


class Ridge:
    """A linear model of the last session's features."""

    # As a share of the rows, since the features have about unit variance.
    PENALTY = 0.05
    MIN_PENALTY = 1000

    def fit(self, data: Dataset, seed: int) -> Fitted:
        cells = _sample(data, seed)
        inputs = self._inputs(data, cells).astype(float)
        labels = data.scaled_labels[cells].clip(-CLIP, CLIP)
        penalty = max(self.PENALTY * len(cells), self.MIN_PENALTY) * np.eye(inputs.shape[1])
        return Fitted({"slopes": np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ labels)})

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        parts = np.array_split(cells, len(cells) // MAX_ROWS + 1)
        scaled = np.concatenate([self._inputs(data, part) @ weights["slopes"] for part in parts])
        return outputs_of(data, cells, mean=scaled * data.units(cells), score=scaled)

    @staticmethod
    def _inputs(data: Dataset, cells: Array) -> Array:
        return np.hstack([data.daily[cells], data.summary[cells]])


class Har:
    """Corsi's model: variance ahead from that of the last day, week, month and, for a floor, quarter."""

    SPANS = (1, 5, 22, 60)
    # In variances. Least squares on squared returns would otherwise fit a few crashes.
    LABEL_CLIP = 50

    def fit(self, data: Dataset, seed: int) -> Fitted:
        from scipy.optimize import nnls

        cells = _sample(data, seed)
        inputs = self._inputs(data, cells) / data.volatility[cells, None] ** 2
        labels = np.minimum(data.scaled_labels[cells] ** 2, self.LABEL_CLIP)
        return Fitted({"slopes": np.column_stack([nnls(inputs, column)[0] for column in labels.T])})

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        variance = self._inputs(data, cells) @ weights["slopes"] * data.horizons
        return outputs_of(data, cells, deviation=np.maximum(np.sqrt(variance), 0.1 * data.units(cells)))

    def _inputs(self, data: Dataset, cells: Array) -> Array:
        squares = data.by_session(data.log_returns).astype(float) ** 2
        means = (trailing_sum(squares, span) / trailing_sum(~np.isnan(squares), span).clip(1) for span in self.SPANS)
        return np.column_stack([mean.T.ravel()[cells].clip(0) for mean in means])


def _sample(data: Dataset, seed: int) -> Array:
    """Rows with every label. Nothing is chosen on validation, so these models fit on all of the history."""
    cells = np.flatnonzero(~np.isnan(data.labels).any(axis=1))
    return np.sort(np.random.default_rng(seed).permutation(cells)[:MAX_ROWS])
