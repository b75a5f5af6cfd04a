"""How every architecture is fitted, and how it predicts."""

import math

import numpy as np
import torch

from storage.errors import SettingsError
from tasks.grid import Array
from tasks.hardware import choose_device
from tasks.progress import Advance, progress
from tasks.train.batches import Windows
from tasks.train.dataset import Dataset
from tasks.train.learner import Learner, load_weights, outputs_for
from tasks.train.loss import Loss
from tasks.train.model import Fitted, Weights
from tasks.train.networks import Network
from tasks.train.settings import NetworkSettings

CHECKS = 12
PATIENCE = 4
WARM_UP_SHARE = 0.05
MAX_VALIDATION_ROWS = 60_000
# Catching up: its steps and its learning rate as shares of the training's.
CATCH_UP_SHARE = 0.5
CATCH_UP_RATE = 0.5


class NeuralModel:
    def __init__(self, architecture: str, settings: NetworkSettings) -> None:
        self.architecture, self.settings = architecture, settings
        self.device = choose_device(settings.device, "train.device", ("cuda",))

    def fit(self, data: Dataset, seed: int) -> Fitted:
        """Train up to the validation span, stop where that is forecast best, then catch up on it if it pays."""
        device = self.device
        windows = Windows(data, self.settings.window, device)
        learner = Learner(self._network(data, windows).to(device), windows, self.settings, seed)
        training = data.labelled(data.cells(end=data.split.training_end))
        recent = data.labelled(data.cells(start=data.split.validation_start))

        steps = learner.steps_for(len(training))
        with progress(f"train {self.architecture}", steps) as advance:
            loss = Loss(data, data.split.training_end, device)
            checked = np.sort(np.random.default_rng(seed).permutation(recent)[:MAX_VALIDATION_ROWS])
            fitted, best_step = self._stop_early(learner, loss, training, checked, steps, advance)

        if best_step <= steps / 2:
            # It had already begun to learn noise, so more steps would only add to that.
            return fitted
        learner.restart_from(fitted.weights)
        cells, steps = data.labelled(data.cells()), math.ceil(CATCH_UP_SHARE * best_step)
        rates = [CATCH_UP_RATE * _schedule(step / steps) for step in range(1, steps + 1)]
        learner.learn(Loss(data, len(data.dates), device), torch.from_numpy(cells).to(device), rates)
        return Fitted(learner.weights(), fitted.curve, held_out_weights=fitted.weights)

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
            raise SettingsError(f"Training {self.architecture} diverged: lower train.learning_rate.")
        return fitted, best_step

    def predict(self, weights: Weights, data: Dataset, cells: Array) -> Array:
        device = self.device
        windows = Windows(data, self.settings.window, device)
        network = self._network(data, windows).eval()
        load_weights(network, weights)
        outputs: Array = outputs_for(network.to(device), windows, torch.from_numpy(cells).to(device)).cpu().numpy()
        outputs[:, :, :-1] *= data.units(cells)[:, :, None]
        return outputs

    def _network(self, data: Dataset, windows: Windows) -> Network:
        # Networks this small gain little from more threads, and one gives the same result on any core count.
        torch.set_num_threads(1)
        sizes = windows.daily.shape[1], windows.summary.shape[1], len(data.horizons)
        return Network(self.architecture, *sizes, self.settings)


def _schedule(share_done: float) -> float:
    return min(share_done / WARM_UP_SHARE, 0.55 + 0.45 * math.cos(math.pi * share_done))
