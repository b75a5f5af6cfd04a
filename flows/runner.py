"""Submits stages as Prefect tasks, draws the graph's edges, and remembers what each stage gave."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from prefect.futures import PrefectFuture

from storage.cache import StageCache
from storage.tables import Ref, Refs
from tasks.stage import Inputs, Stage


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
    producers: dict[Path, PrefectFuture[Any]] = field(default_factory=dict)

    def labelled(self, label: str) -> Self:
        """The same runner, adding `label` to the names of its task runs."""
        return replace(self, label=f"{self.label} {label}".strip())

    def submit(self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> "Pending":
        inputs = stage.bind(*args, **kwargs)
        # References are plain values, so Prefect has to be told which tasks they came from.
        upstream = {id(future): future for ref in _refs_in(inputs) if (future := self.producers.get(ref.path))}
        task = stage.task(f"{stage.name} {self.label}".strip())
        return Pending(self, stage.name, task.submit(self.cache, inputs, wait_for=list(upstream.values())))

    def run(self, stage: Stage[Inputs], /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Refs:
        return self.submit(stage, *args, **kwargs).result()


@dataclass(frozen=True)
class Pending:
    runner: Runner
    stage: str
    future: PrefectFuture[Any]

    def result(self) -> Refs:
        refs, is_new = self.future.result()
        self.runner.producers.update({ref.path: self.future for ref in refs.values()})
        self.runner.steps.append(Step(self.stage, self.runner.label, not is_new, refs))
        return dict(refs)


def _refs_in(value: object) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _refs_in(item)
