"""Sets Prefect up for a command. This has to happen before Prefect is imported."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flows.run import Run

RECORDING_SECONDS = 30


def prepare_prefect(home: Path) -> None:
    """With no server of the user's, a temporary one keeps its records in the home folder."""
    defaults = {
        "PREFECT_HOME": str(home / ".prefect"),
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    }
    home.mkdir(parents=True, exist_ok=True)
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def call_flow(flow: Callable[..., Any], **parameters: Any) -> "Run":
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    state = flow(**parameters, return_state=True)
    run: Run = state.result()
    # A temporary server that is stopped at once loses most of its task records.
    only_this = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    deadline = time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            tasks = client.read_task_runs(flow_run_filter=only_this)
            if sum(task.state.is_final() for task in tasks) >= min(len(run.runner.steps), 200):
                break
            time.sleep(0.2)
    return run
