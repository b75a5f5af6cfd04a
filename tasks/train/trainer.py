"""The one training loop, by which every architecture is fitted and predicts."""

import copy
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from storage.errors import SettingsError
from tasks.arrays.grid import Array
from tasks.hardware import choose_device, exact_fp32, onednn_dtypes, seeded
from tasks.progress import Advance, progress
from tasks.train.dataset import Dataset
from tasks.train.linear import MAX_LINEAR_ROWS, linear_start
from tasks.train.loss import Loss, gather
from tasks.train.model import Fitted, Model, Weights
from tasks.train.muon import Muon
from tasks.train.networks import ARCHITECTURES, Architecture, Dropout, Network
from tasks.train.settings import NetworkSettings

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer | Muon]] = {
    "muon": Muon,
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
# Saved beside the weights, so that an update goes on as the fit ended.
DROPOUT = "dropout"
MIN_STEPS = 120
PREDICTION_BATCH = 2048
# A small history is cut into at least this many batches.
MIN_BATCHES = 4
MAX_GRADIENT_NORM = 1.0
# The running average weights each step by about its number to this power, so it soon forgets the random start.
AVERAGING_POWER = 3
# How often validation is checked, and how many checks without a gain stop the training.
CHECKS = 12
PATIENCE = 4
MAX_VALIDATION_ROWS = 30_000
# A network learns a small market by heart. Automatic dropout grows by this much with each pass after the first.
DROPOUT_A_PASS, MAX_AUTO_DROPOUT = 0.06, 0.25
WARM_UP_SHARE = 0.05
FINAL_RATE = 0.1
# Fine-tuning's steps and learning rate, as shares of the training's.
FINE_TUNING_SHARE = 0.5
FINE_TUNING_RATE = 0.5
# An update's passes over its new rows, its most steps as a share of `train.steps`, and its share of the learning rate.
UPDATE_EPOCHS, UPDATE_SHARE, UPDATE_RATE = 1, 0.06, 0.15


class Windows:
    """The dataset on the training device. Windows are gathered from it for each batch, never stored."""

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


class Learner:
    """A network in training, and the running average of its weights, which forecasts better than any one step's."""

    def __init__(self, network: Network, windows: Windows, settings: NetworkSettings, seed: int) -> None:
        self.network, self.windows, self.settings, self.device = network, windows, settings, windows.daily.device
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.seed = seed
        # Training starts from outputs that claim no skill.
        for parameter in network.output.parameters():
            torch.nn.init.zeros_(parameter)
        for module in (*network.modules(), *self.average.modules()):
            if isinstance(module, Dropout):
                module.generator = self.generator
            elif isinstance(module, torch.nn.RNNBase):
                # A copy's weights lie apart, and cuDNN would gather them anew at every call.
                module.flatten_parameters()
        self.optimizer = OPTIMIZERS[settings.optimizer](network.parameters(), weight_decay=settings.weight_decay)
        self.scored_sessions = settings.window if settings.many_to_many and network.reader.is_causal else 1
        self.steps_done, self.dropout = 0, 0.0
        has_bf16 = self.device.type == "cpu" and torch.bfloat16 in onednn_dtypes()
        self.dtype = torch.bfloat16 if has_bf16 and settings.precision == "auto" else torch.float32
        self.draws_globally = self._draws_globally()

    def _draws_globally(self) -> bool:
        """Whether any layer draws from torch's global generators in training, as nn.Dropout does."""
        windows = self.windows
        inputs = windows.inputs(windows.cells_in(torch.arange(2, device=self.device)))
        generators = torch if self.device.type == "cpu" else torch.get_device_module(self.device)
        with seeded(self.seed, self.device), torch.no_grad():
            before = generators.get_rng_state()
            self.network(*inputs)
            return not torch.equal(before, generators.get_rng_state())

    def steps_for(self, rows: int) -> int:
        passes = self.settings.epochs * rows // (self._batch(rows) * self.scored_sessions)
        return min(self.settings.steps, max(passes, MIN_STEPS))

    def dropout_for(self, rows: int) -> float:
        if self.settings.dropout != "auto":
            return self.settings.dropout
        passes = self.steps_for(rows) * self._batch(rows) * self.scored_sessions / rows
        return min(DROPOUT_A_PASS * max(passes - 1, 0), MAX_AUTO_DROPOUT)

    def set_dropout(self, share: float) -> None:
        self.dropout = share
        for module in self.network.modules():
            if isinstance(module, Dropout):
                module.share = share

    def _batch(self, rows: int) -> int:
        return max(min(self.settings.batch_size, rows // MIN_BATCHES) // self.scored_sessions, 1)

    def learn(self, loss: Loss, cells: Tensor, rates: list[float]) -> float:
        """Take a step for each of `rates`, which are shares of the learning rate, and give the mean loss."""
        parameters, averaged = list[Tensor](self.network.parameters()), list[Tensor](self.average.parameters())
        buffers = list(zip(self.average.buffers(), self.network.buffers(), strict=True))
        scored, total = self.scored_sessions, torch.zeros((), device=self.device)
        draws = torch.randint(
            len(cells), (len(rates), self._batch(len(cells))), generator=self.generator, device=self.device
        )
        for rate, ends in zip(rates, cells[draws], strict=True):
            batch = self.windows.cells_in(ends)
            outputs = self.outputs(*self.windows.inputs(batch, scored, self.dtype))
            value = loss(outputs, batch[:, -scored:].flatten(), self.generator)
            self.network.zero_grad()
            value.backward()
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=self.device.type != "mps")
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate
            self.optimizer.step()
            self.steps_done += 1
            with torch.no_grad():
                share = (AVERAGING_POWER + 1) / (self.steps_done + AVERAGING_POWER)
                for average, parameter in zip(averaged, parameters, strict=True):
                    average.lerp_(parameter, max(1 / len(rates), share))
                # Running statistics, such as BatchNorm's, are averages already.
                for kept, buffer in buffers:
                    kept.copy_(buffer)
                total += value
        return total.item() / len(rates)

    def outputs(self, windows: Tensor, summaries: Tensor) -> Tensor:
        drawing = seeded(self.seed + 1 + self.steps_done, self.device) if self.draws_globally else nullcontext()
        # All threads share autocast's cache, so with it, one model's rounding would depend on another's timing.
        with drawing, torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16, cache_enabled=False):
            outputs: Tensor = self.network(windows, summaries)
        return outputs

    def weights(self) -> Weights:
        state = {name: values.cpu().numpy().copy() for name, values in self.average.state_dict().items()}
        return state | {DROPOUT: np.array([self.dropout])}

    def restart_from(self, weights: Weights) -> None:
        load_weights(self.network, weights)
        self.set_dropout(weights[DROPOUT].item())
        self.steps_done = 0


def load_weights(network: Network, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items() if name != DROPOUT})


