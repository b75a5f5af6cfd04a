"""Linear layers, on the fastest kernel that the device has."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

TYPICAL_ROWS = 1024


def onednn_dtypes() -> list[torch.dtype]:
    """What oneDNN multiplies natively on this CPU. Where bf16 is emulated, it is slower than fp32."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return []
    has_bf16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return [torch.float32, torch.bfloat16] if has_bf16 else [torch.float32]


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
