"""What surrounds both flows: where their tasks run, what is recorded, and what happens when they fail."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import wraps
from importlib.util import find_spec
from typing import Any, ParamSpec
from uuid import UUID

from prefect.context import FlowRunContext
from prefect.logging import get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.states import Failed, State
from prefect.task_runners import TaskRunner

from flows.artifacts import create_artifacts
from flows.config import Config
from flows.home import find_home, pipeline_folder
from flows.housekeeping import tidy
from flows.liveness import close_dead_runs, marked_alive
from flows.notify import notify_of_failure
from flows.pipeline import Pipeline, load_pipeline
from flows.recording import show_progress
from flows.run import Run, Stopped
from flows.runner import Runner
from flows.stages import check_stage_name
from storage.cache import StageCache
from storage.errors import AfterbellError, SettingsError
from tasks.messages import VerdictText
from tasks.progress import watched_by

Parameters = ParamSpec("Parameters")

# A command that calls a flow learns here of its run and tasks, which a failure or Ctrl-C doesn't return.
started_runs: ContextVar[dict[UUID, list[UUID]]] = ContextVar("started_runs")


def run_name() -> str:
    return f"{flow_run.parameters['name']} {datetime.now():%Y-%m-%d %H.%M}"


# The default of a flow's `config`. Prefect would spell out a Config's every field, in the form and in the run's record.
NO_SETTINGS: Any = {}
FLOW_OPTIONS: dict[str, Any] = {
    "flow_run_name": run_name,
    "persist_result": False,
    "on_failure": [notify_of_failure],
    "on_crashed": [notify_of_failure],
}


# State is subscripted only in quotes: pydantic would file the class under this module, where Dask can't find it.
def failing_plainly(body: Callable[Parameters, Run]) -> Callable[Parameters, "Run | State[Any]"]:
    """An error that the user can act on is one line in the UI. A caller still gets it raised."""

    @wraps(body)
    def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> "Run | State[Any]":
        try:
            return body(*args, **kwargs)
        except (AfterbellError, OSError) as error:
            return Failed(message=str(error), data=error)

    return guarded


def open_pipeline(name: str, home: str, form: Config, overrides: tuple[str, ...] | str) -> Pipeline:
    found = find_home(home)
    if deployment.id:
        # A worker deletes its working folder after the run, and a relative `output` with it.
        found.mkdir(parents=True, exist_ok=True)
        os.chdir(folder if (folder := pipeline_folder(name, found)).is_dir() else found)
    lines = overrides.splitlines() if isinstance(overrides, str) else overrides
    return load_pipeline(name, found, Config.model_validate(form), [line for line in lines if line.strip()])


@contextmanager
def running(pipeline: Pipeline, is_trial: bool, until: str = "") -> Iterator[Run]:
    """A run that may stop early. However it ends, it shows what it has and tidies the disk."""
    check_stage_name(until)
    folder, config, started, run_id = pipeline.folder, pipeline.config, time.time(), UUID(flow_run.id)
    cache, submitted = StageCache(folder / "cache"), started_runs.get({}).setdefault(run_id, [])
    if config.description:
        get_run_logger().info(config.description)
    close_dead_runs(folder)
    with marked_alive(folder, run_id, started), watched_by(show_progress), _tasks_on(config.dask.cluster) as place:
        run = Run(pipeline, Runner(cache, submitted=submitted, task_runner=place[0], lanes=place[1]), is_trial, until)
        try:
            yield run
        except Stopped as stop:
            run.stopped = str(stop)
        finally:
            with suppress(OSError):
                tidy(folder, cache, config.cache, started)
            _show(run)


def _tasks_on(cluster: str) -> AbstractContextManager[tuple[TaskRunner[Any], int]]:
    if not cluster:
        context = FlowRunContext.get()
        assert context
        return nullcontext((context.task_runner, 1))
    if not find_spec("prefect_dask"):
        raise SettingsError("dask.cluster needs an extra: in the checkout, pip install '.[dask]'")
    from flows.dask_cluster import on_dask

    return on_dask(cluster)


def _show(run: Run) -> None:
    logger = get_run_logger()
    try:
        for is_warning, message in run.notes().itertuples(index=False):
            (logger.warning if is_warning else logger.info)(message)
        create_artifacts(run)
    except Exception:
        # The forecasts stand without them, and a run's own error must not be replaced.
        logger.warning("The run's artifacts could not be made.", exc_info=True)
    if "verdict" in run.results:
        for line in VerdictText.of(run.results["verdict"].arrow()).paragraphs():
            logger.info(line)
    for label, path in run.files.items():
        logger.info("%s: %s", label, path)
    if run.stopped or run.is_trial:
        logger.info(run.stopped or "This was a trial: nothing is published.")
