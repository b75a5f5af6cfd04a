"""One loss for the quantile, mean, excess and rank outputs."""

import torch
from torch import Tensor

from tasks.arrays.quantiles import LEVELS, pinball
from tasks.train.dataset import Dataset

# In volatilities. A few huge moves would otherwise decide the mean.
MEAN_CLIP = 4.0
MEAN_WEIGHT = 0.1
EXCESS_WEIGHT = 0.5
RANK_WEIGHT = 1.0
QUANTILE_WEIGHT = 4.0
NEARBY_SESSIONS = 5


class Loss:
    """A weighted sum of the pinball loss and the squared errors of the mean, the excess return and the rank.

    However many rows there are, there are only about a thousand days, and a network soon learns each by heart.
    So in training, the market's part of a label is swapped for a nearby day's, with a random sign. That keeps the
    spread that the quantiles must cover, and leaves nothing to gain from knowing the date.
    """

    def __init__(self, data: Dataset, training_end: int, device: torch.device) -> None:
        self.labels = torch.from_numpy(data.scaled_labels).to(device)
        self.excess = torch.from_numpy(data.scaled_excess).to(device)
        self.ranks = torch.from_numpy(data.label_ranks(training_end)).to(device)
        self.sessions, self.training_end = len(data.dates), training_end
        ranked = self.labels.clamp(-MEAN_CLIP, MEAN_CLIP).where(~self.ranks.isnan(), torch.nan)
        market = ranked.unflatten(0, (-1, self.sessions)).nanmean(dim=0)
        self.market = (market - market[: self.training_end].nanmean(dim=0)).nan_to_num()
        if data.has_market_text:
            # That text was admitted for foretelling the market's move or its size, so the move stays in the labels.
            self.market.zero_()
        self.levels = torch.tensor(LEVELS, dtype=torch.float32, device=device)
        # Overlapping labels repeat each other, so a longer horizon has less to teach.
        weights = torch.tensor(data.horizons, device=device) ** -0.5
        self.horizon_weights = weights / weights.sum()

    def __call__(self, outputs: Tensor, cells: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """The mean over `cells`, in which a missing label counts as no loss. Training passes a `generator`."""
        labels, days = gather(self.labels, cells), cells % self.sessions
        has_label, labels = ~labels.isnan(), labels.nan_to_num()
        own = labels - gather(self.market, days)
        if generator:
            labels = own + self._another_market(days, generator)

        quantiles, mean, excess, score = outputs.split([len(LEVELS), 1, 1, 1], dim=2)
        missed = pinball(labels[..., None] - quantiles, self.levels).mean(dim=2)
        squared = (mean[..., 0] - own.clamp(-MEAN_CLIP, MEAN_CLIP)) ** 2
        losses = has_label * (QUANTILE_WEIGHT * missed + MEAN_WEIGHT * squared)
        losses = losses + EXCESS_WEIGHT * _squared_errors(excess, gather(self.excess, cells))
        losses = losses + RANK_WEIGHT * _squared_errors(score, gather(self.ranks, cells))
        return (losses @ self.horizon_weights).mean()

    def _another_market(self, days: Tensor, generator: torch.Generator) -> Tensor:
        draws = torch.randint(4 * NEARBY_SESSIONS + 2, days.shape, generator=generator, device=days.device)
        nearby = (days + draws // 2 - NEARBY_SESSIONS).clamp(0, self.training_end - 1)
        return gather(self.market, nearby) * (draws % 2 * 2 - 1)[:, None]


def _squared_errors(outputs: Tensor, labels: Tensor) -> Tensor:
    return ~labels.isnan() * (outputs[..., 0] - labels.nan_to_num()) ** 2


def gather(values: Tensor, cells: Tensor) -> Tensor:
    """`values[cells]`, by a kernel that is faster on a CPU."""
    return values.index_select(0, cells.flatten()).unflatten(0, cells.shape)