@torch.no_grad()
def outputs_for(network: Network, windows: Windows, cells: Tensor) -> Tensor:
    return torch.cat([network(*windows.inputs(windows.cells_in(ends))) for ends in cells.split(PREDICTION_BATCH)])


class NeuralModel(Model):
    """Any architecture as a Model."""

    def __init__(self, name: str, settings: NetworkSettings, own: Architecture | None = None) -> None:
        self.name, self.architecture, self.settings = name, own or ARCHITECTURES[name], settings
        self.device = choose_device(settings.device, "train.device", ("cuda",))

    @exact_fp32
    def fit(self, data: Dataset, seed: int) -> Fitted:
        """Train up to the validation span, stop where that is forecast best, and fine-tune on all the data."""
        device = self.device
        windows = Windows(data, self.settings.window, device)
        network, training = self._network(data, windows, seed), data.labelled(data.cells(end=data.split.training_end))
        is_linear = network.sees_last_session and data.daily.shape[1] and len(training) <= MAX_LINEAR_ROWS
        if is_linear:
            network.slopes, network.offsets = map(torch.from_numpy, linear_start(data, training))
        learner = Learner(network.to(device), windows, self.settings, seed)
        recent = data.labelled(data.cells(start=data.split.validation_start))

        steps = learner.steps_for(len(training))
        learner.set_dropout(learner.dropout_for(len(training)))
        with progress(f"train {self.name}", steps) as advance:
            loss = Loss(data, data.split.training_end, device)
            checked = np.sort(np.random.default_rng(seed).permutation(recent)[:MAX_VALIDATION_ROWS])
            fitted, best_step = self._stop_early(learner, loss, training, checked, steps, advance)

        cells, weights = data.labelled(data.cells()), fitted.weights
        if is_linear:
            weights = weights | dict(zip(("slopes", "offsets"), linear_start(data, cells), strict=True))
        if best_step <= steps / 2:
            # Validation stopped improving early, so more passes over the same rows would only learn noise.
            return Fitted(self.update(weights, data, recent, seed), fitted.curve, held_out_weights=fitted.weights)
        learner.restart_from(weights)
        steps = math.ceil(FINE_TUNING_SHARE * best_step)
        rates = [FINE_TUNING_RATE * _schedule(step / steps) for step in range(1, steps + 1)]
        learner.learn(Loss(data, len(data.dates), device), torch.from_numpy(cells).to(device), rates)
        return Fitted(learner.weights(), fitted.curve, held_out_weights=fitted.weights)

    @exact_fp32
    def update(self, weights: Weights, data: Dataset, cells: Array, seed: int) -> Weights:
        windows = Windows(data, self.settings.window, self.device)
        learner = Learner(self._network(data, windows, seed).to(self.device), windows, self.settings, seed)
        learner.restart_from(weights)
        passes = UPDATE_EPOCHS * len(cells) / self.settings.batch_size
        steps = math.ceil(min(passes, UPDATE_SHARE * self.settings.steps))
        rates = [UPDATE_RATE * _schedule(step / steps) for step in range(1, steps + 1)]
        learner.learn(Loss(data, len(data.dates), self.device), torch.from_numpy(cells).to(self.device), rates)
        return learner.weights()

    def _stop_early(
        self, learner: Learner, loss: Loss, training: Array, validation: Array, steps: int, advance: Advance
    ) -> tuple[Fitted, int]:
        seen, unseen = (torch.from_numpy(cells).to(learner.device) for cells in (training, validation))
        fitted, best_loss, best_step, interval = Fitted({}), math.inf, 0, math.ceil(steps / CHECKS)
        for done in range(0, steps, interval):
            step = min(done + interval, steps)
            training_loss = learner.learn(loss, seen, [_schedule(each / steps) for each in range(done + 1, step + 1)])
            validation_loss = loss(outputs_for(learner.average, learner.windows, unseen), unseen).item()
            fitted.curve.append((step, training_loss, validation_loss))
            advance(step - done)
            if validation_loss < best_loss:
                fitted.weights, best_loss, best_step = learner.weights(), validation_loss, step
            elif step - best_step >= PATIENCE * interval:
                break
        if not best_step:
            raise SettingsError(f"Training {self.name} diverged: lower train.learning_rate.")
        return fitted, best_step

    @exact_fp32
    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        device = self.device
        windows = Windows(data, self.settings.window, device)
        network = self._network(data, windows, seed=0).eval()
        load_weights(network, weights)
        outputs: Array = outputs_for(network.to(device), windows, torch.from_numpy(cells).to(device)).cpu().numpy()
        outputs[:, :, :-1] *= data.units(cells)[:, :, None]
        return outputs

    def _network(self, data: Dataset, windows: Windows, seed: int) -> Network:
        # Networks this small gain little from more threads, and one gives the same result on any core count.
        torch.set_num_threads(1)
        sizes = windows.daily.shape[1], windows.summary.shape[1], len(data.horizons)
        with seeded(seed, torch.device("cpu")):
            return Network(self.architecture, *sizes, self.settings)


def _schedule(share_done: float) -> float:
    """The share of the peak learning rate: a linear warm-up, then a cosine decay."""
    cosine = (1 + FINAL_RATE) / 2 + (1 - FINAL_RATE) / 2 * math.cos(math.pi * share_done)
    return min(share_done / WARM_UP_SHARE, cosine)
