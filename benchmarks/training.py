"""Training speed beside a plain PyTorch DataLoader loop, at the same architecture and on one thread.

    python -m benchmarks.training [--width 64] [--depth 2] [--window 60] [--batch 256] [--steps 60]

It runs from a bare checkout, without Prefect, on a GPU if there is one, and then also checks against the CPU.
"""

import argparse
import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

from tasks.train import trainer
from tasks.train.dataset import Dataset
from tasks.train.networks import Network
from tasks.train.settings import NetworkSettings

SESSIONS, TICKERS, FEATURES = 1200, 300, 10


def simulate() -> Dataset:
    random, cells = np.random.default_rng(0), SESSIONS * TICKERS
    returns = 0.02 * random.standard_normal(cells, np.float32)
    daily = random.standard_normal((cells, FEATURES)).astype(np.float16)
    axes = pd.bdate_range("2020-01-01", periods=SESSIONS), pd.RangeIndex(TICKERS), (1,)
    volatility = np.full(cells, 0.02, np.float32)
    return Dataset(*axes, False, daily, daily[:, :0], np.ones(cells, bool), returns, returns, volatility)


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


def network_alone(settings: NetworkSettings, scored: int, device: torch.device) -> None:
    network, windows = Network("lstm", FEATURES, 0, 1, settings).to(device), settings.batch_size // scored
    inputs = torch.randn(windows, settings.window, FEATURES).to(device), torch.empty(windows, scored, 0).to(device)
    for _ in range(settings.steps):
        network(*inputs).sum().backward()


def our_loop(data: Dataset, settings: NetworkSettings) -> None:
    # The plain loop has no validation, so ours is cut to one check of one row, and one step of catching up.
    with patch.multiple(trainer, CHECKS=1, MAX_VALIDATION_ROWS=1, CATCH_UP_SHARE=1e-9):
        trainer.NeuralModel("lstm", settings).fit(data, seed=0)


def step_seconds(loop: Callable[[NetworkSettings], None], settings: NetworkSettings) -> float:
    """The difference between a long run and a short one, which leaves out setting up."""

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        loop(settings.model_copy(update={"steps": steps}))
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
    data, device = simulate(), trainer.choose_device("auto")
    torch.set_num_threads(1)

    plain = settings.batch_size / step_seconds(lambda each: plain_loop(data, each, device), settings)
    print(f"plain DataLoader loop on {device}: {plain:,.0f} labels/s")
    for label, scored in (("a label per window", 1), ("many to many", settings.window)):
        # The same number of windows in each step.
        ours = settings.model_copy(update={"many_to_many": scored > 1, "batch_size": settings.batch_size * scored})
        whole = step_seconds(lambda each: our_loop(data, each), ours)
        inside = step_seconds(lambda each, scored=scored: network_alone(each, scored, device), ours)
        rate = ours.batch_size / whole
        print(f"{label}: {rate:,.0f} labels/s, {rate / plain:.1f}x; {1 - inside / whole:.0%} outside the network")
    if device.type != "cpu":
        check_against_cpu(data, settings)


if __name__ == "__main__":
    main()
