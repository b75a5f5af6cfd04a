"""The steps that leave files: the published forecasts or a trial's, the user's own copy, and the report."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from flows.engine.results import Forecasts, Inputs
from flows.engine.run import Run, step
from flows.steps import explain
from flows.steps.evidence import method_of
from flows.steps.export import exported_rows, forecast_rows
from flows.steps.trials import begin_trial
from storage.atomic import replacing
from storage.errors import DataError
from storage.export import export_table
from storage.forecasts import ForecastStore
from storage.notes import note_rows
from storage.schemas.forecasts import ENSEMBLE
from storage.schemas.market import QUALITY
from storage.tables import conform
from tasks.embed.coverage import coverage_note
from tasks.messages import skip_reasons
from tasks.publish.task import publish as publish_forecasts
from tasks.report.content import Subject
from tasks.report.page import Assets
from tasks.report.task import REPORT, render_report

REASONS_SHOWN = 3


def hand_over(run: Run, periods: list[Forecasts], output: str, all_models: bool) -> None:
    """Makes the forecasts the run's result, and writes the user's copy of them. A run that has none fails."""
    if not any(made.rows.rows for made in periods):
        skipped = skip_reasons(periods[-1].skipped.read().head(REASONS_SHOWN))
        reasons = "; ".join(f"{ticker}: {reason}" for ticker, reason in skipped.items())
        raise DataError(
            f"No ticker can be forecast on {run.results.as_of:%Y-%m-%d} ({reasons or 'the universe has no member'})."
        )
    run.results.forecasts, run.results.rows = periods[-1], [made.rows for made in periods if made.rows.rows]
    run.results.reasons = explain.reasons(run, periods[-1])
    if text := periods[-1].text:
        cells = pd.concat(made.rows.read(["as_of", "ticker"], pc.field("model") == ENSEMBLE) for made in periods)
        cells = cells.drop_duplicates().rename(columns={"as_of": "date"})
        run.own_notes.append(coverage_note("text coverage", text.daily, cells))
    if output:
        run.results.files.output = Path(output).absolute()
        export_table(exported_rows(run, all_models), run.results.files.output)


@step
def publish(run: Run, made: Forecasts, as_of: pd.Timestamp) -> Path:
    """Publishes, or keeps a trial's forecasts apart. Gives the folder for the run's other files."""
    if run.is_trial:
        return keep_trial(run, "night", as_of, as_of, all_models=True)
    folder, files = run.pipeline.folder, run.results.files
    receipt = run.runner.run(
        publish_forecasts, made.rows, folder, str(run.id), method_of(run.pipeline), datetime.now(UTC)
    )
    files.published, files.latest = Path(receipt["receipt"].read()["path"].item()), ForecastStore(folder).latest_path
    return folder


def keep_trial(
    run: Run, kind: str, first: pd.Timestamp, last: pd.Timestamp, all_models: bool, fit_once: bool = False
) -> Path:
    folder = begin_trial(run, kind, first, last, fit_once)
    run.results.files.forecasts = folder / "forecasts.parquet"
    export_table(forecast_rows(run.results.rows, all_models), run.results.files.forecasts)
    return folder


def keep_scores(run: Run, folder: Path) -> None:
    """Saves a backtest's metrics, its account's tables, and the day scores by which trials are compared."""
    scores, account = run.results.backtest, run.results.backtest_account
    assert scores and account
    tables = {name: getattr(account, name) for name in ("positions", "trades", "returns")}
    for name, table in {"metrics": scores.metrics, **tables}.items():
        export_table(iter([table.arrow()]), path := folder / f"{name}.parquet")
        setattr(run.results.files, name, path)
    export_table(iter([scores.days.arrow()]), folder / "days.parquet")


@step
def report(run: Run, inputs: Inputs, made: Forecasts, as_of: pd.Timestamp, folder: Path) -> None:
    config, results, fit = run.config, run.results, made.fit
    subject = Subject(
        name=run.pipeline.name,
        description=config.description,
        market=config.market,
        kind=run.kind,
        as_of=as_of,
        cutoff=made.cutoff,
        horizons=config.horizons,
        watchlist=config.watchlist,
        cost_bps=config.evaluate.cost_bps,
        settings_hash=config.settings_hash(),
    )
    # The stages saw all of the user's data, and the report shows only what was known on its date.
    remarks = {
        "notes": note_rows(note for note in run.notes() if not (note.known_on and note.known_on > as_of)),
        "quality": conform(run.quality(), QUALITY),
    }
    tables = {
        "sessions": inputs.sessions,
        "panel": inputs.panel,
        "members": inputs.members,
        "forecasts": made.rows,
        "skipped": made.skipped,
        "headlines": made.text and made.text.headlines,
        "verdict": results.verdict,
        "reasons": results.reasons,
        "ablation": results.ablation,
        "groups": fit.features["groups"],
        **fit.outliers,
        "clusters": fit.clusters["clusters"],
        **run.runner.cache.put("report-remarks", None, remarks)[0],
    }
    sources = {"live": results.live, "backtest": results.backtest}
    evidence = {source: scores.tables() if scores else {} for source, scores in sources.items()}
    traded = {"live": results.paper_account, "backtest": results.backtest_account}
    accounts = {source: vars(account) for source, account in traded.items() if account}
    shown = {name: ref for name, ref in tables.items() if ref}
    page = run.runner.run(render_report, subject, shown, fit.curves, evidence, accounts, Assets.load())[REPORT]
    with replacing(folder / REPORT) as partial:
        shutil.copyfile(page.path, partial)
    results.files.report = folder / REPORT
