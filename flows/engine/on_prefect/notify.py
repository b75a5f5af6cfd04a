"""Tells someone that a run failed or crashed, or what a night has published."""

import html
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun
from prefect.logging.loggers import get_logger
from prefect.states import State

from flows.config.layers import SETTINGS_FILE, find_home, kind_of, pipeline_folder, read_toml
from flows.config.model import NotifySettings

TIMEOUT_SECONDS = 15


def notify_of_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """A flow's hook. For a crash, a worker calls it from outside the dead process."""
    if is_watched(flow_run):
        folder = pipeline_folder(flow_run.parameters["name"], find_home(flow_run.parameters.get("home")))
        notify(folder, flow_run.id, f"{str(state.name).lower()}: {state.message}")


def is_watched(flow_run: FlowRun) -> bool:
    """Whether a failure should be announced. A trial or a backtest typed at a terminal shows its own."""
    return flow_run.deployment_id is not None or kind_of(**flow_run.parameters) == "published"


def notify(folder: Path, run_id: UUID | None, outcome: str, names_run: bool = True) -> None:
    """Tells the webhook and the block, whether or not the other fails. With no run, no server holds a block."""
    settings, subject = _read_settings(folder), f"afterbell {folder.name}"
    text = f"{subject} {outcome}" + (f" (run {run_id})" if run_id and names_run else "")
    if url := settings.webhook or os.environ.get("AFTERBELL_WEBHOOK"):
        _attempt("notify.webhook", run_id, lambda: _post(url, text))
    if settings.block and run_id:
        _attempt(f"notify.block {settings.block}", run_id, lambda: _tell_block(settings.block, subject, text))


def _read_settings(folder: Path) -> NotifySettings:
    """The file's notify section alone, since a mistake in another may be what failed the run."""
    try:
        return NotifySettings.model_validate(read_toml(folder / SETTINGS_FILE).get("notify", {}))
    except OSError, ValueError:
        return NotifySettings()


def _post(url: str, text: str) -> None:
    # Chat services read <...> as a link or a mention.
    httpx.post(url, json={"text": html.escape(text, quote=False)}, timeout=TIMEOUT_SECONDS).raise_for_status()


def _tell_block(slug: str, subject: str, text: str) -> None:
    block: Any = Block.load(slug)
    with block.raise_on_failure():
        block.notify(text, subject)


def _attempt(way: str, run_id: UUID | None, send: Callable[[], None]) -> None:
    try:
        send()
    except Exception as error:
        # The error's own text would quote the URL.
        cause = (
            f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        extra = {"flow_run_id": str(run_id), "flow_run_name": str(run_id)} if run_id else {}
        get_logger("flow_runs" if run_id else None).critical("%s could not be told (%s).", way, cause, extra=extra)
