"""What this machine offers torch, and safe use of torch's global state."""

import os
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from pathlib import Path
from typing import Any

import torch

from storage.errors import SettingsError
from tasks.wording import one_line

# With ordinary pages, a wide network spends half of each step in page faults. torch reads this at its first tensor.
HUGE_PAGES = "THP_MEM_ALLOC_ENABLE"
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault(HUGE_PAGES, "1")

DEFAULT_THREADS = torch.get_num_threads()
# Held by whoever uses torch's global generators, or patches torch as transformers does while it loads.
TORCH_GLOBALS = threading.Lock()


def choose_device(name: str, setting: str, preferred: tuple[str, ...]) -> torch.device:
    """The device of that name. `auto` takes the first of `preferred` that works, or else the CPU."""
    if name == "auto":
        name = next((device for device in preferred if not _fault_of(device)), "cpu")
    if fault := _fault_of(name):
        raise SettingsError(f"{setting} is {name}, which {fault}: use auto or cpu.")
    return torch.device(name)


def _fault_of(device: str) -> str:
    """Why the device can't be used, if so. A GPU can be present and have no kernels in the installed torch."""
    if not torch.get_device_module(device).is_available():
        return "this machine doesn't have"
    try:
        torch.ones(2, device=device).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"the installed torch can't run on ({one_line(error)})"
    return ""


def onednn_dtypes() -> list[torch.dtype]:
    """What oneDNN multiplies faster than plain torch on this CPU. That takes AVX-512, and for bf16 its instructions.

    Empty, which means plain fp32, if torch has dropped any of the private calls that this or the encoder needs.
    """
    has_kernels = all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
    try:
        if not (has_kernels and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_supported()):
            return []
        has_bf16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    except AttributeError:
        return []
    return [torch.float32, torch.bfloat16] if has_bf16 else [torch.float32]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """A block in which torch's global generators start from `seed`, serve this thread alone, and are put back."""
    gpus = [] if device.type == "cpu" else [device]
    with TORCH_GLOBALS, torch.random.fork_rng(gpus, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.get_device_module(device).manual_seed(seed)
        yield


class ExactFloat32(ContextDecorator):
    """Keeps torch from rounding fp32 products to TF32 or bf16.

    The switches are global, so the first thread in sets them, and the last one out puts back what the caller had.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._saved: list[tuple[object, str, object]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved = [_swap(*switch) for switch in _exact_switches()]
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for switch in self._saved:
                    _swap(*switch)


exact_fp32 = ExactFloat32()


def _exact_switches() -> list[tuple[object, str, object]]:
    backends: Any = torch.backends
    on_gpus = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    on_cpus = backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn
    return [(owner, "fp32_precision", "ieee") for owner in (*on_gpus, *on_cpus)]


def _swap(owner: object, name: str, value: object) -> tuple[object, str, object]:
    former = getattr(owner, name)
    setattr(owner, name, value)
    return owner, name, former
