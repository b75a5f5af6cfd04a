"""A night that the schedule itself fires, recorded in a real PostgreSQL, and told to a webhook."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from tests.flows.service.harness import RARELY, Shell, Up, eventually, inbox, set_up_simulated


@pytest.fixture
def postgres():
    """A server's URL. It refuses to run as root, so there it runs as its package's own user."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    assert found, "This test needs PostgreSQL's initdb."
    programs, user = Path(found[0]).parent, "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            subprocess.run(
                [programs / program, "-D", "data", *words], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL
            )

        run("initdb", "--username=prefect", "--auth=trust", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "--log=log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F")
        yield f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "--mode=immediate")


def test_the_schedule_fires_a_night_on_postgres_that_sends_its_digest_and_a_pause_is_announced(tmp_path, postgres):
    shell = Shell(tmp_path / "home", {"PREFECT_SERVER_DATABASE_CONNECTION_URL": postgres})
    with inbox() as (url, told):
        settings = (
            set_up_simulated(shell.home, "sim", sections=f'[notify]\nwebhook = "{url}"\ndigest = true\n')
            / "afterbell.toml"
        )
        settings.write_text(settings.read_text().replace(RARELY, "* * * * *").replace("mlp", "ridge"))
        up = Up(shell, "sim")
        try:
            assert "nightly/sim: * * * * * in America/New_York, next at " in up.log.read_text()
            run = up.ended(eventually(lambda: up.runs("sim"))[-1])
            up.post(f"/deployments/{run['deployment_id']}/pause_deployment")
            assert run["auto_scheduled"] and run["state_type"] == "COMPLETED" and "sim-report" in up.artifacts(run)
        finally:
            up.stop()
    assert set(pd.read_parquet(shell.home / "sim" / "latest.parquet")["run_id"]) == {run["id"]}
    assert told[0].startswith(
        "afterbell sim forecasts after the close of 2025-06-30\nThese forecasts are not yet tested"
    )
    assert not (shell.home / ".prefect" / "prefect.db").exists()

    again = Up(shell, "sim")
    again.stop()
    assert "nightly/sim: paused, so nothing will run" in again.log.read_text()
