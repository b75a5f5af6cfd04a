"""The architectures. Each reads a window of daily features; one head turns that into every output."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from storage.schemas.fit import OUTPUT_NAMES
from tasks.arrays.quantiles import LEVELS, MEDIAN
from tasks.train.settings import NetworkSettings

# Where training starts: the distances between neighbouring quantiles of a daily return, in volatilities.
STARTING_GAPS = (0.4, 0.6, 0.55, 0.55, 0.6, 0.4)
# Keeps a diverging step from overflowing.
MAX_LOG_GAP = 4


class Dropout(nn.Module):
    """Dropout with its own generator. Models that use torch's global one have to take turns, as nn.Dropout would."""

    def __init__(self, share: float = 0) -> None:
        super().__init__()
        # The trainer sets both.
        self.share = share
        self.generator: torch.Generator | None = None

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.share):
            return values
        # Drawing is the dear part on a CPU, so each draw is cut into eight bytes. benchmarks.training has the gain.
        draws = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        lots = draws.random_(-(2**63), None, generator=self.generator).view(torch.uint8)[: values.numel()]
        dropped = int(256 * self.share)
        is_kept = (lots.view(values.shape).to(values.dtype) - (dropped - 1)).clamp_(0, 1)
        return values * is_kept.mul_(256 / (256 - dropped))


class SwiGlu(nn.Module):
    """Half of the inputs gate the other half, so that a layer can multiply features, such as a move by its volume."""

    def forward(self, values: Tensor) -> Tensor:
        gates, signals = values.chunk(2, dim=-1)
        return nn.functional.silu(gates) * signals


# Each with the number of inputs that it takes for an output.
ACTIVATIONS = {"swiglu": (SwiGlu, 2), "relu": (nn.ReLU, 1), "tanh": (nn.Tanh, 1)}


def dense(inputs: int, width: int, depth: int, settings: NetworkSettings) -> nn.Sequential:
    layers: list[nn.Module] = []
    activation, inputs_per_unit = ACTIVATIONS[settings.activation]
    for size in [inputs, *[width] * depth][:depth]:
        layers += [nn.Linear(size, width * inputs_per_unit), activation(), Dropout()]
    return nn.Sequential(*layers)


class Reader(nn.Module):
    """Maps (batch, window, features) to (batch, sessions, width), ending with the window's last session."""

    width: int
    # Whether there is an output for every session, each made without the sessions after it.
    is_causal = False


class Mlp(Reader):
    def __init__(self, features: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.width = settings.width
        self.layers = dense(features * settings.window, settings.width, settings.depth, settings)

    def forward(self, windows: Tensor) -> Tensor:
        return self.layers(windows.flatten(1))[:, None]


class Recurrent(Reader):
    def __init__(self, cell: type, features: int, settings: NetworkSettings, is_bidirectional: bool = False) -> None:
        super().__init__()
        self.is_causal = not is_bidirectional
        self.width = settings.width * (1 + is_bidirectional)
        options = {"nonlinearity": "tanh" if settings.activation == "tanh" else "relu"} if cell is nn.RNN else {}
        self.layers = nn.ModuleList(
            cell(size, settings.width, batch_first=True, bidirectional=is_bidirectional, **options)
            for size in [features, *[self.width] * (settings.depth - 1)]
        )
        self.dropout = Dropout()

    def forward(self, windows: Tensor) -> Tensor:
        for layer in self.layers:
            windows = self.dropout(layer(windows)[0])
        if self.is_causal:
            return windows
        forward, backward = windows.chunk(2, dim=2)
        return torch.cat([forward[:, -1:], backward[:, :1]], dim=2)


class OwnReader(Reader):
    """A user's module. It is scored on its window's last session alone, so it may read the window in any order."""

    def __init__(self, factory: Callable[[int], nn.Module], features: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.module = factory(features)
        with torch.no_grad():
            self.width = self.eval()(torch.zeros(2, settings.window, features)).shape[-1]
        self.train()

    def forward(self, windows: Tensor) -> Tensor:
        outputs = self.module(windows)
        # A recurrent layer also gives its state.
        read: Tensor = outputs[0] if isinstance(outputs, tuple) else outputs
        return read[:, -1:] if read.dim() == windows.dim() else read.reshape(len(windows), 1, -1)


Architecture = Callable[[int, NetworkSettings], Reader]
ARCHITECTURES: dict[str, Architecture] = {
    "mlp": Mlp,
    "rnn": partial(Recurrent, nn.RNN),
    "gru": partial(Recurrent, nn.GRU),
    "lstm": partial(Recurrent, nn.LSTM),
    "bilstm": partial(Recurrent, nn.LSTM, is_bidirectional=True),
}


class Network(nn.Module):
    """A reader, and a head that joins its output to the summary features."""

    gaps: Tensor
    slopes: Tensor
    offsets: Tensor

    def __init__(
        self, architecture: Architecture, daily: int, summary: int, horizons: int, settings: NetworkSettings
    ) -> None:
        super().__init__()
        self.reader = architecture(daily, settings)
        joined = self.reader.width + (summary + daily if settings.head_width else summary)
        self.sees_last_session = bool(settings.head_width)
        self.head = dense(joined, settings.head_width, 2 if settings.head_width else 0, settings)
        self.output = nn.Linear(settings.head_width or joined, horizons * len(OUTPUT_NAMES))
        # Set by the trainer, and not trained: the rest of the network learns what this linear forecast misses.
        self.register_buffer("slopes", torch.zeros(self.output.out_features, daily + summary))
        self.register_buffer("offsets", torch.zeros(self.output.out_features))
        # Row i holds what gap i adds to each quantile: counting outward from the median, they can't cross.
        gap, level = torch.arange(len(STARTING_GAPS))[:, None], torch.arange(len(LEVELS))
        signs = ((gap >= MEDIAN) & (level > gap)).float() - ((gap < MEDIAN) & (level <= gap)).float()
        self.register_buffer("gaps", signs * torch.tensor(STARTING_GAPS)[:, None], persistent=False)

    def forward(self, windows: Tensor, summaries: Tensor) -> Tensor:
        """Outputs for the last sessions that `summaries` covers: (batch * sessions, horizons, OUTPUT_NAMES)."""
        sessions = summaries.shape[1]
        if sessions > 1 and not self.reader.is_causal:
            raise ValueError("Only a one-way recurrent network may be scored inside its window.")
        read = self.reader(windows)[:, -sessions:]
        if self.sees_last_session:
            latest = torch.cat([windows[:, -sessions:], summaries], dim=2)
            raw = self.output(self.head(torch.cat([read, latest], dim=2))) + nn.functional.linear(
                latest, self.slopes, self.offsets
            )
        else:
            raw = self.output(torch.cat([read, summaries], dim=2))
        raw = raw.flatten(0, 1).unflatten(1, (-1, len(OUTPUT_NAMES)))
        # bf16 has too few digits for a quantile.
        with torch.autocast("cpu", enabled=False):
            log_gaps, median, rest = raw.float().split([len(STARTING_GAPS), 1, len(OUTPUT_NAMES) - len(LEVELS)], dim=2)
            return torch.cat([median + log_gaps.clamp(max=MAX_LOG_GAP).exp() @ self.gaps, rest], dim=2)
