"""Makes a function a Prefect flow: where its tasks run, what is recorded, and what happens when it fails."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import UUID

import coolname.data
from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRunResult
from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.logging import get_logger, get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed
from prefect.task_runners import TaskRunner

from flows.config.layers import find_home, kind_of, load_pipeline, pipeline_folder, read_run_file
from flows.engine.on_prefect.artifacts import create_artifacts
from flows.engine.on_prefect.digest import digest
from flows.engine.on_prefect.notify import notify, notify_of_failure
from flows.engine.on_prefect.recording import close_dead_runs, close_run, is_being_cancelled, show_progress
from flows.engine.run import Run, running
from storage.cache import StageCache
from storage.errors import AfterbellError, SettingsError
from storage.tables import Ref, Refs
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words
from tasks.progress import watched_by
from tasks.stage import Stage, Together

# A command that calls a flow learns here of its run and tasks, which a failure or Ctrl-C doesn't return.
started_runs: ContextVar[dict[UUID, list[UUID]]] = ContextVar("started_runs")


@cache
def as_flow(body: Callable[..., Run], name: str) -> Flow[..., Any]:
    guarded = _failing_plainly(body)
    guarded.__name__ = guarded.__qualname__ = name
    hooks: Any = [notify_of_failure]
    return Flow(guarded, name, flow_run_name=_run_name, persist_result=False, on_failure=hooks, on_crashed=hooks)


def _run_name() -> str:
    """The name that the user typed, or else one that says what kind of run this is."""
    first, _, second = (flow_run.name or "").partition("-")
    if flow_run.name and not {first, second} <= _random_words():
        return flow_run.name
    parameters = flow_run.parameters
    kind = kind_of(**parameters).replace("published", "night")
    words = parameters["name"], kind, parameters.get("label"), f"{datetime.now():%Y-%m-%d %H.%M}"
    return " ".join(filter(None, words))


@cache
def _random_words() -> set[str]:
    """The words of which Prefect makes the name of a run that was given none."""
    parts: Any = coolname.data.config.values()
    return {word for part in parts for word in part.get("words", ())}


def _failing_plainly(body: Callable[..., Any]) -> Callable[..., Any]:
    """Shows an error that the user can act on as one line in the UI, with no traceback. Callers still get it."""

    @wraps(body)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return body(*args, **kwargs)
        except (AfterbellError, OSError) as error:
            # The worker's engine raises it once more, and would log that as an unexpected exception.
            for name in ("flow_runs", "engine") if deployment.id else ():
                get_logger(name).addFilter(lambda record: not record.exc_info)
            return Failed(message=str(error), data=error)

    return guarded


@contextmanager
def running_on_prefect(
    name: str, home: str, config_file: str, overrides: tuple[str, ...] | str, label: str, until: str = "", **dates: str
) -> Iterator[Run]:
    """The run that a flow's parameters ask for. However it ends, it shows what it has."""
    found, run_id = find_home(home), UUID(flow_run.id)
    if deployment.id:
        # A worker deletes its working folder after the run, and a relative `output` with it.
        found.mkdir(parents=True, exist_ok=True)
        os.chdir(folder if (folder := pipeline_folder(name, found)).is_dir() else found)
    pipeline = load_pipeline(name, found, read_run_file(config_file), overrides)
    # Whoever may start a deployment must not choose, by a setting or by another home, what code the worker runs.
    if deployment.id and pipeline.config.plugins and ("plugins" in pipeline.overrides or found != find_home()):
        raise SettingsError(
            "plugins can't be set by a run's parameters: set it in afterbell.toml, in the worker's AFTERBELL_HOME."
        )
    kind, submitted = (
        kind_of(overrides, label=label, config_file=config_file, **dates),
        started_runs.get({}).setdefault(run_id, []),
    )
    if pipeline.config.description:
        get_run_logger().info(pipeline.config.description)
    close_dead_runs(pipeline.folder)
    run = None
    try:
        with (
            watched_by(show_progress),
            _task_runner(pipeline.config.dask.cluster) as (task_runner, lanes),
            _leaving_if_cancelled(run_id),
            running(pipeline, kind, PrefectExecutor(task_runner, lanes, submitted), run_id, until, label) as run,
        ):
            yield run
    finally:
        if run:
            _show(run)


