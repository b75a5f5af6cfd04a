"""The ensemble and forecast stages: from the models' raw outputs to calibrated rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors.numpy

from storage.cache import Outputs
from storage.schemas.fit import ENSEMBLES, OUTPUT_NAMES
from storage.schemas.forecasts import BASELINES, ENSEMBLE, FORECASTS, QUANTILES
from storage.tables import Ref, Refs, release_memory
from tasks.arrays.grid import Array
from tasks.background import on_cores
from tasks.forecast.calibration import calibrate, calibrated_chance_of_rise, normal_deviation, with_market_state
from tasks.forecast.ensemble import Ensemble
from tasks.forecast.predictions import Predictions
from tasks.forecast.shrinkage import shrunk_excess, shrunk_mean, with_shrunk_medians
from tasks.sources.calendar import sessions_after
from tasks.stage import stage
from tasks.train.dataset import Dataset, Rows, read_dataset
from tasks.train.settings import ArmaSettings
from tasks.train.task import WEIGHTS, ModelSpec, make_model

# Up to this many, the horizons are done at once. A longer span is written a model at a time, to spare memory.
MAX_HELD_ROWS = 200_000

Columns = dict[str, Array]
# A model's predictions on validation, and after the cutoff.
Pair = tuple[Predictions, Predictions]
Trained = list[tuple[ModelSpec, Refs]]


@stage("ensemble", libraries=("scipy",))
def fit_ensemble(members: Trained, horizons: list[int]) -> Outputs:
    """How much each member counts at each horizon, judged on validation."""

    def at_horizon(horizon: int) -> dict[str, object]:
        validation = [on_validation(fit, horizon).completed() for _, fit in members]
        return {"horizon": horizon, **vars(Ensemble.fit(validation, [spec.is_network for spec, _ in members]))}

    return {"ensembles": pa.Table.from_pylist(on_cores(at_horizon, horizons), ENSEMBLES)}


@stage("forecast", libraries=("torch", "scipy"))
def forecast(
    features: list[Ref],
    quotes: Ref,
    models: Trained,
    ensembles: Ref,
    sessions: Ref,
    horizons: list[int],
    cutoff: pd.Timestamp,
    first: pd.Timestamp,
) -> Outputs:
    """Calibrated forecasts of the ensemble, its members and the baselines, from `first` to the features' end."""
    if not quotes.rows:
        return {"forecasts": FORECASTS.empty_table()}
    data = read_dataset(Rows.after(features, cutoff, context_of(models)), horizons)
    # The labels are for later updates.
    unknown = np.full_like(data.log_returns, np.nan)
    data = replace(data, settled_returns=unknown, held_returns=unknown)
    forecaster = Forecaster(data, data.cells_after(cutoff), quotes.arrow())
    days = pd.DatetimeIndex(forecaster.quotes["date"].to_numpy())
    targets = {horizon: sessions_after(sessions, days[days >= first], horizon).to_numpy() for horizon in horizons}
    tables = (
        forecaster.table(name, horizon, columns, targets[horizon], cutoff)
        for name, horizon, columns in forecaster.columns(models, ensembles)
    )
    return {"forecasts": tables}


def members_of(models: Trained) -> Trained:
    return [(spec, fit) for spec, fit in models if spec.is_member]


def context_of(models: Trained) -> int:
    """How many sessions they read before the first that they forecast from."""
    return max(spec.context for spec, _ in models)


