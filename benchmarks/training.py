"""Training speed beside a plain PyTorch DataLoader loop, at the same architecture and on one thread.

    python -m benchmarks.training [--width 64] [--depth 2] [--window 60] [--batch 256] [--steps 60]

Each side has its own process, and the plain loop has torch's defaults. It runs from a bare checkout, without
Prefect, on a GPU if there is one, and then also checks against the CPU.
"""

import argparse
import os
import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

from benchmarks.processes import in_new_process
from tasks.hardware import HUGE_PAGES, choose_device
from tasks.train import trainer
from tasks.train.dataset import Dataset
from tasks.train.networks import ARCHITECTURES, Dropout, Network
from tasks.train.settings import NetworkSettings
from tasks.train.trainer import Learner, Windows

SESSIONS, TICKERS, FEATURES = 1200, 300, 10
Loop = Callable[[Dataset, NetworkSettings, torch.device], None]


def simulate() -> Dataset:
    random, cells = np.random.default_rng(0), SESSIONS * TICKERS
    returns = 0.02 * random.standard_normal(cells, np.float32)
    daily = random.standard_normal((cells, FEATURES)).astype(np.float16)
    axes = pd.bdate_range("2020-01-01", periods=SESSIONS), pd.RangeIndex(TICKERS), (1,)
    volatility = np.full(cells, 0.02, np.float32)
    always = np.ones(cells, bool)
    outcomes = returns, returns, returns, np.zeros_like(returns)
    names = [f"noise.{number}" for number in range(FEATURES)]
    return Dataset(*axes, names, daily, daily[:, :0], always, *outcomes, volatility, ~always, always)


class PlainWindows(torch.utils.data.Dataset):
    def __init__(self, data: Dataset, window: int) -> None:
        self.daily, self.labels, self.window = data.daily.astype(np.float32), data.log_returns, window

    def __len__(self) -> int:
        return len(self.daily) - self.window

    def __getitem__(self, start: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.from_numpy(self.daily[start : start + self.window]), torch.tensor(self.labels[start + self.window])


def plain_loop(data: Dataset, settings: NetworkSettings, device: torch.device) -> None:
    lstm = torch.nn.LSTM(FEATURES, settings.width, settings.depth, batch_first=True).to(device)
    output = torch.nn.Linear(settings.width, 1).to(device)
    optimizer = torch.optim.AdamW([*lstm.parameters(), *output.parameters()])
    batches = DataLoader(PlainWindows(data, settings.window), settings.batch_size, shuffle=True)
    for _, (windows, labels) in zip(range(settings.steps), batches, strict=False):
        loss = torch.nn.functional.mse_loss(output(lstm(windows.to(device))[0][:, -1])[:, 0], labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def network_alone(data: Dataset, settings: NetworkSettings, device: torch.device) -> None:
    """Forward and backward on one batch that is already gathered."""
    network = Network(ARCHITECTURES["lstm"], FEATURES, 0, 1, settings).to(device)
    learner = Learner(network, Windows(data, settings.window, device), settings, seed=0)
    ends = torch.arange(settings.batch_size // learner.scored_sessions, device=device)
    inputs = learner.windows.inputs(learner.windows.cells_in(ends), learner.scored_sessions, learner.dtype)
    for _ in range(settings.steps):
        learner.outputs(*inputs).sum().backward()


def our_loop(data: Dataset, settings: NetworkSettings, device: torch.device) -> None:
    # The plain loop has no validation, so ours is cut to one check of one row, and one step of fine-tuning.
    with patch.multiple(trainer, CHECKS=1, MAX_VALIDATION_ROWS=1, FINE_TUNING_SHARE=1e-9):
        trainer.NeuralModel("lstm", settings).fit(data, seed=0)


def with_plain_dropout(data: Dataset, settings: NetworkSettings, device: torch.device) -> None:
    def forward(layer: Dropout, values: torch.Tensor) -> torch.Tensor:
        if not layer.training:
            return values
        draws = torch.rand(values.shape, generator=layer.generator, device=device)
        return values * draws.ge_(layer.share).div_(1 - layer.share)

    with patch.object(Dropout, "forward", forward):
        our_loop(data, settings, device)


def step_seconds(loop: Loop, settings: NetworkSettings, device: torch.device) -> float:
    """The difference between a long run and a short one, which leaves out setting up."""
    if loop is plain_loop:
        os.environ.pop(HUGE_PAGES, None)
    torch.set_num_threads(1)
    data = simulate()

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        loop(data, settings.model_copy(update={"steps": steps}), device)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    short = min(seconds(5) for _ in range(3))
    return (min(seconds(5 + settings.steps) for _ in range(2)) - short) / settings.steps


def check_against_cpu(data: Dataset, settings: NetworkSettings) -> None:
    models = [trainer.NeuralModel("lstm", settings.model_copy(update={"device": name})) for name in ("auto", "cpu")]
    weights, cells = models[0].fit(data, seed=0).weights, data.cells(-5)
    np.testing.assert_allclose(*(model.predict(weights, data, cells) for model in models), atol=1e-3)
    print("The GPU's forecasts agree with the CPU's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"width": 64, "depth": 2, "window": 60, "batch": 256, "steps": 60}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    settings = NetworkSettings(batch_size=options.pop("batch"), head_width=0, dropout=0, **options)
    device = choose_device("auto", "train.device", ("cuda",))

    plain = settings.batch_size / in_new_process(step_seconds, plain_loop, settings, device)
    print(f"plain DataLoader loop on {device}: {plain:,.0f} labels/s")
    for precision, scored in (("fp32", 1), ("auto", 1), ("auto", settings.window)):
        # The same number of windows in each step.
        changes = {"precision": precision, "many_to_many": scored > 1, "batch_size": settings.batch_size * scored}
        ours = settings.model_copy(update=changes)
        whole, inside = (in_new_process(step_seconds, loop, ours, device) for loop in (our_loop, network_alone))
        label, rate = "many to many" if scored > 1 else "a label per window", ours.batch_size / whole
        outside = f"{1 - inside / whole:.0%} outside the network"
        print(f"{label}, precision {precision}: {rate:,.0f} labels/s, {rate / plain:.1f}x; {outside}")
    default = NetworkSettings(steps=300, dropout=0.1)
    sliced, whole = (in_new_process(step_seconds, loop, default, device) for loop in (our_loop, with_plain_dropout))
    print(f"the default lstm, with a whole draw and not a byte for each dropout: {whole / sliced - 1:+.0%} a step")
    if device.type != "cpu":
        check_against_cpu(simulate(), settings)


if __name__ == "__main__":
    main()
