"""The one training loop."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from tasks.hardware import onednn_dtypes
from tasks.train.batches import Windows
from tasks.train.loss import Loss
from tasks.train.model import Weights
from tasks.train.networks import Network
from tasks.train.settings import NetworkSettings

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
MIN_STEPS = 120
PREDICTION_BATCH = 2048


class Learner:
    """A network in training, and the running average of its weights, which forecasts better than any one step's."""

    def __init__(self, network: Network, windows: Windows, settings: NetworkSettings, seed: int) -> None:
        self.network, self.windows, self.settings, self.device = network, windows, settings, windows.daily.device
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.generator = torch.Generator(self.device).manual_seed(seed)
        network.reset(self.generator)
        self.optimizer = OPTIMIZERS[settings.optimizer](network.parameters(), weight_decay=settings.weight_decay)
        self.scored_sessions = settings.window if settings.many_to_many and network.reader.is_causal else 1
        self.steps_done = 0
        has_bf16 = self.device.type == "cpu" and torch.bfloat16 in onednn_dtypes()
        self.dtype = torch.bfloat16 if has_bf16 and settings.precision == "auto" else torch.float32

    def steps_for(self, rows: int) -> int:
        passes = self.settings.epochs * rows // (self._batch(rows) * self.scored_sessions)
        return min(self.settings.steps, max(passes, MIN_STEPS))

    def _batch(self, rows: int) -> int:
        return max(min(self.settings.batch_size, rows // 4) // self.scored_sessions, 1)

    def learn(self, loss: Loss, cells: Tensor, rates: list[float]) -> float:
        """A step for each share of the learning rate. Gives the mean loss, and waits for a GPU only then."""
        parameters, averaged = list[Tensor](self.network.parameters()), list[Tensor](self.average.parameters())
        scored, total = self.scored_sessions, torch.zeros((), device=self.device)
        draws = torch.randint(
            len(cells), (len(rates), self._batch(len(cells))), generator=self.generator, device=self.device
        )
        for rate, ends in zip(rates, cells[draws], strict=True):
            batch = self.windows.cells_in(ends)
            outputs = self.outputs(*self.windows.inputs(batch, scored, self.dtype))
            value = loss(outputs, batch[:, -scored:].flatten(), self.generator)
            self.optimizer.zero_grad()
            value.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=self.device.type != "mps")
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate
            self.optimizer.step()
            self.steps_done += 1
            with torch.no_grad():
                torch._foreach_lerp_(averaged, parameters, max(1 / len(rates), 4 / (self.steps_done + 3)))
                total += value
        return total.item() / len(rates)

    def outputs(self, windows: Tensor, summaries: Tensor) -> Tensor:
        # All threads share autocast's cache, so with it, one model's rounding would depend on another's timing.
        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16, cache_enabled=False):
            outputs: Tensor = self.network(windows, summaries)
        return outputs

    def weights(self) -> Weights:
        return {name: values.cpu().numpy().copy() for name, values in self.average.state_dict().items()}

    def restart_from(self, weights: Weights) -> None:
        load_weights(self.network, weights)
        self.steps_done = 0


def load_weights(network: Network, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


@torch.no_grad()
def outputs_for(network: Network, windows: Windows, cells: Tensor) -> Tensor:
    return torch.cat([network(*windows.inputs(windows.cells_in(ends))) for ends in cells.split(PREDICTION_BATCH)])
