"""How the kernels are compiled and kept."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

# numba notices a change to a function's own file, but not to the files of those it calls.
_SOURCES = [Path(__file__).with_name(name) for name in ("simd.py", "sweep.py")]
_VERSION = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))

# Each wrapper left out is compile time saved.
_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy"}


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Runs without the GIL. Cached beside the source or, if that is read-only, in the user's cache folder."""
    function.__qualname__ += f"_{_VERSION:x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither folder can be written, so each process compiles for itself.
        compiled.enable_caching()
    return compiled
