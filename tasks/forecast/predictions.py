"""A model's raw outputs for one horizon, and the ensemble of several."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from tasks.arrays.grid import Array
from tasks.arrays.trailing import MIN_TICKERS_TO_RANK


@dataclass(frozen=True)
class Predictions:
    """Outputs beside outcomes, in rows ordered by session."""

    sessions: Array  # 0, 1, 2...
    outputs: Array  # rows by OUTPUT_NAMES
    realized: Array  # NaN where unknown

    @property
    def quantiles(self) -> Array:
        return self.outputs[:, :-2]

    @property
    def mean(self) -> Array:
        return self.outputs[:, -2]

    @property
    def score(self) -> Array:
        return self.outputs[:, -1]

    def day_totals(self, values: Array) -> Array:
        return np.bincount(self.sessions, values)

    def day_mean(self, values: Array) -> Array:
        """For each row, its session's mean."""
        means: Array = (self.day_totals(values) / np.bincount(self.sessions).clip(1))[self.sessions]
        return means

    def has_ranks(self) -> Array:
        counts: Array = np.bincount(self.sessions)[self.sessions]
        return counts >= MIN_TICKERS_TO_RANK

    def standardised_score(self) -> Array:
        centred = self.score - self.day_mean(self.score)
        scores: Array = centred / np.sqrt(self.day_mean(centred**2) + 1e-12)
        return scores


def average(members: list[Predictions]) -> Predictions:
    """The ensemble, with equal weights: validation is too short to tell members this alike apart."""
    outputs = reduce(np.add, (member.outputs for member in members)) / len(members)
    outputs[:, -1] = sum(member.standardised_score() for member in members) / len(members)
    return replace(members[0], outputs=outputs)
