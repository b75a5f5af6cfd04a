"""bf16's speed with fp32's sentiment: the few texts whose probabilities rounding could move are done again."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tasks.embed.encoder import Tokens

PROBABILITY_TOLERANCE = 0.02
# The error in a real headline's logits has a long tail, which reaches this many times the probe's typical error.
WORST_TO_TYPICAL = 16
PROBE_TEXTS, PROBE_TOKENS = 64, 14


class Network(Protocol):
    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        """A row for each text: its vector, followed by its logits if the model has a head."""


def probe_tokens(vocabulary_size: int, example: Tokens) -> Tokens:
    """Random words between the example's special tokens. They suit any language, and are the same on every run."""
    words = np.random.default_rng(0).integers(vocabulary_size, size=(PROBE_TEXTS, PROBE_TOKENS))
    return Tokens.of([[example.ids[0], *text, example.ids[-1]] for text in words.tolist()])


class Rechecked:
    def __init__(self, fast: Network, exact: Network, labels: int, probe: Tokens) -> None:
        self.fast, self.exact, self.labels = fast, exact, labels
        size = len(probe.ids)
        errors = (fast(probe, size, 1) - exact(probe, size, 1))[:, -labels:]
        self.worst_error = WORST_TO_TYPICAL * float((errors.amax(1) - errors.amin(1)).square().mean().sqrt())

    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        rows = self.fast(tokens, block_tokens, threads)
        probabilities = rows[:, -self.labels :].softmax(1)
        # A probability p moves by at most p(1 - p) times the spread of the logits' errors.
        slopes = (probabilities * (1 - probabilities)).amax(1)
        doubtful = torch.nonzero(slopes * self.worst_error > PROBABILITY_TOLERANCE)[:, 0]
        if len(doubtful):
            rows[doubtful] = self.exact(tokens.take(doubtful.numpy()), block_tokens, threads)
        return rows
