"""Gathers what a run made into its report."""

import shutil
from pathlib import Path

from flows.fitting import Fit
from flows.inputs import Inputs
from flows.run import Run
from storage.atomic import replacing
from storage.schemas.common import NOTES
from storage.schemas.market import QUALITY
from storage.tables import Refs, conform
from tasks.report.assets import Assets
from tasks.report.hindsight import notes_known_by, quality_known_by
from tasks.report.subject import Subject
from tasks.report.task import REPORT, render_report

RESULTS_SHOWN = ("forecasts", "skipped", "members", "verdict", "ablation")
FIT_SHOWN = ("screen", "zscores", "clusters", "means", "groups")


def write_report(run: Run, inputs: Inputs, text: Refs, fit: Fit, live: Refs, backtest: Refs, folder: Path) -> None:
    subject = _subject(run, fit)
    # The report's own age replaces the warning about stale prices, whose wording follows the clock.
    remarks = {
        "notes": conform(notes_known_by(run.notes(), subject.as_of), NOTES),
        "quality": conform(quality_known_by(run.quality(), subject.as_of), QUALITY),
    }
    tables = {
        "sessions": inputs.sessions,
        "panel": inputs.panel,
        **_only(run.results, *RESULTS_SHOWN),
        **_only(fit.tables, *FIT_SHOWN),
        **_only(text, "headlines"),
        **run.runner.cache.put("report-remarks", None, remarks)[0],
    }
    curves = [outputs["curve"] for _, outputs in fit.models]
    evidence = {"live": live, "backtest": backtest}
    page = run.runner.run(render_report, subject, tables, curves, evidence, Assets.load())[REPORT]
    with replacing(folder / REPORT) as partial:
        shutil.copyfile(page.path, partial)
    run.files["Report"] = folder / REPORT


def _subject(run: Run, fit: Fit) -> Subject:
    assert run.as_of is not None
    return Subject(
        name=run.pipeline.name,
        description=run.config.description,
        market=run.config.market,
        kind="backtest" if "metrics" in run.results else "trial" if run.is_trial else "published",
        as_of=run.as_of,
        cutoff=fit.cutoff,
        horizons=run.config.horizons,
        cost_bps=run.config.evaluate.cost_bps,
        settings_hash=run.config.settings_hash(),
    )


def _only(refs: Refs, *names: str) -> Refs:
    return {name: refs[name] for name in names if name in refs}