@dataclass(frozen=True)
class Forecaster:
    """Runs a fit's models over the sessions after its cutoff."""

    data: Dataset
    # The usable cells, by date and then ticker, and what the table says of each: QUOTES.
    cells: Array
    quotes: pa.Table

    def columns(self, models: Trained, ensembles: Ref) -> Iterator[tuple[str, int, Columns]]:
        """Each model's numbers for each horizon: the members, their ensemble, then the baselines."""
        cells = self.cells
        sessions = cells % len(self.data.dates)
        sessions -= sessions[0]
        # Returns as they were known on their own day, so that a backtest calibrates as each night did.
        realized = self.data.outcomes(self.data.log_returns)[cells]
        unknown, is_tradable = np.full(len(cells), np.nan, np.float32), self.data.is_tradable[cells]
        units = self.data.units(cells)

        def predict(model: tuple[ModelSpec, Refs]) -> list[Predictions]:
            spec, fit = model
            weights = safetensors.numpy.load_file(fit[WEIGHTS].path)
            outputs = make_model(spec).predict(weights, self.data, cells)
            return [
                Predictions(sessions, outputs[:, column], realized[:, column], unknown, is_tradable, units[:, column])
                for column in range(realized.shape[1])
            ]

        members = members_of(models)
        live, horizons = on_cores(predict, members), self.data.horizons
        release_memory()

        def calibrate_members(column: int) -> Iterator[tuple[str, int, Columns]]:
            horizon = horizons[column]
            pairs = {
                spec: (on_validation(fit, horizon), member[column])
                for (spec, fit), member in zip(members, live, strict=True)
            }
            ensemble = Ensemble.read(ensembles, horizon)
            yield from ((name, horizon, columns) for name, columns in member_columns(pairs, ensemble, horizon))

        by_horizon = map(calibrate_members, range(len(horizons)))
        yield from chain.from_iterable(on_cores(list, by_horizon) if len(cells) <= MAX_HELD_ROWS else by_horizon)
        for baseline in (model for model in models if not model[0].is_member):
            for horizon, rows in zip(horizons, predict(baseline), strict=True):
                yield baseline[0].name, horizon, baseline_columns(rows)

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


def on_validation(fit: Refs, horizon: int) -> Predictions:
    facts = ("realized", "realized_excess", "is_tradable", "unit")
    rows = fit["validation"].read(["date", *OUTPUT_NAMES, *facts], [("horizon", "==", horizon)])
    outputs = rows[list(OUTPUT_NAMES)].to_numpy()
    return Predictions(rows["date"].factorize()[0], outputs, *(rows[name].to_numpy() for name in facts))


def member_columns(pairs: dict[ModelSpec, Pair], ensemble: Ensemble, horizon: int) -> Iterator[tuple[str, Columns]]:
    """Each member's numbers, and the ensemble's."""
    completed = {spec: (seen.completed(), live.completed()) for spec, (seen, live) in pairs.items()}
    for spec, (_, live) in pairs.items():
        # A baseline that has joined is still what the ensemble is measured against.
        is_baseline = spec.name in BASELINES and not isinstance(spec.settings, ArmaSettings)
        yield spec.name, baseline_columns(live) if is_baseline else calibrated_columns(*completed[spec], horizon)
    seen, later = ([pair[part] for pair in completed.values()] for part in range(2))
    yield ENSEMBLE, calibrated_columns(ensemble.combine(seen), ensemble.combine(later), horizon)


def calibrated_columns(validation: Predictions, live: Predictions, horizon: int) -> Columns:
    """A member's or the ensemble's numbers in a forecast row."""
    shrunk = with_market_state(*with_shrunk_medians(validation, live), horizon)
    quantiles, volatility = calibrate(*shrunk, horizon)
    mean = shrunk_mean(validation, live, horizon)
    is_ranked = live.has_ranks() & validation.has_ranks().any()
    return {
        "expected_return": mean,
        "volatility": volatility,
        "prob_up": calibrated_chance_of_rise(*shrunk, horizon),
        **dict(zip(QUANTILES, quantiles.T.astype(np.float32), strict=True)),
        "score": np.where(is_ranked, live.score, mean),
        "expected_excess": shrunk_excess(validation, live, horizon),
    }


def baseline_columns(live: Predictions) -> Columns:
    return {
        "expected_return": live.mean,
        "volatility": normal_deviation(live.quantiles),
        "prob_up": np.full(len(live.sessions), np.nan),
        **dict(zip(QUANTILES, live.quantiles.T, strict=True)),
        "score": live.score,
        "expected_excess": np.full(len(live.sessions), np.nan),
    }
