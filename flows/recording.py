"""Gets a run's progress, logs and task states to Prefect's server."""

import threading
import time
from contextlib import ExitStack, suppress
from contextvars import copy_context
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from tasks.progress import Advance

PROGRESS_SECONDS = 2
RECORDING_SECONDS = 15
ENDED = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}


def show_progress(label: str, total: int, stack: ExitStack) -> Advance:
    """A watcher. Quick work leaves no artifact, and a thread of its own keeps a slow server from the work."""
    steps, ended = [0], threading.Event()

    def report() -> None:
        if ended.wait(PROGRESS_SECONDS):
            return
        with suppress(httpx.HTTPError):
            artifact = cast(UUID, create_progress_artifact(percent(), description=label))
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
    """The server records task runs some time after it hears of them, and forgets the rest when it stops."""
    body = {"flow_runs": {"id": {"any_": [str(run_id)]}}, "task_runs": ENDED}
    recorded, deadline = 0, time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while recorded < tasks and time.monotonic() < deadline:
            if (count := client.request("POST", "/task_runs/count", json=body).json()) > recorded:
                recorded, deadline = count, time.monotonic() + RECORDING_SECONDS
            else:
                time.sleep(0.1)
