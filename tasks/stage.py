"""Turns a function from references to tables into a Prefect task that caches to parquet."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from pkgutil import resolve_name
from typing import Any, Generic, ParamSpec

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.logging import get_run_logger
from prefect.states import Completed, Failed, State
from threadpoolctl import threadpool_limits

from storage.cache import Outputs, StageCache
from storage.errors import AfterbellError
from storage.tables import Refs, release_memory
from tasks.keys import stage_key

Inputs = ParamSpec("Inputs")


@dataclass(frozen=True)
class Stage(Generic[Inputs]):
    name: str
    compute: Callable[Inputs, Outputs]
    libraries: tuple[str, ...]
    is_volatile: bool

    def execute(self, cache: StageCache, /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> tuple[Refs, bool]:
        """The stage's outputs, and whether they are new. Needs no Prefect server."""
        folder, key = self.name.replace(" ", "-"), None
        if not self.is_volatile:
            key = stage_key(self.compute.__module__, self.libraries, self.bind(*args, **kwargs))
            if refs := cache.get(folder, key):
                return refs, False
        # BLAS rounds by its thread count, and training magnifies that. Never restored, since stages run side by side.
        threadpool_limits(1, "blas")
        outcome = cache.put(folder, key, self.compute(*args, **kwargs))
        release_memory()
        return outcome

    def bind(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> dict[str, Any]:
        return dict(signature(self.compute).bind(*args, **kwargs).arguments)

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        """Another process gets a stage by its name, and runs the code from which it makes the key."""
        return resolve_name, (f"{self.compute.__module__}:{self.compute.__name__}",)

    def task(self, run_name: str) -> Task[..., Any]:
        # Prefect's own cache still reports a hit when the file behind a reference is gone.
        def run(cache: StageCache, inputs: dict[str, Any]) -> tuple[Refs, bool] | State[Any]:
            try:
                refs, is_new = outcome = self.execute(cache, **inputs)  # type: ignore[call-arg]
            except (AfterbellError, OSError) as error:
                # One line in the UI, with no traceback. The caller still gets the error raised.
                return Failed(message=str(error), data=error)
            sizes = ", ".join(f"{name} ({ref.rows:,} rows)" for name, ref in refs.items() if ref.rows)
            get_run_logger().info("%s %s", "Wrote" if is_new else "Reused", sizes or "no rows")
            return outcome if is_new else Completed(name="Cached", data=outcome)

        return Task(
            run,
            name=self.name,
            description=self.compute.__doc__,
            task_run_name=run_name.replace("{", "{{").replace("}", "}}"),
            cache_policy=NO_CACHE,
            persist_result=False,
        )


def stage(
    name: str, *, libraries: tuple[str, ...] = (), is_volatile: bool = False
) -> Callable[[Callable[Inputs, Outputs]], Stage[Inputs]]:
    """Declare a stage. A new version of any of `libraries` reruns it.

    Its arguments make its key: references and anything else with a `digest`, settings, dates, paths and JSON values.
    A volatile stage reads or writes the outside world, so it always runs, and is Cached when nothing came of it.
    """
    return lambda compute: Stage(name, compute, libraries, is_volatile)
