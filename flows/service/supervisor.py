"""Keeps the server and the worker of `afterbell up` alive, and reports what Prefect can't."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from subprocess import Popen

import httpx
import psutil

from flows.engine.housekeeping import MARKERS
from flows.engine.on_prefect.notify import notify
from flows.engine.on_prefect.recording import KILLED, close_dead_runs
from flows.service.deployments import POOL
from flows.service.processes import descendants, kill_all, start_child, stop_child
from flows.service.server import Server, ServerError, ServerFolder

WATCH_SECONDS = 2
LONGEST_WAIT_SECONDS = 60
LOW_DISK_MB = 20
DAY_SECONDS = 86_400


@dataclass
class Supervisor:
    folder: ServerFolder
    server: Server
    scheduled: list[str]
    say: Callable[[str], None]
    worker: Popen[str] | None = None
    # A run outlives a killed worker, and may as well finish; but it doesn't outlive `up`.
    runs: set[psutil.Process] = field(default_factory=set)
    warned_at: float = 0

    def start_worker(self) -> None:
        self.worker = start_child("flows.service.worker_process", POOL, cwd=self.folder.path)

    def keep_running(self) -> None:
        wait = WATCH_SECONDS
        while True:
            self._check_disk()
            wait = WATCH_SECONDS if self._revive() else min(2 * wait, LONGEST_WAIT_SECONDS)
            time.sleep(wait)

    def close(self) -> None:
        if self.worker:
            stop_child(self.worker)
            kill_all(self.runs)
            psutil.wait_procs(self.runs, timeout=0.5)
            if self.server.process.poll() is None:
                self._close_dead_runs("afterbell up was stopped.")
        self.server.stop()

    def _revive(self) -> bool:
        """Restarts whatever has ended, and says whether the server is up."""
        assert self.worker
        if self.server.process.poll() is not None:
            self.say("The server ended: starting it again.")
            try:
                # On the same port, so that runs under way find it again.
                self.server = Server.start(self.folder, self.server.port, is_temporary=False)
                self.server.wait_until_ready()
            except ServerError as error:
                self.say(str(error))
                return False
        if self.worker.poll() is not None:
            self.say("The worker ended: starting it again.")
            self.start_worker()
        self.runs = {run for run in self.runs if run.is_running()} | set(descendants(self.worker.pid))
        self._close_dead_runs(KILLED)
        return True

    def _close_dead_runs(self, reason: str) -> None:
        for markers in self.folder.path.parent.glob(f"*/{MARKERS}"):
            with suppress(OSError, httpx.HTTPError):
                close_dead_runs(markers.parent, reason)

    def _check_disk(self) -> None:
        """Warns once a day of a nearly full disk, on which no run could start, nor fail and tell anyone."""
        home = self.folder.path.parent
        if shutil.disk_usage(home).free < LOW_DISK_MB * 1e6 and time.time() - self.warned_at > DAY_SECONDS:
            self.warned_at, problem = time.time(), f"the disk of {home} has under {LOW_DISK_MB} MB left."
            self.say(f"Warning: {problem}")
            for name in self.scheduled:
                notify(home / name, None, f"may not run: {problem}")
