"""`afterbell run` with no server running."""

import signal
import socket

import httpx
import pandas as pd
import psutil

from flows.config.layers import load_pipeline
from flows.engine.run import running_inline
from flows.nightly import run_night
from tests.flows.service.harness import Shell, are_gone, children, eventually, finish, inbox, start_stuck_command


def test_two_runs_at_once_both_succeed_and_publish_one_revision(world, first_runs):
    assert [run.returncode for run in first_runs.twins] == [0, 0], [run.stdout for run in first_runs.twins]
    assert [path.name[:15] for path in (world.home / "sim" / "forecasts").glob("*.parquet")] == ["2025-06-30_r001"]
    assert len(pd.read_parquet(world.home / "sim" / "latest.parquet")) == 13 * 2


def test_a_failed_run_prints_one_line_and_tells_the_webhook_once(world, first_runs):
    assert first_runs.broken.returncode == 1
    [line] = first_runs.broken.stdout.splitlines()
    assert line.startswith("Error: ") and "empty.csv" in line
    assert len([text for text in world.told if text.startswith("afterbell broken failed") and "empty.csv" in text]) == 1


def test_a_run_with_nothing_new_imports_no_heavy_library_even_with_the_exports_of_a_stopped_up(spare):
    exports = {
        "PREFECT_API_URL": "http://127.0.0.1:1/api",
        "PREFECT_API_AUTH_STRING": (spare.home / ".prefect" / "password").read_text(),
    }
    with running_inline(load_pipeline("sim", spare.home), "published") as run:
        run_night(run)
    command = "python", "-X", "importtime", "-c", "from flows.cli import main; main()", "run", "sim"
    done = Shell(spare.home, exports).run(*command)
    imported = {line.rpartition("|")[2].strip() for line in done.stdout.splitlines() if line.startswith("import time")}
    assert done.returncode == 0 and "prefect" in imported
    assert not imported & {"torch", "transformers", "numba", "sklearn", "statsmodels", "distributed", "yfinance"}


def test_the_server_of_a_users_profile_is_used_and_named_in_one_line_when_it_is_down(spare, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        (tmp_path / "profiles.toml").write_text(f'active = "own"\n[profiles.own]\nPREFECT_API_URL = "{address}"\n')
        with inbox() as (url, told):
            shell = Shell(spare.home, {"PREFECT_HOME": str(tmp_path), "AFTERBELL_WEBHOOK": url})
            done = shell.run("afterbell", "run", "sim")
    [line] = done.stdout.splitlines()
    assert done.returncode == 1 and address in line and address in told[0]


def test_the_temporary_server_is_private_and_ends_with_a_killed_command_whose_crash_the_next_run_reports(world, spare):
    world.told.clear()
    process = start_stuck_command(spare, world.standin)
    [server], family = children(process, "flows.service.server_process"), children(process)
    [listening] = [found.laddr for found in server.net_connections() if found.status == psutil.CONN_LISTEN]
    assert listening.ip == "127.0.0.1"
    assert httpx.get(f"http://127.0.0.1:{listening.port}/api/admin/settings").status_code == 401
    process.kill()
    finish(process)
    eventually(lambda: are_gone(family))

    process = start_stuck_command(spare, world.standin)
    family = children(process)
    process.send_signal(signal.SIGINT)
    done = finish(process)
    assert (done.returncode, done.stdout.strip()) == (130, "")
    eventually(lambda: are_gone(family))
    # Ctrl-C tells no one.
    assert [text.partition(" (run")[0] for text in world.told] == ["afterbell stuck crashed: Its process was killed."]
