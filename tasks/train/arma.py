"""AR(p) and ARMA(p, q) models of each ticker's returns."""

import numpy as np
from scipy.signal import lfilter

from tasks.grid import Array
from tasks.train.baselines import outputs_of
from tasks.train.dataset import Dataset
from tasks.train.model import Fitted, Weights

MIN_RETURNS_PER_TERM = 20
# The filter sees 60 sessions before the first forecast, so it must forget its start within them.
MAX_MA_ROOT = 0.9


class Arma:
    """A ticker's weights are its mean, its p AR terms and its q MA terms. One that the fit didn't see has zeros."""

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
        mean, ar, ma = terms[0], np.r_[1, -terms[1 : 1 + self.p]], np.r_[1, terms[1 + self.p :]]
        shocks = lfilter(ar, ma, np.nan_to_num(returns - mean))
        response = lfilter(ma, ar, np.eye(1, len(returns) + max(horizons))[0]).cumsum()
        ahead = [response[horizon : horizon + len(returns)] - response[: len(returns)] for horizon in horizons]
        sums = np.column_stack([np.convolve(shocks, kernel)[: len(returns)] for kernel in ahead])
        return sums + mean * np.array(horizons)
