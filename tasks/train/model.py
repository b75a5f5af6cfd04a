"""What the train and forecast stages ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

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


class Model(ABC):
    @abstractmethod
    def fit(self, data: Dataset, seed: int) -> Fitted: ...

    @abstractmethod
    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        """Cells by horizons by OUTPUT_NAMES, in returns but for the score. NaN where it gives none.

        `baselines.outputs_of` makes them from a mean, a score or both, which is all that a member needs to give.
        """

    def update(self, weights: Weights, data: Dataset, cells: Array, seed: int) -> Weights:
        """The weights after it has also learned from `cells`, which are new to it. Most wait for the next full fit."""
        return weights
