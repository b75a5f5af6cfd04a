"""The graph's last stages: publishing, keeping score, and the files that a run leaves."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from prefect.runtime import flow_run

from flows.fitting import Fit
from flows.inputs import Inputs
from flows.run import Run
from storage.errors import DataError
from storage.export import export_table
from storage.forecasts import ForecastStore
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Ref, Refs
from tasks.evaluate.task import judge, recall_backtests, track_record
from tasks.publish.task import keep_record, publish

SUGGESTED_BACKTEST = pd.DateOffset(years=1)
REASONS_SHOWN = 3


def require_forecasts(forecasts: list[Ref], skipped: Ref, day: pd.Timestamp) -> None:
    if not any(ref.rows for ref in forecasts):
        reasons = "; ".join(f"{ticker}: {reason}" for ticker, reason in skipped.read().head(REASONS_SHOWN).to_numpy())
        raise DataError(f"No ticker can be forecast on {day:%Y-%m-%d} ({reasons}).")


def deliver(run: Run, forecasts: Ref, as_of: pd.Timestamp) -> Path:
    """Publish, or keep a trial's forecasts apart. Gives the folder for the run's other files."""
    if run.is_trial:
        return keep_trial(run, [forecasts], f"{as_of:%Y-%m-%d}", all_models=True)
    folder = run.pipeline.folder
    stamp = str(flow_run.id), run.config.settings_hash(), datetime.now(UTC)
    receipt = run.runner.run(publish, forecasts, folder, *stamp)["receipt"].read()
    run.files |= {"Published": Path(receipt["path"].iloc[0]), "Latest": ForecastStore(folder).latest_path}
    return folder


def keep_trial(run: Run, forecasts: list[Ref], label: str, all_models: bool) -> Path:
    folder = run.pipeline.folder / "trials" / f"{label}_{run.config.settings_hash()[:8]}"
    run.files["Forecasts"] = folder / "forecasts.parquet"
    export_table(_rows(forecasts, all_models), run.files["Forecasts"])
    return folder


def write_output(run: Run, forecasts: list[Ref], output: str, all_models: bool) -> None:
    if output:
        run.files["Output"] = Path(output).absolute()
        export_table(_rows(forecasts, all_models), run.files["Output"])


def keep_score(run: Run, inputs: Inputs, fit: Fit, skipped: Ref, as_of: pd.Timestamp) -> tuple[Refs, Refs]:
    """The live record, if this run belongs to it, and the backtests with these settings. Also reaches the verdict."""
    runner, folder, settings = run.runner, run.pipeline.folder, run.config.evaluate
    record: Refs = {}
    if not run.pipeline.overrides:
        store = ForecastStore(folder)
        record = runner.run(track_record, store, inputs.panel, inputs.sessions, as_of, settings, runner.cache.root)
    backtests = runner.run(recall_backtests, folder, run.config.settings_hash(), as_of, settings)
    verdict = give_verdict(run, inputs, fit, record.get("days"), backtests["days"], as_of)
    if not run.is_trial:
        runner.run(keep_record, folder, record, verdict, skipped, inputs.members, inputs.sessions)
    return record, backtests


def give_verdict(run: Run, inputs: Inputs, fit: Fit, live: Ref | None, backtest: Ref, as_of: pd.Timestamp) -> Ref:
    text_model = run.config.text.model if fit.uses_text() else ""
    command = _backtest_command(run, inputs, as_of)
    arguments = live, backtest, inputs.members, text_model, command, as_of, run.config.evaluate
    run.results["verdict"] = run.runner.run(judge, *arguments)["verdict"]
    return run.results["verdict"]


def _backtest_command(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> str:
    days = inputs.days[inputs.days <= as_of]
    start = max(as_of - SUGGESTED_BACKTEST, days[len(days) * 3 // 4])
    words = ["afterbell", "backtest", run.pipeline.name, "--start", f"{start:%Y-%m-%d}"]
    if as_of < inputs.days[-1]:
        words += ["--end", f"{as_of:%Y-%m-%d}"]
    return shlex.join([*words, *(word for line in run.pipeline.overrides for word in ("--set", line))])


def _rows(forecasts: list[Ref], all_models: bool) -> Iterator[pa.Table]:
    for ref in forecasts:
        with pq.ParquetFile(ref.path) as file:
            for group in range(file.num_row_groups):
                # A row group holds one model.
                if all_models or ENSEMBLE in pc.unique(file.read_row_group(group, ["model"])["model"]).to_pylist():
                    yield file.read_row_group(group)
