"""What the train and forecast stages ask of a model."""

from dataclasses import dataclass, field
from typing import Protocol

from tasks.arrays.grid import Array
from tasks.train.dataset import Dataset

Weights = dict[str, Array]


@dataclass
class Fitted:
    """What a fit leaves."""

    weights: Weights
    # Step, training loss and validation loss.
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    # From before the model saw the validation span, if it went on to learn from that.
    held_out_weights: Weights | None = None


class Model(Protocol):
    def fit(self, data: Dataset, seed: int) -> Fitted: ...

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        """Cells by horizons by OUTPUT_NAMES, in returns but for the score. NaN where it gives none.

        `baselines.outputs_of` makes them from a mean, a score or both, which is all that a member needs to give.
        """
