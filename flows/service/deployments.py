"""Deploys a home folder's pipelines from prefect.yaml."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Crashed, StateType
from prefect.workers.process import ProcessWorker

from flows.config.model import ScheduleSettings
from flows.engine.housekeeping import markers
from flows.engine.on_prefect.recording import close_run
from flows.service.server import ServerError, ServerFolder
from storage.atomic import replacing

POOL = "afterbell"
TAG = "afterbell-up"
TAGGED: dict[str, Any] = {"tags": {"all_": [TAG]}}
NIGHTLY = "flows.nightly:nightly"

# Every pipeline to deploy, with its schedule or None.
Schedules = Mapping[str, ScheduleSettings | None]


def project_file() -> Path:
    """prefect.yaml, which a wheel has inside the package and a checkout at its root."""
    packaged = Path(__file__).parents[1] / "prefect.yaml"
    return packaged if packaged.exists() else packaged.parent.parent / "prefect.yaml"


def project_for(home: Path, schedules: Schedules) -> dict[str, Any]:
    """prefect.yaml, with a nightly deployment for each pipeline, and everything pointed at this home."""
    project: dict[str, Any] = yaml.safe_load(project_file().read_bytes())
    nightly = {entry["name"]: entry for entry in project["deployments"] if entry["entrypoint"] == NIGHTLY}
    entries = [entry for entry in project["deployments"] if entry["entrypoint"] != NIGHTLY]
    for name, schedule in schedules.items():
        own = {"name": name, "parameters": {"name": name}, "schedules": [schedule.model_dump()] if schedule else []}
        entries.append(nightly.get(name, nightly["us"]) | own)
    for entry in entries:
        entry |= {"tags": [TAG], "parameters": entry.get("parameters", {}) | {"home": str(home)}}
    return project | {"deployments": entries}


def deploy(home: Path, schedules: Schedules) -> None:
    """Deploys the pipelines. Call it before the worker starts, so that no schedule of an earlier `up` can fire."""
    folder, project = ServerFolder.of(home), project_for(home, schedules)
    with replacing(folder.path / "deployed.yaml") as partial:
        partial.write_text(yaml.safe_dump(project))
    with get_client(sync_client=True) as client:
        client.create_work_pool(_work_pool(), overwrite=True)
        command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all", "--prefect-file"]
        done = subprocess.run([*command, "deployed.yaml"], cwd=folder.path, capture_output=True, text=True)
        if done.returncode:
            raise ServerError(f"prefect deploy failed: {' '.join((done.stderr or done.stdout).split()[-40:])}")
        _drop_leftovers(client, {entry["name"] for entry in project["deployments"]})
        _close_abandoned(client, home)


def paused_deployments() -> set[str]:
    """The deployments that were paused in the UI, or whose schedule was. Deploying again leaves them so."""
    with get_client(sync_client=True) as client:
        deployments = client.read_deployments(deployment_filter=DeploymentFilter.model_validate(TAGGED))
    return {found.name for found in deployments if found.paused or not any(each.active for each in found.schedules)}


def _work_pool() -> WorkPoolCreate:
    template = ProcessWorker.get_default_base_job_template()
    variables = template["variables"]["properties"]
    # With a command given, the worker starts a run at once, with no extra process to prepare its code.
    variables["command"]["default"] = shlex.join([sys.executable, "-m", "prefect.engine"])
    # A run prints through its worker, and would die of a broken pipe at its first line after a worker was killed.
    variables["env"]["default"] = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR"}
    return WorkPoolCreate(name=POOL, type="process", base_job_template=template)


def _close_abandoned(client: SyncPrefectClient, home: Path) -> None:
    """Closes the runs that an earlier worker was starting or ending when it died, which left no marker."""
    marked = {marker.run_id for folder in home.glob("*/") for marker in markers(folder)}
    unfinished = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
    ours = FlowRunFilter.model_validate(TAGGED | {"state": {"type": {"any_": unfinished}}})
    for run in client.read_flow_runs(flow_run_filter=ours):
        if run.id not in marked:
            close_run(run.id, Crashed(message="afterbell up was stopped."))


def _drop_leftovers(client: SyncPrefectClient, names: set[str]) -> None:
    """Deletes old deployments, and all overdue runs but one, which catches up on any number of missed nights."""
    for deployment in client.read_deployments(deployment_filter=DeploymentFilter.model_validate(TAGGED)):
        overdue = FlowRunFilter.model_validate(
            {
                "deployment_id": {"any_": [deployment.id]},
                "state": {"type": {"any_": [StateType.SCHEDULED]}},
                "expected_start_time": {"before_": datetime.now(UTC)},
            }
        )
        runs = client.read_flow_runs(flow_run_filter=overdue, sort=FlowRunSort.EXPECTED_START_TIME_DESC)
        missed = [run for run in runs if run.auto_scheduled]
        is_kept = deployment.name in names
        for run in missed[1:] if is_kept and deployment.schedules else missed:
            client.delete_flow_run(run.id)
        if not is_kept:
            client.delete_deployment(deployment.id)
