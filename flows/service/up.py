"""`afterbell up`: a server, the pipelines' schedules and a worker, kept running until Ctrl-C."""

import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim
from filelock import Timeout

from flows.config.layers import DEMO, SETTINGS_FILE, load_pipeline
from flows.config.model import PRESETS, ScheduleSettings
from flows.service.server import HOST, Server, ServerError, ServerFolder
from storage.atomic import is_held, replacing
from storage.errors import SettingsError

LOCK_SECONDS = 3

Say = Callable[[str], None]


def plan_schedules(home: Path, names: list[str], say: Say) -> dict[str, ScheduleSettings | None]:
    """Every pipeline can be run on demand. Those named are scheduled or, with none named, those set up."""
    set_up = sorted(path.parent.name for path in home.glob(f"*/{SETTINGS_FILE}"))
    wanted = names or [name for name in set_up if name != DEMO]
    schedules: dict[str, ScheduleSettings | None] = {}
    for name in dict.fromkeys([*names, *set_up, *PRESETS]):
        try:
            schedule = load_pipeline(name, home).config.schedule
            schedules[name] = schedule if name in wanted and schedule.cron else None
        except SettingsError as error:
            if name in names:
                raise
            say(f"Warning: {name} is left out. {error}")
    return schedules


def up(home: Path, names: list[str], port: int, say: Say) -> None:
    schedules, folder = plan_schedules(home, names, say), ServerFolder.of(home)
    folder.isolate_prefect()
    with _alone(folder):
        say("Starting Prefect's server...")
        server = Server.start(folder, port, is_temporary=False)
        os.environ.update(folder.client_variables(server.port), AFTERBELL_HOME=str(home))
        # Importing Prefect reads those variables.
        from flows.service.deployments import deploy, paused_deployments
        from flows.service.supervisor import Supervisor

        with closing(Supervisor(folder, server, [name for name in schedules if schedules[name]], say)) as supervisor:
            server.wait_until_ready()
            deploy(home, schedules)
            supervisor.start_worker()
            with replacing(folder.port_file) as partial:
                partial.write_text(str(server.port))
            _announce(folder, server.port, schedules, paused_deployments(), say)
            supervisor.keep_running()


def shell_exports(home: Path) -> str:
    """The exports that point a shell at `up`, once that has finished starting."""
    folder, deadline = ServerFolder.of(home), time.monotonic() + LOCK_SECONDS
    while not (port := folder.up_port()):
        if time.monotonic() > deadline and not is_held(folder.up_lock):
            raise ServerError(f"afterbell up is not running for {home}: start it first.")
        time.sleep(0.2)
    variables = folder.client_variables(port) | {"AFTERBELL_HOME": str(home), "DO_NOT_TRACK": "1"}
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


@contextmanager
def _alone(folder: ServerFolder) -> Iterator[None]:
    try:
        held = folder.up_lock.acquire(timeout=LOCK_SECONDS)
    except Timeout:
        raise ServerError(f"afterbell up is already running for {folder.path.parent}: stop that one first.") from None
    with held:
        folder.port_file.unlink(missing_ok=True)
        try:
            yield
        finally:
            folder.port_file.unlink(missing_ok=True)


def _describe(schedule: ScheduleSettings | None, is_paused: bool) -> str:
    if not schedule:
        return "on demand"
    if is_paused:
        return "paused, so nothing will run until you resume it in the UI"
    following = next(CronSim(schedule.cron, datetime.now(ZoneInfo(schedule.timezone))), None)
    return f"{schedule.cron} in {schedule.timezone}, " + (
        f"next at {following:%a %Y-%m-%d %H:%M}" if following else "never"
    )


def _announce(
    folder: ServerFolder, port: int, schedules: dict[str, ScheduleSettings | None], paused: set[str], say: Say
) -> None:
    for name, schedule in schedules.items():
        say(f"nightly/{name}: {_describe(schedule, name in paused)}")
    if not any(schedules.values()):
        say("Nothing is scheduled: name the pipelines, as in: afterbell up us")
    say(f"The UI is at http://{HOST}:{port}, and its password is in {folder.path / 'password'}")
    say('For the prefect command, run: eval "$(afterbell env)". Ctrl-C stops everything.')