@contextmanager
def _leaving_if_cancelled(run_id: UUID) -> Iterator[None]:
    """Ends the worker's process at once, where Prefect would wait for the running stages. Every write is atomic."""
    try:
        yield
    except TerminationSignal:
        if deployment.id and is_being_cancelled(run_id):
            close_run(run_id, Cancelled(message="Cancelled on request."))
            os._exit(0)
        raise


@dataclass(frozen=True)
class PrefectExecutor:
    """Submits stages as tasks, and draws the graph's edges."""

    task_runner: TaskRunner[Any]
    lanes: int
    submitted: list[UUID]
    producers: dict[Path, UUID] = field(default_factory=dict)

    def start(
        self, stage: Stage[...] | Together, label: str, cache: StageCache, inputs: dict[str, Any]
    ) -> Callable[[], tuple[Refs, bool]]:
        # References are plain values, so Prefect has to be told which tasks they came from.
        upstream = {TaskRunResult(id=found) for ref in _refs_in(inputs) if (found := self.producers.get(ref.path))}
        task = Task(
            _run_stage,
            name=stage.name,
            description=stage.description,
            task_run_name=f"{stage.name} {label}".strip().replace("{", "{{").replace("}", "}}"),
            # Prefect's own cache still reports a hit when the file behind a reference is gone.
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        parameters = {"work": _Work(stage, cache), "inputs": inputs}
        future = self.task_runner.submit(task, parameters, dependencies={"inputs": {*upstream}})
        self.submitted.append(future.task_run_id)

        def wait() -> tuple[Refs, bool]:
            refs, is_new = future.result()
            self.producers.update({ref.path: future.task_run_id for ref in refs.values()})
            return refs, is_new

        return wait


class _Work:
    """A stage and its cache. Not a dataclass, which Prefect would search for futures and copy."""

    def __init__(self, stage: Stage[...] | Together, cache: StageCache) -> None:
        self.stage, self.cache = stage, cache


@_failing_plainly
def _run_stage(work: _Work, inputs: dict[str, Any]) -> Any:
    refs, is_new = outcome = work.stage.execute(work.cache, **inputs)
    sizes = ", ".join(f"{name} ({ref.rows:,} rows)" for name, ref in refs.items() if ref.rows)
    get_run_logger().info("%s %s", "Wrote" if is_new else "Reused", sizes or "no rows")
    return outcome if is_new else Completed(name="Cached", data=outcome)


def _refs_in(value: object) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _refs_in(item)


def _task_runner(cluster: str) -> AbstractContextManager[tuple[TaskRunner[Any], int]]:
    if not cluster:
        context = FlowRunContext.get()
        assert context
        return nullcontext((context.task_runner, 1))
    if not find_spec("prefect_dask"):
        raise SettingsError("dask.cluster needs an extra: in the checkout, pip install '.[dask]'")
    from flows.engine.on_prefect.dask import on_dask

    return on_dask(cluster)


def _show(run: Run) -> None:
    logger, results = get_run_logger(), run.results
    try:
        for note in run.notes():
            (logger.warning if note.is_warning else logger.info)(in_words(note))
        create_artifacts(run)
    except Exception:
        # The forecasts stand without them, and a run's own error must not be replaced.
        logger.warning("The run's artifacts could not be made.", exc_info=True)
    if results.verdict:
        logger.info("Verdict: %s", VerdictText.of(results.verdict.arrow()))
    for line in results.files.listed():
        logger.info(line)
    # A rerun that publishes nothing new has nothing to add.
    is_new = any(done.stage == "publish" and not done.is_cached for done in run.runner.completed)
    if run.config.notify.digest and is_new and results.verdict:
        notify(run.pipeline.folder, run.id, digest(run), names_run=False)
    if results.stopped or run.is_trial:
        logger.info(results.stopped or "This was a trial: nothing is published.")
