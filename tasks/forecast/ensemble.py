"""The ensemble: the networks' mean, and any other member as far as validation supports it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from storage.schemas.fit import EXCESS, MEAN, SCORE
from tasks.arrays.grid import Array
from tasks.forecast.calibration import normal_deviation
from tasks.forecast.predictions import Predictions

# Validation is short, so the networks always keep the rest.
MAX_JOINED_SHARE = 0.5
RESAMPLES = 200
# In deviations.
MAX_OUTCOME = 4

# A model's predictions on validation, and after the cutoff.
Pair = tuple[Predictions, Predictions]


def combine(core: list[Pair], others: list[Pair]) -> Pair:
    """The core's plain mean, with the others' mean, excess and score blended in. The ranges are the core's alone."""
    ensemble = average([pair[0] for pair in core]), average([pair[1] for pair in core])
    validation = ensemble[0]
    deviation = normal_deviation(validation.quantiles)
    ranks = pd.Series(validation.realized).groupby(validation.sessions).rank(pct=True).to_numpy()
    # For each output: how it is read, the unit that it is judged in, and what it should have been.
    targets: dict[int, tuple[Callable[[Predictions], Array], Array | float, Array]] = {
        MEAN: (lambda rows: rows.mean, deviation, validation.realized),
        EXCESS: (lambda rows: rows.excess, deviation, validation.realized_excess),
        SCORE: (_evened_score, 1, ranks),
    }
    for column, (read, unit, outcomes) in targets.items():
        joining = [pair for pair in others if pair[0].outputs[:, column].any()]
        if joining:
            seen, live = (np.column_stack([*map(read, rows)]) for rows in zip(ensemble, *joining, strict=True))
            weights = _weights(validation, seen / np.reshape(unit, (-1, 1)), outcomes / unit)
            ensemble[0].outputs[:, column] = (seen * weights).sum(axis=1)
            ensemble[1].outputs[:, column] = (live * weights).sum(axis=1)
    return ensemble


def average(members: list[Predictions]) -> Predictions:
    outputs = np.sum([member.outputs for member in members], axis=0) / len(members)
    outputs[:, SCORE] = sum(member.standardised(member.score) for member in members) / len(members)
    return replace(members[0], outputs=outputs)


def _evened_score(rows: Predictions) -> Array:
    """The score with its tails drawn in, much as a rank's are. A true rank would jump with rounding."""
    return rows.standardised(np.tanh(rows.standardised(rows.score)))


def _weights(validation: Predictions, forecasts: Array, outcomes: Array) -> Array:
    """Weights for the columns, of which the first is the core's: non-negative least squares, over resampled days.

    Where the evidence is clear, every resample agrees. Where it is weak they differ, and their mean spreads the bet.
    """
    from scipy.optimize import nnls

    is_known = ~np.isnan(outcomes)
    sessions, values = validation.sessions[is_known], np.column_stack([forecasts, outcomes])[is_known]
    # The day's common move is one observation among thousands of rows, and would decide the weights by luck.
    values = values - pd.DataFrame(values).groupby(sessions).transform("mean").to_numpy()
    values = values.clip(-MAX_OUTCOME, MAX_OUTCOME)
    products = np.array([day.T @ day for day in np.split(values, np.flatnonzero(np.diff(sessions)) + 1)])
    core_alone, shares = np.eye(forecasts.shape[1])[0], []
    for days in np.random.default_rng(0).integers(len(products), size=(RESAMPLES, len(products))):
        # Any square root of the sums of products poses the same least-squares problem as the rows do.
        variances, directions = np.linalg.eigh(products[days].sum(axis=0))
        root = (directions * np.sqrt(variances.clip(0))).T
        slopes = nnls(root[:, :-1], root[:, -1])[0]
        shares.append(slopes / slopes.sum() if slopes.any() else core_alone)
    joined = np.mean(shares, axis=0)[1:]
    joined *= MAX_JOINED_SHARE / max(joined.sum(), MAX_JOINED_SHARE)
    return np.array([1 - joined.sum(), *joined])
