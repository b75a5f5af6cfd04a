"""The dataset on the training device. Windows are gathered from it for each batch, never stored."""

import numpy as np
import torch
from torch import Tensor

from tasks.train.dataset import Dataset


class Windows:
    def __init__(self, data: Dataset, window: int, device: torch.device) -> None:
        self.sessions = len(data.dates)
        # A network needs something to read, even if only summaries were chosen.
        daily = data.daily if data.daily.shape[1] else np.zeros((len(data.daily), 1), np.float16)
        self.daily = torch.from_numpy(daily).to(device)
        self.summary = torch.from_numpy(data.summary).to(device)
        self.offsets = torch.arange(1 - window, 1, device=device)

    def cells_in(self, ends: Tensor) -> Tensor:
        """Each window's cells. One that would begin before the first session repeats it, not another ticker."""
        return torch.maximum(ends[:, None] + self.offsets, (ends - ends % self.sessions)[:, None])

    def inputs(self, cells: Tensor, scored: int = 1, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """The windows, and the summaries of their last `scored` sessions."""
        return gather(self.daily, cells).to(dtype), gather(self.summary, cells[:, -scored:]).to(dtype)


def gather(values: Tensor, cells: Tensor) -> Tensor:
    return values.index_select(0, cells.flatten()).unflatten(0, cells.shape)
