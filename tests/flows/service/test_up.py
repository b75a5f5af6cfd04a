"""`afterbell up`, with its real server and worker."""

import json
import re
import resource
import shutil
import signal

import httpx
import pandas as pd
import psutil
import pytest
from playwright.sync_api import sync_playwright

from flows.config.layers import load_pipeline
from tests.flows.service.harness import (
    RARELY,
    are_gone,
    children,
    eventually,
    finish,
    inbox,
    set_up,
    set_up_simulated,
    start_stuck_command,
    tunnel,
)


def start_stuck(world, up):
    world.standin.requests.clear()
    world.told.clear()
    run = up.submit("stuck")
    eventually(world.standin.asked)
    return run


def test_only_the_named_pipeline_is_scheduled_and_the_others_run_on_demand(up):
    crons = {
        name: [found["schedule"]["cron"] for found in entry["schedules"]] for name, entry in up.deployments().items()
    }
    assert {name: cron for name, cron in crons.items() if cron} == {"sim": [RARELY]}
    assert {"us", "kr", "jp", "stuck", "on-demand"} <= crons.keys()


def test_the_server_wants_its_password_a_csrf_token_and_its_own_origin(up):
    url, login = f"{up.address}/api/flows/filter", tuple(up.password.split(":"))
    assert httpx.get(f"{up.address}/api/admin/settings").status_code == 401
    assert httpx.post(url, auth=login).status_code == 403
    for origin, allowed in (("http://127.0.0.1:1", None), (up.address, up.address)):
        reply = httpx.get(f"{up.address}/api/health", headers={"Origin": origin})
        assert reply.headers.get("access-control-allow-origin") == allowed
    sockets = [found for child in children(up.process) for found in child.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert (up.shell.home / ".prefect").stat().st_mode & 0o077 == 0
    assert up.password not in up.log.read_text()


def test_a_second_up_for_the_same_home_is_refused(world, up):
    done = world.shell.run("afterbell", "up", "sim", "--port", "0")
    assert done.returncode == 1 and "already running" in done.stdout


def test_runs_made_before_up_started_are_there_whole(up):
    *_, one, other = up.runs("sim")
    for run in (one, other):
        tasks = up.tasks(run)
        assert {"panel", "cluster", "train mlp", "forecast", "publish", "report"} <= tasks.keys()
        assert {task["state_type"] for task in [run, *tasks.values()]} == {"COMPLETED"}
        upstream = {edge["id"] for edge in tasks["cluster"]["task_inputs"]["inputs"]}
        assert upstream == {tasks["history"]["id"], tasks["outliers"]["id"]}
        assert up.logs(run)[-1] == "Finished in state Completed()"
    kinds = ("data-quality", "dropped-tickers", "clusters", "training-curves", "top-forecasts")
    assert up.artifacts(one).keys() >= {f"sim-{kind}" for kind in kinds}
    assert "MOON" in [row["ticker"] for row in json.loads(up.artifacts(one)["sim-dropped-tickers"])]


def test_a_failed_run_is_there_too_in_one_line_and_without_the_webhook(world, up):
    failed = up.runs("broken")[-1]
    assert failed["state_type"] == "FAILED" and "empty.csv" in failed["state"]["message"]
    assert "\n" not in failed["state"]["message"]
    assert up.tasks(failed)["read prices"]["state_type"] == "FAILED"
    assert "Traceback" not in "".join(up.logs(failed))
    assert not any(b"SECRET-TOKEN" in path.read_bytes() for path in world.home.glob(".prefect/prefect.db*"))


def test_prefect_deployment_run_fetches_live_prices_and_keeps_the_pipelines_settings(world, up):
    world.standin.requests.clear()
    script = 'eval "$(afterbell env)" && prefect deployment run nightly/us --watch --watch-interval 1'
    done = world.shell.run("bash", "-c", script)
    assert done.returncode == 0, done.stdout
    latest = pd.read_parquet(world.home / "us" / "latest.parquet")
    assert set(latest["ticker"]) == set(world.standin.asked()) == {"AAA", "BBB", "CCC", "DDD", "EEE"}
    assert set(latest["horizon"]) == {1, 3}
    assert set(latest["run_id"]) == {up.runs("us")[0]["id"]}


def test_a_run_that_cannot_write_fails_in_one_line_and_leaves_nothing_half_written(world, up):
    folder = world.home / "sim"
    published = (folder / "latest.parquet").read_bytes()
    shutil.rmtree(folder / "cache" / "panel")
    done = world.shell.run(
        "afterbell", "run", "sim", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    )
    [line] = done.stdout.splitlines()
    assert done.returncode == 1 and "File too large" in line
    assert up.runs("sim")[0]["state_type"] == "FAILED"
    assert (folder / "latest.parquet").read_bytes() == published
    assert not [*folder.rglob("*.partial"), *folder.glob("cache/panel/*")]


def test_a_notification_block_is_told_of_a_mistake_in_the_settings_file(world, up):
    [schema] = [found for found in up.post("/block_schemas/filter") if found["block_type"]["slug"] == "custom-webhook"]
    set_up(world.home, "paged", 'horizon = 3\n[notify]\nblock = "custom-webhook/ops"')
    with inbox() as (url, told):
        block = {"name": "ops", "url": url, "json_data": {"text": "{{body}}"}}
        up.post(
            "/block_documents/",
            name="ops",
            data=block,
            block_schema_id=schema["id"],
            block_type_id=schema["block_type_id"],
        )
        up.submit("sim", name="paged")
        assert "horizon is not a setting" in eventually(lambda: told)[0]


def test_an_untouched_form_changes_nothing_a_changed_one_is_a_trial_and_a_mistake_is_one_line(world, up):
    untouched = up.submit("sim", overrides=[], as_of="")
    # The pipeline's own seed is 1, and 0 is the built-in default.
    changed = up.submit("sim", as_of="2025-06-27", overrides="seed=0\ndescription=Mine", output="mine.csv")
    mistaken = up.submit("on-demand", name="sim", start="2025-06-02", overrides=["train.stepz=4"])

    misdated = up.submit("sim", run_name="my-first try", as_of="27 June")

    assert up.ended(untouched)["state_type"] == "COMPLETED"
    eventually(lambda: up.tasks(untouched).get("train mlp", {}).get("state_name") == "Cached")
    assert "sim-top-forecasts" in up.artifacts(untouched)
    assert up.ended(changed)["state_type"] == "COMPLETED"
    assert "sim-trial-top-forecasts" in up.artifacts(changed)
    seeded = load_pipeline("sim", world.home, overrides="seed=0").config.settings_hash()
    assert [path.name for path in world.home.glob("sim/trials/*")] == [f"2025-06-27_{seeded[:8]}"]
    assert set(pd.read_csv(world.home / "sim" / "mine.csv")["as_of"]) == {"2025-06-27"}
    assert len(list((world.home / "sim" / "forecasts").glob("*.parquet"))) == 1
    assert up.ended(mistaken)["state"]["message"] == "train.stepz is not a setting: did you mean train.steps?"
    assert up.ended(untouched)["name"].startswith("sim night 20") and up.ended(changed)["name"].startswith(
        "sim trial 20"
    )
    used = {row["setting"]: row for row in json.loads(up.artifacts(changed)["sim-trial-settings"])}
    assert (
        used["seed"] == {"setting": "seed", "value": "0", "set by": "this run"} and used["horizons"]["value"] == "1,3"
    )
    ended = up.ended(misdated)
    assert (ended["name"], ended["state"]["message"]) == (
        "my-first try",
        "as_of can't be '27 June': write a date as YYYY-MM-DD.",
    )
    eventually(lambda: not children(up.process, "prefect.engine"))
    assert not re.search("Traceback|unexpected exception", "".join(up.logs(misdated)) + up.log.read_text())
    assert len(up.deployments()["sim"]["parameter_openapi_schema"]["properties"]) < 10


def test_a_backtests_page_has_its_verdict_scores_and_orders_and_a_link_that_opens_its_report(world, up):
    run = up.ended(up.submit("on-demand", name="sim", start="2025-01-02", fit_once=True))
    artifacts = up.artifacts(run)
    assert artifacts["sim-trial-verdict"].startswith("**Over 121 sessions of a backtest")
    assert json.loads(artifacts["sim-trial-scores"])[0]["model"] == "ensemble"
    assert {"sim-trial-account", "sim-trial-orders"} <= artifacts.keys()
    assert httpx.get(f"{up.address}/reports/{run['id']}", auth=("afterbell", "wrong")).status_code == 401

    username, password = up.password.split(":")
    with sync_playwright() as playwright, tunnel(up.address) as address:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(http_credentials={"username": username, "password": password}).new_page()
        page.goto(address)
        page.locator("input[type=password]").fill(up.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Runs").wait_for()
        page.goto(f"{address}/v2/runs/flow-run/{run['id']}?tab=Artifacts")
        page.get_by_role("link", name="sim-trial-report").click()
        page.get_by_role("link", name="Open this run's report").click()
        page.get_by_role("radio", name="3").check()
        assert page.locator("h1").inner_text() == "Backtest to Monday 30 June 2025"
        assert page.url == f"{address}/reports/{run['id']}?horizon=3" and page.evaluate("origin") == "null"


def test_a_run_that_is_cancelled_in_training_ends_without_finishing_a_model(world, up):
    folder = set_up_simulated(world.home, "slow")
    run = up.submit("sim", name="slow", overrides=["train.steps=1000000", "train.epochs=1000000"])
    progress = {"flow_run_id": {"any_": [run["id"]]}, "key": {"any_": ["progress-train-mlp"]}}
    eventually(lambda: up.post("/artifacts/filter", artifacts=progress))
    up.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
    assert up.ended(run)["state"]["message"] == "Cancelled on request."
    eventually(lambda: not children(up.process, "prefect.engine"))
    assert up.tasks(run)["train mlp"]["state_type"] == "CANCELLED"
    assert len(list(folder.glob("cache/train/*/manifest.json"))) <= 1, "only the baseline's"


def test_a_night_runs_its_pipelines_plugins_and_a_runs_parameters_cannot_name_a_file(world, up):
    folder = set_up_simulated(world.home, "plugged", 'plugins = ["research.py"]\nfeatures.inputs = ["+wide"]')
    (folder / "other.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    night = up.submit("sim", name="plugged")
    named = up.submit("sim", name="plugged", overrides=[f"plugins={folder / 'other.py'}"])
    assert up.ended(night)["state_type"] == "COMPLETED"
    eventually(lambda: "own feature wide" in up.tasks(night))
    assert up.ended(named)["state"]["message"].startswith("plugins can't be set by a run's parameters")
    assert not (folder / "ran").exists()


def test_a_killed_server_and_worker_come_back_and_a_killed_run_is_reported(world, up):
    killed = [
        *children(up.process, "flows.service.server_process"),
        *children(up.process, "flows.service.worker_process"),
    ]
    assert len(killed) == 2
    for process in killed:
        process.kill()
    eventually(lambda: len(re.findall("starting it again", up.log.read_text())) == 2)

    run = start_stuck(world, up)
    progress = {"flow_run_id": {"any_": [run["id"]]}, "type": {"any_": ["progress"]}}
    assert eventually(lambda: up.post("/artifacts/filter", artifacts=progress))[0]["description"] == "Fetching prices"
    [engine] = children(up.process, "prefect.engine")
    engine.kill()
    assert up.ended(run)["state_type"] == "CRASHED"
    assert eventually(lambda: world.told)[0].startswith("afterbell stuck crashed")
    eventually(lambda: all(task["state_type"] != "RUNNING" for task in up.tasks(run).values()))


def test_a_command_that_is_terminated_is_reported_as_crashed(world, up):
    world.told.clear()
    process = start_stuck_command(world.shell, world.standin)
    assert not children(process), "it should use the server of up"
    process.terminate()
    assert finish(process).stdout == ""
    assert up.runs("stuck")[0]["state_type"] == "CRASHED"
    assert world.told[0].startswith("afterbell stuck crashed: Its process was terminated.")


def test_ctrl_c_stops_the_server_the_worker_and_its_runs(world, up):
    start_stuck(world, up)
    family = children(up.process)
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(60) == 0
    assert are_gone(family)
    assert [text.partition(" (run")[0] for text in world.told] == ["afterbell stuck crashed: afterbell up was stopped."]
    assert "KeyboardInterrupt" not in up.log.read_text()
    with pytest.raises(httpx.ConnectError):
        httpx.get(up.address)
