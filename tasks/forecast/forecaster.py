"""Runs a fit's models over the sessions after its cutoff."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors.numpy

from storage.schemas.fit import OUTPUT_NAMES
from storage.schemas.forecasts import ENSEMBLE, FORECASTS
from storage.tables import Refs
from tasks.forecast.columns import Columns, baseline_columns, calibrated_columns
from tasks.forecast.views import View, average
from tasks.grid import Array
from tasks.train.catalogue import make_model
from tasks.train.dataset import Dataset
from tasks.train.task import WEIGHTS, ModelSpec

Trained = list[tuple[ModelSpec, Refs]]


@dataclass(frozen=True)
class Forecaster:
    data: Dataset
    # The usable rows, by date and then ticker, with what the table says of each: QUOTES.
    quotes: pa.Table

    def columns(self, models: Trained) -> Iterator[tuple[str, int, Columns]]:
        """Each model's numbers for each horizon: the members, their ensemble, then the baselines."""
        cells = self.data.cells()
        sessions = cells % len(self.data.dates)
        sessions -= sessions[0]
        # Returns as they were known on their own day, so that a backtest calibrates as each night did.
        realized = self.data.outcomes(self.data.log_returns)[cells]

        def views(model: tuple[ModelSpec, Refs]) -> list[View]:
            spec, fit = model
            weights = safetensors.numpy.load_file(fit[WEIGHTS].path)
            outputs = make_model(spec.name, spec.settings).predict(weights, self.data, cells)
            return [View(sessions, outputs[:, column], realized[:, column]) for column in range(realized.shape[1])]

        members = [model for model in models if model[0].is_member]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            live = list(pool.map(views, members))
        for column, horizon in enumerate(self.data.horizons):
            pairs = {
                spec.name: (_validation_view(fit, horizon), member[column])
                for (spec, fit), member in zip(members, live, strict=True)
            }
            pairs[ENSEMBLE] = average([pair[0] for pair in pairs.values()]), average([view[column] for view in live])
            for name, pair in pairs.items():
                yield name, horizon, calibrated_columns(*pair, horizon)
        for baseline in (model for model in models if not model[0].is_member):
            for horizon, view in zip(self.data.horizons, views(baseline), strict=True):
                yield baseline[0].name, horizon, baseline_columns(view)

    def table(self, name: str, horizon: int, columns: Columns, targets: Array, cutoff: pd.Timestamp) -> pa.Table:
        """The rows of FORECASTS for the last `len(targets)` quotes."""
        first = len(self.quotes) - len(targets)
        quotes, numbers = self.quotes.slice(first), {key: values[first:] for key, values in columns.items()}
        numbers["predicted_close"] = quotes["close"].to_numpy() * np.exp(numbers["expected_return"].astype(float))
        constants = {"horizon": horizon, "model": name, "trained_through": cutoff}
        arrays = {
            "as_of": quotes["date"],
            "target_date": pa.array(targets),
            **{key: quotes[key] for key in ("ticker", "close", "cluster", "is_outlier")},
            **{
                key: pa.repeat(pa.scalar(value, FORECASTS.field(key).type), len(quotes))
                for key, value in constants.items()
            },
            **{key: pa.array(values, from_pandas=True) for key, values in numbers.items()},
        }
        return pa.table([arrays[field.name].cast(field.type) for field in FORECASTS], schema=FORECASTS)


def _validation_view(fit: Refs, horizon: int) -> View:
    rows = fit["validation"].read(["date", "realized", *OUTPUT_NAMES], [("horizon", "==", horizon)])
    return View(rows["date"].factorize()[0], rows[list(OUTPUT_NAMES)].to_numpy(), rows["realized"].to_numpy())
