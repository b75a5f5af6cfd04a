"""Which runs are alive. Each holds a file's lock, which the system releases when it is killed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed, State

from flows.notify import is_watched, notify
from flows.server import is_held

FOLDER = ".runs"
KILLED = "Its process was killed."


@dataclass(frozen=True)
class Marker:
    path: Path

    @property
    def started(self) -> int:
        return int(self.path.stem.partition("_")[0])

    @property
    def run_id(self) -> UUID:
        return UUID(self.path.stem.partition("_")[2])

    @property
    def lock(self) -> FileLock:
        return FileLock(self.path.with_suffix(".lock"))

    def remove(self) -> None:
        """Call this without the lock: Windows can't delete an open file."""
        self.path.unlink(missing_ok=True)
        # Another process may be testing the lock at this moment. An empty file left behind does no harm.
        with suppress(PermissionError):
            self.path.with_suffix(".lock").unlink(missing_ok=True)


def markers(folder: Path) -> list[Marker]:
    return [Marker(path) for path in (folder / FOLDER).glob("[0-9]*_*.run")]


@contextmanager
def marked_alive(folder: Path, run_id: UUID, started: float) -> Iterator[None]:
    marker = Marker(folder / FOLDER / f"{int(started)}_{run_id}.run")
    marker.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with marker.lock:
            marker.path.touch()
            try:
                yield
            finally:
                # Before the lock is released, or the run would look killed.
                marker.path.unlink(missing_ok=True)
    finally:
        marker.remove()


def close_dead_runs(folder: Path, reason: str = KILLED) -> None:
    """Prefect would show a killed run as Running for ever, and tell no one."""
    for marker in markers(folder):
        if not is_held(marker.lock):
            if marker.path.exists() and close_run(marker.run_id, Crashed(message=reason)):
                notify(folder, marker.run_id, f"crashed: {reason}")
            marker.remove()


def close_run(run_id: UUID, state: "State[Any]") -> bool:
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
