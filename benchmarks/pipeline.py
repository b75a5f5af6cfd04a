"""Times every command and stage as a user calls them, with peak memory.

    python -m benchmarks.pipeline                      # simulated markets of 10, 500 and 3,500 tickers
    python -m benchmarks.pipeline 500x2500 5000x2500   # tickers x sessions
    python -m benchmarks.pipeline us=FOLDER jp=FOLDER  # a preset on your own files, one for each ticker

The files' lines must start with their dates. A cold run sees them up to the last month, and a month's first night adds
a session. The next night that is timed is the last of all. Memory is summed over the command's processes.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import exchange_calendars
import httpx
import pandas as pd
import psutil

from flows.cli.simulation import Simulation, write_market
from storage.schemas.market import SESSIONS
from storage.tables import conform
from tasks.publish.task import read_record, write_record

PROGRAMS = Path(sys.executable).parent
NAME = "bench"
LAST_DAY = "2024-12-24"
DAY = re.compile(rb"(\d{4})\D(\d\d)\D(\d\d)")


@dataclass
class Bench:
    home: Path
    # Of the latest command: the time, and the memory then.
    samples: list[tuple[float, float]]

    @property
    def variables(self) -> dict[str, str]:
        path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        return os.environ | {"AFTERBELL_HOME": str(self.home), "PATH": path, "BROWSER": "true"}

    def time(self, label: str, command: str, also: psutil.Process | None = None) -> None:
        start, self.samples = time.time(), []
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen(["sh", "-c", command], env=self.variables, stdout=log, stderr=log)
            while process.poll() is None:
                self.samples.append((time.time(), _gigabytes(also or process)))
                time.sleep(0.2)
            log.seek(0)
            if process.returncode:
                sys.exit(f"{command} failed:\n{log.read()}")
        print(f"  {label:36}{time.time() - start:8.1f} s{max(gb for _, gb in self.samples):7.2f} GB", flush=True)

    @contextmanager
    def up(self) -> Iterator[tuple[psutil.Process, Callable[..., list[dict]]]]:
        command = ["afterbell", "up", NAME, "--port", "0"]
        with psutil.Popen(
            command, env=self.variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                banner = ""
                while "Ctrl-C" not in banner:
                    banner += next(process.stdout)
                address = next(word for word in banner.split() if word.startswith("http://")).rstrip(",./")
                password = tuple((self.home / ".prefect" / "password").read_text().split(":"))
                with httpx.Client(base_url=f"{address}/api", auth=password, timeout=60) as client:
                    token = client.get("/csrf-token", params={"client": NAME}).json()["token"]
                    client.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": NAME})
                    yield process, lambda path, **body: client.post(path, json=body).raise_for_status().json()
            finally:
                process.terminate()


def _gigabytes(process: psutil.Process) -> float:
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_info().rss
    return total / 1e9


def lay_out(case: str, folder: Path) -> str:
    """Put the case's prices in folder/prices, and name its market."""
    market, is_real, source = case.partition("=")
    if is_real:
        shutil.copytree(source, folder / "prices", copy_function=shutil.copyfile)
        return market
    tickers, _, sessions = case.partition("x")
    days = exchange_calendars.get_calendar("XNYS", "1995-01-01", LAST_DAY).sessions[-int(sessions or 1600) :]
    bars, news = Simulation(tickers_per_cluster=-(-int(tickers) // 4), news_share=0, has_outlier=False).make(days)
    write_market(folder, bars[bars["ticker"].isin(bars["ticker"].unique()[: int(tickers)])], news)
    return "us"


class GrowingFiles:
    """A folder of prices, as it was on earlier nights."""

    def __init__(self, folder: Path) -> None:
        self.whole = {path: path.read_bytes() for path in folder.iterdir()}
        last_lines = (line for content in self.whole.values() for line in content[-10_000:].splitlines()[1:])
        counts = Counter(day.groups() for line in last_lines if (day := DAY.match(line)))
        self.days = sorted(day for day, files in counts.items() if files > len(self.whole) / 2)

    def cut_after(self, last: tuple[bytes, ...]) -> None:
        for path, content in self.whole.items():
            lines = content.splitlines(keepends=True)
            while (day := DAY.match(lines[-1])) and day.groups() > last:
                lines.pop()
            path.write_bytes(b"".join(lines))


def print_stages(post: Callable[..., list[dict]], nights: dict[str, list[tuple[float, float]]]) -> None:
    runs = post("/flow_runs/filter", sort="START_TIME_ASC")
    for run, (label, samples) in zip(runs, nights.items(), strict=False):
        spans = defaultdict(list)
        for task in post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC"):
            stage = "train" if task["name"].startswith("train") else task["name"]
            spans[stage] += [pd.Timestamp(task[edge]).timestamp() for edge in ("start_time", "end_time")]
        print(f"  {label}, by stage (the flow took {run['total_run_time']:.1f} s):")
        for stage, times in spans.items():
            peak = max((gb for at, gb in samples if min(times) - 0.2 <= at <= max(times) + 0.2), default=0)
            print(f"    {stage:34}{max(times) - min(times):8.1f} s{peak:7.2f} GB")


def _make_fresh(folder: Path) -> None:
    """Moves the record's later sessions into the future, since stale forecasts get no orders."""
    sessions, as_of = read_record(folder, "sessions"), pd.read_parquet(folder / "latest.parquet")["as_of"].iloc[0]
    sessions.loc[sessions["date"] > as_of, ["open", "close"]] += pd.Timedelta(days=36_500)
    write_record(folder, "sessions", conform(sessions, SESSIONS))


def measure(case: str, bench: Bench, is_brief: bool) -> None:
    folder = bench.home / NAME
    market = lay_out(case, folder)
    (folder / "afterbell.toml").write_text(f'market = "{market}"\nprices = "prices"\n[schedule]\ncron = ""\n')
    files, nights = GrowingFiles(folder / "prices"), {}
    month = next(number for number, day in enumerate(files.days) if day[:2] == files.days[-1][:2])
    labels = "cold run", "a month's first night", "catching up", "next night", "rerun with nothing new"
    for label, last in zip(labels, (month - 1, month, -2, -1, -1), strict=True):
        files.cut_after(files.days[last])
        os.sync()
        bench.time(label, f"afterbell run {NAME}")
        nights[label] = bench.samples
    if not is_brief:
        start = pd.read_parquet(folder / "latest.parquet")["as_of"].iloc[0] - pd.DateOffset(months=6)
        bench.time("backtest, six months, one fit", f"afterbell backtest {NAME} --start {start:%F} --refit never")
        bench.time("check", f"afterbell check '{folder / 'prices'}' --market {market}")
        _make_fresh(folder)
        for command in (f"orders {NAME}", f"compare {NAME}", f"show {NAME}", f"report {NAME}", "init other", "--help"):
            bench.time(command.split()[0], f"afterbell {command}")
    with bench.up() as (process, post):
        trigger = f'eval "$(afterbell env)"; prefect deployment run nightly/{NAME} --watch --watch-interval 1'
        bench.time("deployment, nothing new", trigger, process)
        if not is_brief:
            shutil.rmtree(folder / "cache")
            bench.time("deployment, cold", trigger, process)
        print_stages(post, nights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["10", "500", "3500"])
    parser.add_argument("--brief", action="store_true", help="only the nights")
    arguments = parser.parse_args()
    for case in arguments.cases:
        print(case)
        with tempfile.TemporaryDirectory() as home:
            measure(case, Bench(Path(home), []), arguments.brief)


if __name__ == "__main__":
    main()
