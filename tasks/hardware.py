"""What this machine offers torch."""

import os
from pathlib import Path

import torch

from storage.errors import SettingsError

# With ordinary pages, a wide network spends half of each step in page faults. torch reads this at its first tensor.
HUGE_PAGES = "THP_MEM_ALLOC_ENABLE"
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault(HUGE_PAGES, "1")


def choose_device(name: str, setting: str, preferred: tuple[str, ...]) -> torch.device:
    """`auto` takes the first of `preferred` that is here, or else the CPU."""
    is_present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(filter(is_present.get, preferred), "cpu")
    if not is_present[name]:
        raise SettingsError(f"{setting} is {name}, which this machine doesn't have: use auto or cpu.")
    return torch.device(name)


def onednn_dtypes() -> list[torch.dtype]:
    """What oneDNN multiplies natively on this CPU. Where bf16 is emulated, it is slower than fp32."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return []
    has_bf16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return [torch.float32, torch.bfloat16] if has_bf16 else [torch.float32]
