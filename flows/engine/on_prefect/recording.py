"""Gets a run's progress, logs and task states to Prefect's server, and closes the runs that died."""

import re
import threading
import time
from contextlib import ExitStack, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed, State

from flows.engine.housekeeping import markers
from flows.engine.on_prefect.notify import is_watched, notify
from storage.atomic import is_held
from tasks.progress import Advance

KILLED = "Its process was killed."
PROGRESS_SECONDS = 2
RECORDING_SECONDS = 15
ENDED = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}


def show_progress(label: str, total: int, stack: ExitStack) -> Advance:
    """Shows all but quick work as a progress artifact, from a thread, so that a slow server can't delay it."""
    steps, ended = [0], threading.Event()
    # The UI titles a card by its key.
    key = "-".join(["progress", *re.findall("[a-z0-9]+", label.lower())])

    def report() -> None:
        if ended.wait(PROGRESS_SECONDS):
            return
        with suppress(httpx.HTTPError):
            artifact = cast(UUID, create_progress_artifact(percent(), key, description=label))
            while not ended.wait(PROGRESS_SECONDS):
                update_progress_artifact(artifact, percent())
            update_progress_artifact(artifact, percent())

    def percent() -> float:
        return min(100 * sum(steps) / total, 100)

    def end(failure: type[BaseException] | None, *_: object) -> None:
        # Training that stops early is done, too.
        steps.append(0 if failure else total)
        ended.set()
        reporter.join(PROGRESS_SECONDS)

    if total and FlowRunContext.get():
        reporter = threading.Thread(target=copy_context().run, args=[report], daemon=True)
        reporter.start()
        stack.push(end)
    return steps.append


def flush_records() -> None:
    """Sends what this process still holds."""
    for worker in (EventsWorker, APILogWorker):
        worker.drain_all(timeout=RECORDING_SECONDS, at_exit=True)


def wait_until_recorded(run_id: UUID, tasks: int) -> None:
    """Waits for the server to record the run's tasks: it lags, and forgets the rest when it stops."""
    body = {"flow_runs": {"id": {"any_": [str(run_id)]}}, "task_runs": ENDED}
    recorded, deadline = 0, time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while recorded < tasks and time.monotonic() < deadline:
            if (count := client.request("POST", "/task_runs/count", json=body).json()) > recorded:
                recorded, deadline = count, time.monotonic() + RECORDING_SECONDS
            else:
                time.sleep(0.1)


def close_dead_runs(folder: Path, reason: str = KILLED) -> None:
    """Marks killed runs as crashed. Prefect would show them as Running for ever, and tell no one."""
    for marker in markers(folder):
        if not is_held(marker.lock):
            if marker.path.exists() and close_run(marker.run_id, Crashed(message=reason)):
                notify(folder, marker.run_id, f"crashed: {reason}")
            marker.remove()


def is_being_cancelled(run_id: UUID) -> bool:
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(run_id).state
    return bool(state and (state.is_cancelling() or state.is_cancelled()))


def close_run(run_id: UUID, state: State[Any]) -> bool:
    """Ends a run and its unfinished tasks. Says whether someone should be told."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        flow_run = client.read_flow_run(run_id)
        for task in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run_id]))):
            if not (task.state and task.state.is_final()):
                client.set_task_run_state(task.id, state, force=True)
        if not (flow_run.state and flow_run.state.is_final()):
            client.set_flow_run_state(run_id, state, force=True)
            return is_watched(flow_run)
    return False
