"""The Muon optimiser, which takes an equal step along every direction of a weight matrix's gradient.

The features are highly correlated, so Adam spends most of its steps on a few directions. torch's own Muon takes only
matrices, and computes in bf16, which is many times slower on a CPU without it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

MOMENTUM = 0.95
# Jordan et al.'s Newton-Schulz iteration: a polynomial that drives a matrix's singular values toward 1.
ITERATIONS = 4
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
# The typical size of an Adam step, to which this one is scaled, so that both take the same learning rate.
STEP_SIZE = 0.2
# A narrower matrix, such as the output layer's, has rows of different meanings, and is left to Adam.
MIN_WIDTH = 32
TINY = 1e-7
# torch's defaults.
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class Muon:
    """AdamW for the biases and the narrow matrices, and orthogonalised momentum for the others.

    It is no torch.optim.Optimizer, since making one imports torch's compiler, which takes longer than a refit.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        parameters = list(parameters)
        self.param_groups = [{"lr": 0.0, "weight_decay": weight_decay}]
        self.momenta = {each: torch.zeros_like(each) for each in parameters if _is_wide_matrix(each)}
        # The gradient's mean and mean square, and the number of steps.
        self.adam_states = {
            each: (torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device))
            for each in parameters
            if each not in self.momenta
        }

    @torch.no_grad()
    def step(self) -> None:
        rate, decay = (self.param_groups[0][name] for name in ("lr", "weight_decay"))
        if rows := [(each, each.grad, *state) for each, state in self.adam_states.items() if each.grad is not None]:
            weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adamw(weights, gradients, means, squares, [], steps, lr=rate, weight_decay=decay, **ADAM)
        for matrix, momentum in self.momenta.items():
            if matrix.grad is not None:
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                step = orthogonalised(matrix.grad.lerp(momentum, MOMENTUM))
                matrix.mul_(1 - rate * decay).add_(step, alpha=-rate * STEP_SIZE * max(matrix.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + TINY)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), matrix, beta=LINEAR)
    return matrix


def _is_wide_matrix(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and min(parameter.shape) >= MIN_WIDTH
