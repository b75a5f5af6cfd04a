"""Linear layers, on the fastest kernel that the device has."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from tasks.hardware import onednn_dtypes

TYPICAL_ROWS = 1024


class Dense:
    """One or more linear layers on the same input, as one product."""

    def __init__(self, dtype: torch.dtype, *layers: nn.Linear, then_gelu: bool = False) -> None:
        self.weight = torch.cat([layer.weight for layer in layers]).to(dtype)
        self.bias = torch.cat([layer.bias for layer in layers]).to(dtype)
        self.then_gelu = then_gelu
        # As torch.compile does it. Plain torch lays the weights out again for every product, and gives fp32 to MKL,
        # which runs at half speed on AMD's CPUs.
        if self.weight.is_cpu and dtype in onednn_dtypes():
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.weight.dtype)
        if self.weight.is_mkldnn:
            then = "gelu" if self.then_gelu else "none"
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, then, [], "none")
            return fused
        product = linear(rows, self.weight, self.bias)
        return gelu(product) if self.then_gelu else product
