"""The one training loop, and prediction, for every architecture."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from storage.errors import SettingsError
from tasks.grid import Array
from tasks.progress import progress
from tasks.train.batches import Windows
from tasks.train.dataset import Dataset
from tasks.train.loss import Loss
from tasks.train.model import Fitted, Weights
from tasks.train.networks import Network
from tasks.train.settings import NetworkSettings

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
CHECKS = 12
PATIENCE = 4
WARM_UP_SHARE = 0.05
MIN_STEPS = 120
MAX_VALIDATION_ROWS = 60_000
PREDICTION_BATCH = 2048


class NeuralModel:
    def __init__(self, architecture: str, settings: NetworkSettings) -> None:
        self.architecture, self.settings = architecture, settings

    def fit(self, data: Dataset, seed: int) -> Fitted:
        settings, device = self.settings, choose_device(self.settings.device)
        windows, loss = Windows(data, settings.window, device), Loss(data, device)
        generator = torch.Generator(device).manual_seed(seed)
        network = self._network(data, windows).to(device)
        network.reset(generator)
        # An average of the latest weights forecasts better than any one step's.
        average = copy.deepcopy(network).eval().requires_grad_(False)
        parameters, averaged = list[Tensor](network.parameters()), list[Tensor](average.parameters())
        optimizer = OPTIMIZERS[settings.optimizer](parameters, weight_decay=settings.weight_decay)

        training = torch.from_numpy(data.labelled(data.cells(end=data.split.training_end))).to(device)
        validation = data.labelled(data.cells(start=data.split.validation_start))
        validation = np.sort(np.random.default_rng(0).permutation(validation)[:MAX_VALIDATION_ROWS])
        checked = torch.from_numpy(validation).to(device)
        scored = settings.window if settings.many_to_many and network.reader.is_causal else 1
        batch = max(min(settings.batch_size, len(training) // 4) // scored, 1)
        steps = min(settings.steps, max(settings.epochs * len(training) // (batch * scored), MIN_STEPS))
        interval = math.ceil(steps / CHECKS)

        fitted, best_loss, best_step = Fitted(_weights(average)), math.inf, 0
        running = torch.zeros((), device=device)
        with progress(f"train {self.architecture}", steps) as advance:
            for step in range(1, steps + 1):
                ends = training[torch.randint(len(training), (batch,), generator=generator, device=device)]
                cells = windows.cells_in(ends)
                value = loss(network(*windows.inputs(cells, scored)), cells[:, -scored:].flatten(), generator)
                optimizer.zero_grad()
                value.backward()
                torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=device.type != "mps")
                optimizer.param_groups[0]["lr"] = settings.learning_rate * _schedule(step / steps)
                optimizer.step()
                with torch.no_grad():
                    torch._foreach_lerp_(averaged, parameters, max(1 / interval, 4 / (step + 3)))
                    running += value
                if step % interval and step < steps:
                    continue

                done = (step - 1) % interval + 1
                validation_loss = loss(_outputs(average, windows, checked), checked).item()
                fitted.curve.append((step, running.item() / done, validation_loss))
                running.zero_()
                advance(done)
                if validation_loss < best_loss:
                    fitted.weights, best_loss, best_step = _weights(average), validation_loss, step
                elif step - best_step >= PATIENCE * interval:
                    break
        if not best_step:
            raise SettingsError(f"Training {self.architecture} diverged: lower train.learning_rate.")
        return fitted

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        device = choose_device(self.settings.device)
        windows = Windows(data, self.settings.window, device)
        network = self._network(data, windows).eval()
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        outputs: Array = _outputs(network.to(device), windows, torch.from_numpy(cells).to(device)).cpu().numpy()
        outputs[:, :, :-1] *= data.units(cells)[:, :, None]
        return outputs

    def _network(self, data: Dataset, windows: Windows) -> Network:
        # Networks this small gain little from more threads, and one gives the same result on any core count.
        torch.set_num_threads(1)
        sizes = windows.daily.shape[1], windows.summary.shape[1], len(data.horizons)
        return Network(self.architecture, *sizes, self.settings)


def choose_device(name: str) -> torch.device:
    is_present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        name = "cuda" if is_present["cuda"] else "cpu"
    if not is_present[name]:
        raise SettingsError(f"train.device is {name}, which this machine doesn't have: use auto or cpu.")
    return torch.device(name)


def _schedule(share_done: float) -> float:
    return min(share_done / WARM_UP_SHARE, 0.55 + 0.45 * math.cos(math.pi * share_done))


@torch.no_grad()
def _outputs(network: Network, windows: Windows, cells: Tensor) -> Tensor:
    return torch.cat([network(*windows.inputs(windows.cells_in(ends))) for ends in cells.split(PREDICTION_BATCH)])


def _weights(network: Network) -> Weights:
    return {name: values.cpu().numpy().copy() for name, values in network.state_dict().items()}
