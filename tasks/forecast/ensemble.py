"""The ensemble: the networks' mean, and any other member as far as validation supports it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypedDict

import numpy as np
import pandas as pd

from storage.schemas.fit import EXCESS, MEAN, SCORE
from storage.tables import Ref
from tasks.arrays.grid import Array
from tasks.arrays.quantiles import LEVELS, MEDIAN, pinball
from tasks.forecast.calibration import normal_deviation
from tasks.forecast.predictions import Predictions

# Validation is short, so the networks always keep the rest.
MAX_JOINED_SHARE = 0.5
RANGE_SHARES = MAX_JOINED_SHARE / 2, MAX_JOINED_SHARE
RESAMPLES = 200
# In deviations.
MAX_OUTCOME = 4


class Blend(TypedDict):
    """For one of OUTPUT_NAMES: the members that join, and the weights of the core and of each of them."""

    output: int
    members: list[int]
    weights: list[float]


@dataclass(frozen=True)
class Ensemble:
    """The core's plain mean, with the others' mean, excess, score and ranges blended in."""

    is_core: list[bool]
    blends: list[Blend]
    # The member that does most for the ranges, and its share in them.
    range_member: int = 0
    range_share: float = 0

    @classmethod
    def read(cls, ensembles: Ref, horizon: int) -> Ensemble:
        [row] = ensembles.arrow(filters=[("horizon", "==", horizon)]).drop_columns("horizon").to_pylist()
        return cls(**row)

    @classmethod
    def fit(cls, validation: list[Predictions], is_network: list[bool]) -> Ensemble:
        """The core is the networks or, with none, all the members."""
        is_core, blends = is_network if any(is_network) else [True] * len(is_network), []
        core = cls(is_core, []).combine(validation)
        deviation = normal_deviation(core.quantiles)
        ranks = pd.Series(core.realized).groupby(core.sessions).rank(pct=True).to_numpy()
        # For each output: the unit that it is judged in, and what it should have been.
        targets = {
            MEAN: (deviation, core.realized),
            EXCESS: (deviation, core.realized_excess),
            SCORE: (np.ones_like(deviation), ranks),
        }
        for column, (unit, outcomes) in targets.items():
            joining = [at for at, rows in enumerate(validation) if not is_core[at] and rows.outputs[:, column].any()]
            if joining:
                forecasts = _side_by_side(column, [core, *(validation[at] for at in joining)])
                weights = _weights(core, forecasts / unit[:, None], outcomes / unit)
                blends.append(Blend(output=column, members=joining, weights=weights.tolist()))
        others = [at for at in range(len(validation)) if not is_core[at]]
        choices = [(0, 0.0), *((at, share) for at in others for share in RANGE_SHARES)]
        best = min(choices, key=lambda choice: _range_loss(core, validation[choice[0]], choice[1]))
        return cls(is_core, blends, *best)

    def combine(self, members: list[Predictions]) -> Predictions:
        core = [member for member, is_core in zip(members, self.is_core, strict=True) if is_core]
        ensemble = replace(core[0], outputs=reduce(np.add, (member.outputs for member in core)) / len(core))
        ensemble.outputs[:, SCORE] = sum(member.standardised(member.score) for member in core) / len(core)
        for blend in self.blends:
            forecasts = _side_by_side(blend["output"], [ensemble, *(members[at] for at in blend["members"])])
            ensemble.outputs[:, blend["output"]] = (forecasts * np.array(blend["weights"])).sum(axis=1)
        ensemble.outputs[:, :MEAN] = _blended_ranges(ensemble, members[self.range_member], self.range_share)
        return ensemble


def _blended_ranges(core: Predictions, other: Predictions, share: float) -> Array:
    """Quantiles around the core's median."""
    if not share:
        return core.quantiles
    moved = other.quantiles + (core.quantiles[:, [MEDIAN]] - other.quantiles[:, [MEDIAN]])
    blended: Array = core.quantiles + np.float32(share) * (moved - core.quantiles)
    return blended


def _range_loss(core: Predictions, other: Predictions, share: float) -> float:
    errors = (core.realized[:, None] - _blended_ranges(core, other, share)) / core.unit[:, None]
    return float(np.nansum(pinball(errors, LEVELS.astype(np.float32)), dtype=float))


def _side_by_side(column: int, members: list[Predictions]) -> Array:
    readers: dict[int, Callable[[Predictions], Array]] = {
        MEAN: lambda rows: rows.mean,
        EXCESS: lambda rows: rows.excess,
        SCORE: _evened_score,
    }
    return np.column_stack([*map(readers[column], members)])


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
