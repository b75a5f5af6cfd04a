"""Runs stages through the cache, wherever its executor puts them, and remembers what each gave."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from flows.engine.stages import STAGES, check_stage_name
from storage.cache import StageCache
from storage.tables import Refs
from tasks.background import in_background
from tasks.stage import Stage, Together


class Stopped(Exception):
    """The run has nothing more to do, and that is no failure."""


class Executor(Protocol):
    @property
    def lanes(self) -> int:
        """How many ways work is split. One machine's cores are already filled by a single embedding or fit."""

    def start(
        self, stage: Stage[...] | Together, label: str, cache: StageCache, inputs: dict[str, Any]
    ) -> Callable[[], tuple[Refs, bool]]:
        """Starts a stage. The result waits for its outputs, and says whether they are new."""


class InlineExecutor:
    """Runs stages on threads of this process, with no server."""

    lanes = 1

    def start(
        self, stage: Stage[...] | Together, label: str, cache: StageCache, inputs: dict[str, Any]
    ) -> Callable[[], tuple[Refs, bool]]:
        return in_background(lambda: stage.execute(cache, **inputs)).result


@dataclass(frozen=True)
class Completed:
    stage: str
    label: str
    is_cached: bool
    outputs: Refs


@dataclass(frozen=True)
class Runner:
    cache: StageCache
    executor: Executor = field(default_factory=InlineExecutor)
    until: str = ""
    label: str = ""
    completed: list[Completed] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_stage_name(self.until)

    def labelled(self, label: str) -> Self:
        """The same runner, adding `label` to the names of its task runs."""
        return replace(self, label=f"{self.label} {label}".strip())

    def enter(self, box: str) -> None:
        """Stops the run if that box of the diagram comes after `until`."""
        if self.until and STAGES.index(box) > STAGES.index(self.until):
            raise Stopped(f"Stopped after {self.until}, as asked.")

    def submit[**Inputs](
        self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs
    ) -> Callable[[], Refs]:
        """Starts a stage. The result waits for its outputs."""
        return self._start(stage, stage.bind(*args, **kwargs))

    def _start(self, stage: Stage[...] | Together, inputs: dict[str, Any]) -> Callable[[], Refs]:
        outcome = self.executor.start(stage, self.label, self.cache, inputs)

        def wait() -> Refs:
            refs, is_new = outcome()
            self.completed.append(Completed(stage.name, self.label, not is_new, refs))
            return dict(refs)

        return wait

    def run[**Inputs](self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Refs:
        return self.submit(stage, *args, **kwargs)()

    def run_together(self, stage: Stage[...], calls: dict[str, dict[str, Any]]) -> dict[str, Refs]:
        """The outputs of each named call of a stage. They run as one task."""
        outputs: dict[str, Refs] = {call: {} for call in calls}
        for key, ref in self._start(Together(stage), {"calls": calls})().items():
            call, _, name = key.rpartition("/")
            outputs[call][name] = ref
        return outputs

    def side_by_side[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Does `work`, which runs stages, for an item in each lane at once. After a failure, no further one starts."""
        if self.executor.lanes == 1:
            return list(map(work, items))
        with ThreadPoolExecutor(self.executor.lanes) as pool:
            return list(pool.map(lambda item, context: context.run(work, item), items, [copy_context() for _ in items]))
