"""Submits stages as Prefect tasks, draws the graph's edges, and remembers what each stage gave."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import UUID

from prefect.client.schemas.objects import TaskRunResult
from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner

from storage.cache import StageCache
from storage.tables import Ref, Refs
from tasks.stage import Inputs, Stage

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Step:
    stage: str
    label: str
    is_cached: bool
    outputs: Refs


@dataclass(frozen=True)
class Runner:
    cache: StageCache
    label: str = ""
    steps: list[Step] = field(default_factory=list)
    producers: dict[Path, UUID] = field(default_factory=dict)
    submitted: list[UUID] = field(default_factory=list)
    task_runner: TaskRunner[Any] | None = None
    # How many ways work is split. One machine's cores are already filled by a single embedding or fit.
    lanes: int = 1

    def labelled(self, label: str) -> Self:
        """The same runner, adding `label` to the names of its task runs."""
        return replace(self, label=f"{self.label} {label}".strip())

    def submit(self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> "Pending":
        inputs = stage.bind(*args, **kwargs)
        # References are plain values, so Prefect has to be told which tasks they came from.
        upstream = {TaskRunResult(id=found) for ref in _refs_in(inputs) if (found := self.producers.get(ref.path))}
        task = stage.task(f"{stage.name} {self.label}".strip())
        assert self.task_runner
        parameters = {"cache": self.cache, "inputs": inputs}
        future = self.task_runner.submit(task, parameters, dependencies={"inputs": {*upstream}})
        self.submitted.append(future.task_run_id)
        return Pending(self, stage.name, future)

    def run(self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Refs:
        return self.submit(stage, *args, **kwargs).result()

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`work` submits stages and waits for them. After a failure, no further item starts."""
        if self.lanes == 1:
            return list(map(work, items))
        with ThreadPoolExecutor(self.lanes) as pool:
            return list(pool.map(lambda item, context: context.run(work, item), items, [copy_context() for _ in items]))


@dataclass(frozen=True)
class Pending:
    runner: Runner
    stage: str
    future: PrefectFuture[Any]

    def result(self) -> Refs:
        refs, is_new = self.future.result()
        self.runner.producers.update({ref.path: self.future.task_run_id for ref in refs.values()})
        self.runner.steps.append(Step(self.stage, self.runner.label, not is_new, refs))
        return dict(refs)


def _refs_in(value: object) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _refs_in(item)
