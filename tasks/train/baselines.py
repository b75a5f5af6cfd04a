"""Simple forecasts, made on the same rows as the networks'."""

import numpy as np

from storage.schemas.fit import EXCESS, MEAN, OUTPUT_NAMES, SCORE
from tasks.arrays.grid import Array
from tasks.arrays.quantiles import LEVELS, NORMAL_QUANTILES
from tasks.arrays.trailing import trailing_sum
from tasks.features.market import CLIP
from tasks.train.dataset import Dataset
from tasks.train.model import Fitted, Model, Weights

MAX_ROWS = 300_000
TINY = 1e-9


def outputs_of(
    data: Dataset,
    cells: Array,
    mean: Array | float = np.nan,
    score: Array | float = np.nan,
    deviation: Array | float = np.nan,
) -> Array:
    """Outputs with normal quantiles, and the mean as the excess. Each argument broadcasts to cells by horizons."""
    outputs = np.empty((len(cells), len(data.horizons), len(OUTPUT_NAMES)), np.float32)
    centre, spread = np.nan_to_num(np.asarray(mean)), np.asarray(deviation)
    outputs[..., :MEAN] = centre[..., None] + spread[..., None] * NORMAL_QUANTILES
    outputs[..., MEAN], outputs[..., EXCESS], outputs[..., SCORE] = mean, mean, score
    return outputs


class Unfitted(Model):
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


