"""Real commands, servers and workers, on tiny markets and with every provider out of reach."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import exchange_calendars
import httpx
import psutil

from flows.cli.simulation import Simulation, write_market
from tests.standin.guard import SITE

PROGRAMS = Path(sys.executable).parent
PATIENCE = 150
# One night in four years, so that no schedule fires during a test.
RARELY = "0 3 29 2 *"
QUICK = (
    f'horizons = [1, 3]\n[schedule]\ncron = "{RARELY}"\n[train]\nsteps = 40\nmodels = ["mlp"]\nbaselines = ["zero"]\n'
)
PLUGIN = """\
import afterbell
from sklearn.linear_model import Ridge

@afterbell.feature
def wide(data):
    return data["high"] / data["low"]

@afterbell.model
def linear():
    return Ridge()
"""


def set_up(home, name, settings):
    (home / name).mkdir(parents=True, exist_ok=True)
    (home / name / "afterbell.toml").write_text(settings)
    return home / name


def set_up_simulated(home, name, top="", sections=""):
    days = exchange_calendars.get_calendar("XNYS", "2024-01-02", "2025-06-30").sessions
    folder = set_up(home, name, f'prices = "prices"\n{top}\n{QUICK}{sections}')
    (folder / "research.py").write_text(PLUGIN)
    write_market(folder, *Simulation(tickers_per_cluster=3).make(days))
    return folder


@dataclass
class Shell:
    home: Path
    extra: dict

    @property
    def variables(self):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "AFTERBELL_WEB"))}
        assert SITE in kept["PYTHONPATH"], "the guard must cover every process"
        own = {"AFTERBELL_HOME": str(self.home), "PREFECT_HOME": str(self.home.parent / "users-prefect")}
        return kept | own | {"PATH": f"{PROGRAMS}{os.pathsep}{kept['PATH']}", "COLUMNS": "200"} | self.extra

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        return subprocess.Popen(words, env=self.variables, cwd=self.home.parent, text=True, **options)

    def run(self, *words, **options):
        return finish(self.start(*words, **options))


def finish(process):
    try:
        output, _ = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output)


def eventually(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


def start_stuck_command(shell, standin):
    standin.requests.clear()
    process = shell.start("afterbell", "run", "stuck")
    eventually(standin.asked)
    return process


def are_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def children(process, module=""):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * (not module or module in child.cmdline())
    return found


class Up:
    """`afterbell up`, and its API."""

    def __init__(self, shell, *names):
        self.shell, self.log = shell, shell.home.parent / "up.log"
        with self.log.open("w") as log:
            self.process = shell.start("afterbell", "up", *names, "--port", "0", stdout=log)
        eventually(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.address = re.search(r"http://[\d.:]+\d", self.log.read_text())[0]
        self.password = (shell.home / ".prefect" / "password").read_text()

    def post(self, path, **body):
        """503 is the server's word that SQLite was busy, on which Prefect's own client tries again too."""
        [response] = eventually(lambda: [sent] if (sent := self._send(path, body)).status_code != 503 else None)
        return response.raise_for_status().json()

    def _send(self, path, body):
        with httpx.Client(base_url=f"{self.address}/api", auth=tuple(self.password.split(":")), timeout=60) as client:
            if (token := client.get("/csrf-token", params={"client": "tests"})).is_error:
                return token
            headers = {"Prefect-Csrf-Token": token.json()["token"], "Prefect-Csrf-Client": "tests"}
            return client.post(path, json=body, headers=headers)

    def deployments(self):
        return {deployment["name"]: deployment for deployment in self.post("/deployments/filter")}

    def runs(self, name):
        """Newest first."""
        found = self.post("/flow_runs/filter", flow_runs={"name": {"like_": f"{name} "}}, sort="START_TIME_DESC")
        return [run for run in found if run["parameters"]["name"] == name]

    def submit(self, deployment, run_name=None, **parameters):
        path, named = f"/deployments/{self.deployments()[deployment]['id']}/create_flow_run", {"name": run_name}
        return self.post(path, parameters=parameters, **(named if run_name else {}))

    def ended(self, run):
        ends = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
        only = {"id": {"any_": [run["id"]]}, "state": ends}
        return eventually(lambda: self.post("/flow_runs/filter", flow_runs=only))[0]

    def tasks(self, run):
        return {task["name"]: task for task in self.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})}

    def logs(self, run):
        return [log["message"] for log in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})]

    def artifacts(self, run):
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return {artifact["key"]: artifact["data"] for artifact in found}

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)


@contextmanager
def inbox():
    """A webhook on loopback: its URL, and the texts that it is sent."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200 if "SECRET" in self.path else 404)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hooks/SECRET-TOKEN", texts
        server.shutdown()


@contextmanager
def tunnel(address):
    """Another port that leads to the same server, as `ssh -L` makes."""

    def pipe(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as server:
                threading.Thread(target=pipe, args=[self.request, server], daemon=True).start()
                pipe(server, self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as near_end:
        near_end.daemon_threads = True
        threading.Thread(target=near_end.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{near_end.server_address[1]}"
        near_end.shutdown()
