"""The stages that fit one model or update it, and record its outputs on sessions that it had not seen."""

import threading
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from joblib import cpu_count

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.fit import CURVES, OUTPUT_NAMES, VALIDATION
from storage.tables import Ref, Refs, release_memory
from tasks.arrays.grid import Array, distinct_days
from tasks.arrays.labels import MAX_VALIDATION_SESSIONS
from tasks.features.settings import MAX_SIMPLE_CONTEXT
from tasks.plugins.registry import Plugin
from tasks.settings import Settings
from tasks.stage import stage
from tasks.train import baselines
from tasks.train.dataset import Dataset, Rows, load_dataset
from tasks.train.model import Model, Weights
from tasks.train.own import own_model
from tasks.train.settings import ArmaSettings, NetworkSettings, TrainSettings

SIMPLE: dict[str, Model] = {
    "zero": baselines.Zero(),
    "reversal": baselines.Reversal(),
    "ridge": baselines.Ridge(),
    "ewma": baselines.Ewma(),
    "har": baselines.Har(),
}
WEIGHTS, HELD_OUT_WEIGHTS = "weights.safetensors", "held_out.safetensors"
MIN_TRAINING_ROWS = 50
# Enough tickers to calibrate on. More would make every night read more, and learn nothing.
MAX_VALIDATION_TICKERS = 800

# More fits at once than cores would only fight over the GIL, and take more memory.
_cores = threading.Semaphore(cpu_count())


@dataclass(frozen=True)
class ModelSpec:
    """A model to fit: a member of the ensemble, or a baseline."""

    name: str
    settings: Settings
    is_member: bool
    plugin: Plugin | None = None

    @classmethod
    def of(cls, name: str, settings: TrainSettings, plugin: Plugin | None) -> ModelSpec:
        is_own_network = bool(plugin and plugin.takes_arguments)
        return cls(name, settings.of_model(name, is_own_network), name in settings.models, plugin)

    @property
    def is_network(self) -> bool:
        return isinstance(self.settings, NetworkSettings)

    @property
    def context(self) -> int:
        """How many sessions it reads for one forecast."""
        if isinstance(self.settings, NetworkSettings):
            return self.settings.window
        return MAX_SIMPLE_CONTEXT if self.name in ("har", "ar", "arma") else 1

    @property
    def digest(self) -> str:
        return f"{self.name} {self.settings.model_dump_json()} {self.is_member} {self.plugin and self.plugin.digest}"


def make_model(spec: ModelSpec) -> Model:
    """torch loads only for a network."""
    name, settings = spec.name, spec.settings
    if spec.plugin:
        return own_model(spec.plugin, settings)
    if isinstance(settings, NetworkSettings):
        from tasks.train.trainer import NeuralModel

        return NeuralModel(name, settings)
    if isinstance(settings, ArmaSettings):
        return baselines.Arma(settings.ar_order, settings.ma_order if name == "arma" else 0)
    return SIMPLE[name]


@stage("train", libraries=("torch", "statsmodels", "scikit-learn", "scipy"))
def train_model(features: Ref, spec: ModelSpec, horizons: list[int], seed: int) -> Outputs:
    """One model's weights and training curve, and a member's outputs on validation."""
    data = load_dataset(Rows((features,)), horizons)
    model = make_model(spec)
    with _cores:
        release_memory()
        _check_enough(data)
        fitted = model.fit(data, _seed_of(spec, seed))
        validation = VALIDATION.empty_table()
        if spec.is_member:
            cells = data.cells(start=data.split.validation_start)
            validation = _validate(model, fitted.held_out_weights or fitted.weights, data, cells, seed)
    curve = [dict(zip(CURVES.names, (spec.name, *point), strict=True)) for point in fitted.curve]
    return {
        WEIGHTS: _saved(fitted.weights),
        HELD_OUT_WEIGHTS: _saved(fitted.held_out_weights or {}),
        "curve": pa.Table.from_pylist(curve, CURVES),
        "validation": validation,
    }


@stage("update", libraries=("torch", "scikit-learn", "scipy"))
def update_model(
    fit: Refs, features: list[Ref], cutoff: pd.Timestamp, spec: ModelSpec, horizons: list[int], seed: int
) -> Outputs:
    """A member that has learned from the sessions since its fit's `cutoff`. First it is validated on them."""
    data, model = load_dataset(Rows(tuple(features)), horizons), make_model(spec)
    weights, validation = safetensors.numpy.load_file(fit[WEIGHTS].path), fit["validation"].arrow()
    with _cores:
        if len(cells := data.cells_after(cutoff)):
            validation = pa.concat_tables([validation, _validate(model, weights, data, cells, seed)])
        if len(labelled := data.labelled(cells)):
            weights = model.update(weights, data, labelled, _seed_of(spec, seed))
    first = distinct_days(validation["date"])[-MAX_VALIDATION_SESSIONS:][0]
    return {WEIGHTS: _saved(weights), "validation": validation.filter(pc.field("date") >= first)}


def _seed_of(spec: ModelSpec, seed: int) -> int:
    return zlib.crc32(f"{seed} {spec.name}".encode())


def _saved(weights: Weights) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(part) for name, part in weights.items()})


def _check_enough(data: Dataset) -> None:
    has_label = data.by_session(np.isnan(data.labels).sum(axis=1) == 0)
    training, validation = has_label[: max(data.split.training_end, 0)], has_label[data.split.validation_start :]
    if training.sum() < MIN_TRAINING_ROWS or not validation.any():
        raise DataError(
            f"{len(data.dates)} sessions to {data.dates[-1]:%Y-%m-%d} are too few to train and validate a horizon "
            f"of {max(data.horizons)}: give a longer history, or shorter horizons."
        )


def _validate(model: Model, weights: Weights, data: Dataset, cells: Array, seed: int) -> pa.Table:
    chosen = np.random.default_rng(seed).permutation(np.unique(cells // len(data.dates)))[:MAX_VALIDATION_TICKERS]
    cells = cells[np.isin(cells // len(data.dates), chosen)]
    outputs = model.predict(weights, data, cells)
    tickers, sessions = np.divmod(np.tile(cells, len(data.horizons)), len(data.dates))
    columns = {
        "horizon": np.repeat(data.horizons, len(cells)),
        "date": data.dates[sessions],
        "ticker": data.tickers[tickers],
        "is_tradable": np.tile(data.is_tradable[cells], len(data.horizons)),
        "unit": data.units(cells).T.ravel(),
        "realized": data.labels[cells].T.ravel(),
        "realized_excess": (data.scaled_excess[cells] * data.units(cells)).T.ravel(),
        **dict(zip(OUTPUT_NAMES, outputs.transpose(2, 1, 0).reshape(len(OUTPUT_NAMES), -1), strict=True)),
    }
    return pa.table(columns, VALIDATION)
