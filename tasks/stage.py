"""Turns a function from references to tables into a stage that caches to parquet."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from threadpoolctl import threadpool_limits

from storage.cache import Outputs, StageCache
from storage.tables import Refs, release_memory
from tasks.background import in_background
from tasks.keys import stage_key

_lock = threading.Lock()
_running: list[object] = []
_limits = ExitStack()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Keeps BLAS to one thread until the last stage ends: it rounds by their number, which training magnifies."""
    with _lock:
        _running.append(_limits.enter_context(threadpool_limits(1, "blas")))
    try:
        yield
    finally:
        with _lock:
            _running.pop()
            if not _running:
                _limits.close()


@dataclass(frozen=True)
class Stage[**Inputs]:
    name: str
    compute: Callable[Inputs, Outputs]
    libraries: tuple[str, ...]
    is_volatile: bool
    growing: tuple[str, ...]

    def execute(self, cache: StageCache, /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> tuple[Refs, bool]:
        """The stage's outputs, and whether they are new."""
        key = None
        if not self.is_volatile:
            series, key = self._keys(self.bind(*args, **kwargs))
            if refs := cache.get(self._folder, key):
                return refs, False
            if series:
                kwargs["earlier"] = cache.latest(self._folder, series)
        with _one_blas_thread():
            outcome = cache.put(self._folder, key, self.compute(*args, **kwargs))
        release_memory()
        return outcome

    def is_cached(self, cache: StageCache, /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> bool:
        return bool(cache.get(self._folder, self._keys(self.bind(*args, **kwargs))[1]))

    def _keys(self, inputs: dict[str, Any]) -> tuple[str, str]:
        """What the keys of calls that differ only in the growing arguments start with, and this call's key."""
        key_of = partial(stage_key, self.compute.__module__, self.libraries)
        series = f"{key_of(inputs | dict.fromkeys(self.growing))}-" if self.growing else ""
        return series, series + key_of(inputs)

    @property
    def _folder(self) -> str:
        return self.name.replace(" ", "-")

    @property
    def description(self) -> str | None:
        return self.compute.__doc__

    def bind(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> dict[str, Any]:
        return dict(signature(self.compute).bind(*args, **kwargs).arguments)

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        """Another process gets a stage by its name, and runs the code from which it makes the key."""
        return resolve_name, (f"{self.compute.__module__}:{self.compute.__name__}",)


@dataclass(frozen=True)
class Together:
    """Several calls of a stage as one task, so that they share what they load. Each is still cached apart."""

    stage: Stage[...]

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def description(self) -> str | None:
        return self.stage.description

    def execute(self, cache: StageCache, /, calls: dict[str, dict[str, Any]]) -> tuple[Refs, bool]:
        """Each call's outputs, as CALL/OUTPUT, and whether any are new."""
        started = {call: in_background(partial(self.stage.execute, cache, **inputs)) for call, inputs in calls.items()}
        wait(started.values())
        done = {call: future.result() for call, future in started.items()}
        refs = {f"{call}/{name}": ref for call, (outputs, _) in done.items() for name, ref in outputs.items()}
        return refs, any(is_new for _, is_new in done.values())


def stage[**Inputs](
    name: str, *, libraries: tuple[str, ...] = (), is_volatile: bool = False, growing: tuple[str, ...] = ()
) -> Callable[[Callable[Inputs, Outputs]], Stage[Inputs]]:
    """Declare a stage. A new version of any of `libraries` reruns it.

    Its arguments make its key: references and anything else with a `digest`, settings, dates, paths and JSON values.
    A volatile stage reads or writes the outside world, so it always runs, and is Cached when nothing came of it.

    `growing` names the arguments that mostly gain rows from night to night. The stage then gets `earlier`: its latest
    outputs for the same code and other arguments, if any. They may save it work, and must not change its result.
    """
    return lambda compute: Stage(name, compute, libraries, is_volatile, growing)
