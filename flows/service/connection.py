"""Gives a command a Prefect server: the user's own, that of `afterbell up`, or a temporary one.

Prefect and the flows are imported late, so that a temporary server starts meanwhile.
"""

import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from flows.service.server import Server, ServerError, ServerFolder
from tasks.background import in_background

if TYPE_CHECKING:
    from prefect import Flow

    from flows.engine.run import Run

CONNECT_SECONDS = 10
ABANDON_SECONDS = 5
TERMINATED = "Its process was terminated."


@dataclass
class Connection:
    """A command's flow runs of the pipeline in `folder`, and the server if it was started for them."""

    folder: Path
    temporary: Server | None
    runs: dict[UUID, list[UUID]] = field(default_factory=dict)

    def call(self, flow: Flow[..., Any], **parameters: Any) -> Run:
        from flows.config.layers import kind_of
        from flows.engine.on_prefect.notify import notify

        try:
            return self._call(flow, parameters)
        except ServerError as error:
            # With no server, no hook is called.
            if kind_of(**parameters) == "published":
                notify(self.folder, None, f"failed: {error}")
            raise

    def _call(self, flow: Flow[..., Any], parameters: dict[str, Any]) -> Run:
        import httpx

        from flows.engine.on_prefect.flow import started_runs

        if not self.runs:
            (self.temporary.wait_until_ready if self.temporary else _check_server)()

        def run() -> Run:
            started_runs.set(self.runs)
            done: Run = flow(**parameters, return_state=True).result()
            return done

        try:
            # Interrupted in its own thread, Prefect would wait for every running task to end.
            return in_background(run).result()
        except httpx.HTTPError as error:
            self.runs.clear()
            raise ServerError(f"Prefect's server failed during the run ({_cause(error)}): is its disk full?") from error

    def finish(self) -> None:
        from flows.engine.on_prefect.recording import flush_records, wait_until_recorded

        flush_records()
        if self.temporary and self.temporary.process.poll() is None:
            for run_id, tasks in self.runs.items():
                wait_until_recorded(run_id, len(tasks))

    def abandon(self, is_terminated: bool) -> None:
        """Closes the interrupted runs. Someone is told of SIGTERM, as from a time limit, but not of Ctrl-C."""
        from prefect.states import Cancelled, Crashed

        from flows.engine.on_prefect.notify import notify
        from flows.engine.on_prefect.recording import close_run

        for run_id in list(self.runs):
            if not is_terminated:
                close_run(run_id, Cancelled(message="Interrupted at the terminal."))
            elif close_run(run_id, Crashed(message=TERMINATED)):
                notify(self.folder, run_id, f"crashed: {TERMINATED}")


@contextmanager
def connected(folder: Path) -> Iterator[Connection]:
    """A connection for the pipeline in `folder`. Prefect logs only to the server: the command prints a summary."""
    with ExitStack() as stack:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        # Or a failing server would add a traceback for each batch of logs to the command's one line.
        logging.raiseExceptions = False
        connection = Connection(folder, _choose_server(folder.parent, stack))
        try:
            yield connection
        except KeyboardInterrupt as interrupt:
            is_terminated = signal.SIGTERM in interrupt.args
            if connection.runs:
                wait([in_background(lambda: connection.abandon(is_terminated))], ABANDON_SECONDS)
                connection.runs.clear()
            raise
        finally:
            if connection.runs:
                wait([in_background(connection.finish)])


def _choose_server(home: Path, stack: ExitStack) -> Server | None:
    folder, server = ServerFolder.of(home), None
    with ExitStack() as starting:
        # Only Prefect can say whether the user has a server, and ours is a third started by the time it is imported.
        if not (port := folder.up_port()):
            server = Server.start(folder, 0, is_temporary=True)
            starting.callback(server.stop)
            port = server.port
        from prefect.context import refresh_global_settings_context
        from prefect.settings import get_current_settings

        api = get_current_settings().api
        # What `afterbell env` exported stays in a shell after `up` has stopped.
        if api.url and not (api.auth_string and api.auth_string.get_secret_value() == folder.password):
            return None
        stack.push(starting.pop_all())
    folder.isolate_prefect()
    if server:
        # It is not coming back, if it is gone.
        os.environ.update(PREFECT_CLIENT_MAX_RETRIES="2", PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED="false")
    os.environ.update(folder.client_variables(port))
    refresh_global_settings_context()
    return server


def _check_server() -> None:
    import httpx
    from prefect import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": CONNECT_SECONDS}) as client:
        try:
            client.request("GET", "/hello")
        except httpx.HTTPError as error:
            raise ServerError(
                f"Prefect's server at {client.api_url.copy_with(userinfo=b'')} can't be used ({_cause(error)}): start "
                "it or log in, or unset PREFECT_API_URL in the environment and your Prefect profile."
            ) from error


def _cause(error: Exception) -> str:
    response = getattr(error, "response", None)
    return f"HTTP {response.status_code}" if response is not None else str(error) or type(error).__name__