class Ridge(Model):
    """Linear models of the last session's features: one each for the mean, the excess return, the rank and the size."""

    # As a share of the rows, since the features have about unit variance.
    PENALTY = 0.01
    MIN_PENALTY = 1000
    # As shares of the usual size, since a line can run below zero.
    SIZES = 0.3, 4

    def fit(self, data: Dataset, seed: int) -> Fitted:
        from sklearn.linear_model import ridge_regression

        cells = _sample(data, seed)
        inputs, ranks = self._inputs(data, cells), data.label_ranks(data.split.training_end)
        outcomes = data.scaled_labels[cells].clip(-CLIP, CLIP), data.scaled_excess[cells], ranks[cells]
        labels, sizes = np.nan_to_num(np.hstack(outcomes)), np.abs(outcomes[0])

        def weights(rows: Array) -> Weights:
            penalty, seen = max(self.PENALTY * rows.sum(), self.MIN_PENALTY), inputs[rows].astype(np.float32)
            centre, usual = seen.mean(axis=0), np.maximum(sizes[rows].mean(axis=0), TINY)
            slopes = ridge_regression(seen, labels[rows], penalty, solver="cholesky").T
            seen -= centre
            size_slopes = ridge_regression(seen, sizes[rows] / usual - 1, penalty, solver="cholesky")
            size_slopes = size_slopes.reshape(len(usual), -1).T
            fitted = (1 + seen @ size_slopes).clip(*self.SIZES)
            shape = np.quantile(data.scaled_labels[cells[rows]] / fitted, LEVELS, axis=0).T
            return {"slopes": np.hstack([slopes, size_slopes]), "size_base": 1 - centre @ size_slopes, "shape": shape}

        is_training = cells % len(data.dates) < data.split.training_end
        return Fitted(weights(np.ones_like(is_training)), held_out_weights=weights(is_training))

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        parts = np.array_split(cells, len(cells) // MAX_ROWS + 1)
        scaled = np.concatenate([self._inputs(data, part) @ weights["slopes"].astype(float) for part in parts])
        (mean, excess, score, size), units = np.split(scaled, 4, axis=1), data.units(cells)
        outputs = outputs_of(data, cells, mean=mean * units, score=score)
        outputs[..., EXCESS] = excess * units
        outputs[..., :MEAN] = ((size + weights["size_base"]).clip(*self.SIZES) * units)[..., None] * weights["shape"]
        return outputs

    @staticmethod
    def _inputs(data: Dataset, cells: Array) -> Array:
        return np.hstack([data.daily[cells], data.summary[cells]])


class Har(Model):
    """Corsi's model: variance ahead from that of the last day, week, month and, for a floor, quarter."""

    SPANS = (1, 5, 22, 60)
    # In variances. Least squares on squared returns would otherwise fit a few crashes.
    LABEL_CLIP = 50
    # A price that stood still for a quarter would otherwise get a range of zero.
    MIN_SHARE_OF_EWMA = 0.1

    def fit(self, data: Dataset, seed: int) -> Fitted:
        from scipy.optimize import nnls

        cells = _sample(data, seed)
        inputs = self._inputs(data, cells) / data.volatility[cells, None] ** 2
        labels = np.minimum(data.scaled_labels[cells] ** 2, self.LABEL_CLIP)
        return Fitted({"slopes": np.column_stack([nnls(inputs, column)[0] for column in labels.T])})

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        variance = self._inputs(data, cells) @ weights["slopes"] * data.horizons
        return outputs_of(
            data, cells, deviation=np.maximum(np.sqrt(variance), self.MIN_SHARE_OF_EWMA * data.units(cells))
        )

    def _inputs(self, data: Dataset, cells: Array) -> Array:
        squares = data.by_session(data.log_returns).astype(float) ** 2
        means = (trailing_sum(squares, span) / trailing_sum(~np.isnan(squares), span).clip(1) for span in self.SPANS)
        return np.column_stack([mean.T.ravel()[cells].clip(0) for mean in means])


def _sample(data: Dataset, seed: int) -> Array:
    """Some rows with every label, from all of the history."""
    cells = np.flatnonzero(~np.isnan(data.labels).any(axis=1))
    return np.sort(np.random.default_rng(seed).permutation(cells)[:MAX_ROWS])


MIN_RETURNS_PER_TERM = 20
# The filter sees 60 sessions before the first forecast, so it must forget its start within them.
MAX_MA_ROOT = 0.9


class Arma(Model):
    """An ARMA(p, q) model of each ticker's returns. Its weights are the mean, the AR terms and the MA terms.

    A ticker that the fit didn't see has zeros.
    """

    def __init__(self, ar_order: int, ma_order: int) -> None:
        self.p, self.q = ar_order, ma_order

    def fit(self, data: Dataset, seed: int) -> Fitted:
        returns = data.by_session(data.log_returns)[: data.split.validation_start].T.astype(float)
        series = {ticker: row[~np.isnan(row)] for ticker, row in zip(data.tickers, returns, strict=True)}
        enough = MIN_RETURNS_PER_TERM * (self.p + self.q + 1)
        usable = {ticker: row for ticker, row in series.items() if len(row) >= enough and row.std() > 0}
        return Fitted({ticker: self._estimate(row) for ticker, row in usable.items()})

    def _estimate(self, returns: Array) -> Array:
        from statsmodels.tsa.arima.estimators.hannan_rissanen import hannan_rissanen
        from statsmodels.tsa.arima.estimators.yule_walker import yule_walker

        if self.q:
            terms = hannan_rissanen(returns, self.p, self.q, unbiased=False)[0]
            if terms.is_stationary and np.abs(np.roots([1, *terms.ma_params])).max() < MAX_MA_ROOT:
                return np.array([returns.mean(), *terms.ar_params, *terms.ma_params])
        # Yule-Walker is always stationary, so it also stands in where the ARMA estimate is unstable.
        return np.array([returns.mean(), *yule_walker(returns, self.p)[0].ar_params, *[0] * self.q])

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        returns = data.by_session(data.log_returns).T.astype(float)
        blank = np.zeros(1 + self.p + self.q)
        paths = [
            self._paths(weights.get(name, blank), row, data.horizons)
            for name, row in zip(data.tickers, returns, strict=True)
        ]
        mean = np.concatenate(paths)[cells]
        return outputs_of(data, cells, mean=mean, score=mean, deviation=data.units(cells))

    def _paths(self, terms: Array, returns: Array, horizons: tuple[int, ...]) -> Array:
        """Sessions by horizons: the expected sum of the returns ahead."""
        from scipy.signal import lfilter

        mean, ar, ma = terms[0], np.r_[1, -terms[1 : 1 + self.p]], np.r_[1, terms[1 + self.p :]]
        shocks = lfilter(ar, ma, np.nan_to_num(returns - mean))
        response = lfilter(ma, ar, np.eye(1, len(returns) + max(horizons))[0]).cumsum()
        ahead = [response[horizon : horizon + len(returns)] - response[: len(returns)] for horizon in horizons]
        sums = np.column_stack([np.convolve(shocks, kernel)[: len(returns)] for kernel in ahead])
        return sums + mean * np.array(horizons)
