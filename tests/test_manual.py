"""The manual's commands, typed as they stand, and the demo that it opens with."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from flows.config.template import settings_page
from tests.flows.desk import Desk, small_market
from tests.flows.service.harness import set_up
from tests.tasks.report.runs import data_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
        "AFTERBELL_HOME": str(folder / "home"),
        "PREFECT_HOME": str(folder / "prefect"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "BROWSER": "true",
    }

    def run(script):
        return subprocess.run(["sh", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)

    run.folder = folder
    return run


@pytest.fixture(scope="module")
def demo(shell):
    done = shell("afterbell demo")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_demo_says_that_it_is_simulated_and_finds_what_is_planted(demo, shell):
    assert demo.startswith("SIMULATED MARKET")
    assert "Close to close: skill" in demo and "text features are switched off" not in demo
    assert "cluster features are switched off" not in demo and "baseline did as well" not in demo
    latest = pd.read_parquet(shell.folder / "home/demo/latest.parquet").query("horizon == 1")
    assert latest.loc[latest["is_outlier"], "ticker"].tolist() == ["MOON"]
    sizes = pd.crosstab(latest["ticker"].str.rstrip("0123456789"), latest["cluster"])
    assert sizes.idxmax(axis=1).nunique() == 4 and sizes.max(axis=1).sum() >= 0.9 * 48


def test_a_first_nights_report_has_the_backtests_earlier_forecasts(demo, shell):
    data = data_of(shell.folder / "home/demo/report.html")
    assert (data["kind"], data["earlier"]["source"], data["earlier"]["1"]["days"][-1]) == (
        "published",
        "backtest",
        pd.read_csv(shell.folder / "home/demo/simulated/prices/MOON.csv")["date"].iloc[-2],
    )
    assert len(data["evidence"]["backtest"]["1"]["bins"]["volatility"]["realised"]) == 10


@pytest.fixture(scope="module")
def prices(shell):
    files = Desk(shell.folder / "files").put(*small_market()).folder
    shutil.copytree(files / "prices", shell.folder / "prices")
    # The demo trains at full length.
    set_up(shell.folder / "home", "us", "[train]\nmodels = ['mlp']\nsteps = 40\n")


def test_the_readmes_first_run_works_on_a_users_files(shell, prices):
    [script] = [block for block in blocks("README.md", "sh") if "afterbell check" in block]
    done = shell(script.replace(". .venv/bin/activate", ""))
    assert (done.returncode, done.stderr) == (0, "")
    assert len(pd.read_csv(shell.folder / "forecasts.csv")) == 13 * 2
    assert done.stdout.strip().endswith("report.html")


def test_the_research_pages_code_runs_from_top_to_bottom(shell, prices):
    (shell.folder / "research.py").write_text("\n".join(blocks("docs/research.md", "python")))
    done = shell("python research.py")
    assert done.returncode == 0, done.stderr
    assert "Backtest of us 'default'" in done.stdout and "code of feature busy" in done.stdout
    assert "code of model tree" in done.stdout and "…,tree" in done.stdout


def test_the_tables_load_in_pandas_as_the_manual_says(demo, shell):
    for number, block in enumerate(blocks("docs/forecasts.md", "python")):
        (shell.folder / f"{number}.py").write_text(block)
        done = shell(f"afterbell show demo MOON && python {number}.py")
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.count("MOON") > 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run us --prices prices --set cluster.metrc=dtw", "did you mean cluster.metric?"),
        ("check nowhere", "no file or folder"),
        ("run nobody", "afterbell init nobody"),
        ("run us --prices prices --until lunch", "not a stage"),
        ("report kr", "has no report yet"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_exit(shell, command, message):
    done = shell(f"afterbell {command}")
    assert done.returncode == 1 and message in done.stderr and len(done.stderr.splitlines()) == 1


def test_text_that_the_output_cant_encode_does_not_end_a_command(shell):
    (shell.folder / "7203.csv").write_text("日付,終値\n2024-01-04,100\n2024-01-05,101\n", encoding="utf-8")
    done = shell("PYTHONIOENCODING=ascii afterbell check 7203.csv --market jp")
    assert (done.returncode, done.stderr) == (0, "")
    assert "date=??" in done.stdout and "2 of 2 bars are usable" in done.stdout


def test_the_settings_page_is_that_of_the_model():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), "run: make docs/settings.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if heading:
            assert re.search(rf"^#+ {heading.replace('-', ' ')}$", path.read_text(), re.MULTILINE | re.IGNORECASE)
