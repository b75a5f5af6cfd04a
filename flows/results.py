"""The graph's last stages: publishing, keeping score, and the files that a run leaves."""

import json
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash
from prefect.runtime import flow_run

from flows.config import Config
from flows.fitting import fit_models
from flows.home import find_home
from flows.inputs import Inputs
from flows.run import Run
from storage.backtests import BacktestStore
from storage.errors import DataError
from storage.export import export_table
from storage.forecasts import ForecastStore
from storage.schemas.evaluation import MIN_SESSIONS
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Ref, Refs
from tasks.embed.spec import describe_encoder
from tasks.evaluate.backtests import Data
from tasks.evaluate.task import judge, keep_backtest, keep_outcomes, recall_backtests, track_record
from tasks.keys import code_digest
from tasks.publish.task import keep_record, publish

SUGGESTED_BACKTEST = pd.DateOffset(years=1)
REASONS_SHOWN = 3


def require_forecasts(forecasts: list[Ref], skipped: Ref, day: pd.Timestamp) -> None:
    if not any(ref.rows for ref in forecasts):
        reasons = "; ".join(f"{ticker}: {reason}" for ticker, reason in skipped.read().head(REASONS_SHOWN).to_numpy())
        raise DataError(f"No ticker can be forecast on {day:%Y-%m-%d} ({reasons or 'the universe has no member'}).")


def deliver(run: Run, forecasts: Ref, as_of: pd.Timestamp) -> Path:
    """Publish, or keep a trial's forecasts apart. Gives the folder for the run's other files."""
    if run.is_trial:
        return keep_trial(run, [forecasts], f"{as_of:%Y-%m-%d}", all_models=True)
    folder = run.pipeline.folder
    stamp = str(flow_run.id), method_of(run.config), datetime.now(UTC)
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


def method_of(config: Config) -> str:
    """A digest of the code and the settings that decide the forecasts. Evidence belongs to it."""
    settings = config.method_settings()
    if "text" in settings and Path(config.text.model).is_dir():
        settings["text"]["model"] = describe_encoder(config.text, pd.Timestamp.min).version
    code = [code_digest(module, ("tasks.", "storage.")) for module in (fit_models.__module__, "tasks.embed.task")]
    return xxhash.xxh3_64_hexdigest(json.dumps([code, settings]).encode())


def keep_score(run: Run, inputs: Inputs, skipped: Ref, as_of: pd.Timestamp) -> tuple[Refs, Refs]:
    """The live record, if this run belongs to it, and the backtests that bear on it. Also reaches the verdict."""
    runner, folder, settings = run.runner, run.pipeline.folder, run.config.evaluate
    method, store, record = method_of(run.config), ForecastStore(folder), Refs()
    if not run.pipeline.overrides or method == store.last_method():
        outcomes = runner.run(keep_outcomes, store, inputs.panel, as_of, run.is_trial)
        if outcomes["same_data"].rows or not run.pipeline.overrides:
            record = runner.run(track_record, store, outcomes, inputs.sessions, settings, runner.cache.root)
    stored = BacktestStore(folder).backtests()
    backtests = runner.run(recall_backtests, stored, method, _data(inputs), as_of, settings)
    verdict = _give_verdict(run, inputs, record, backtests, as_of)
    if not run.is_trial:
        runner.run(keep_record, folder, record, verdict, skipped, inputs.members, inputs.sessions)
    return record, backtests


def keep_evidence(run: Run, inputs: Inputs, scored: Refs, uses_text: bool) -> Path:
    """Stores a backtest, and gives its place in the store."""
    store, text_model = BacktestStore(run.pipeline.folder), run.config.text.model if uses_text else ""
    arguments = store, method_of(run.config), _data(inputs), inputs.prices["bars"], text_model, run.config.evaluate
    return Path(run.runner.run(keep_backtest, scored, *arguments)["receipt"].read()["path"].item())


def judge_backtest(run: Run, inputs: Inputs, path: Path, as_of: pd.Timestamp) -> None:
    stored = BacktestStore(run.pipeline.folder).backtests()
    [own] = (found for found in stored if found.path == path)
    recalled = run.runner.run(recall_backtests, stored, own.method, _data(inputs), as_of, run.config.evaluate, own)
    _give_verdict(run, inputs, {}, recalled, as_of)


def _data(inputs: Inputs) -> Data:
    return Data(inputs.panel, inputs.members, inputs.news)


def _give_verdict(run: Run, inputs: Inputs, live: Refs, backtests: Refs, as_of: pd.Timestamp) -> Ref:
    arguments = method_of(run.config), _backtest_command(run, inputs, as_of), as_of, run.config.evaluate
    run.results["verdict"] = run.runner.run(judge, live, backtests, *arguments)["verdict"]
    return run.results["verdict"]


def _backtest_command(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> str:
    days = inputs.days[inputs.days <= as_of]
    shortest = days[-(MIN_SESSIONS + max(run.config.horizons) + 2) :]
    start = min(max(as_of - SUGGESTED_BACKTEST, days[len(days) * 3 // 4]), shortest[0])
    words = ["afterbell", "backtest", run.pipeline.name, "--start", f"{start:%Y-%m-%d}"]
    if as_of < inputs.days[-1]:
        words += ["--end", f"{as_of:%Y-%m-%d}"]
    if (home := run.pipeline.folder.parent) != find_home():
        words += ["--home", str(home)]
    return shlex.join([*words, *(word for line in run.pipeline.overrides for word in ("--set", line))])


def _rows(forecasts: list[Ref], all_models: bool) -> Iterator[pa.Table]:
    for ref in forecasts:
        with pq.ParquetFile(ref.path) as file:
            for group in range(file.num_row_groups):
                # A row group holds one model.
                if all_models or ENSEMBLE in pc.unique(file.read_row_group(group, ["model"])["model"]).to_pylist():
                    yield file.read_row_group(group)
