"""The backtest flow: the nightly run replayed, a refit period at a time."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from prefect import flow

from flows.config import Config
from flows.dates import parse_day
from flows.fitting import Fit, fit_models, make_forecasts
from flows.frame import FLOW_OPTIONS, NO_SETTINGS, failing_plainly, open_pipeline, running
from flows.inputs import Inputs, embed_text, load_calendar, load_inputs
from flows.reporting import write_report
from flows.results import judge_backtest, keep_evidence, keep_trial, require_forecasts, write_output
from flows.run import Run
from storage.errors import DataError, SettingsError
from storage.export import check_export_path, export_table
from storage.tables import Refs
from tasks.evaluate.task import ablate as compare_groups
from tasks.evaluate.task import evaluate
from tasks.history.cutoff import last_session_before, period_start
from tasks.progress import progress

ABLATIONS = {"clusters": ("cluster",), "text": ("text", "market_text")}


@flow(name="backtest", **FLOW_OPTIONS)
@failing_plainly
def backtest(
    name: str,
    start: str,
    end: str = "",
    fit_once: bool = False,
    ablate: bool = False,
    overrides: tuple[str, ...] | str = (),
    output: str = "",
    all_models: bool = False,
    home: str = "",
    config: Config = NO_SETTINGS,
) -> Run:
    """Replay the nightly run over stored data, and score it. Publishes nothing.

    Args:
        name: The pipeline.
        start: The first session to forecast from, as YYYY-MM-DD.
        end: The last. Empty is the data's last.
        fit_once: Fit just before the start, and never again.
        ablate: Also measure what the clusters and the text add.
        overrides: Settings for this run, each as section.key=value.
        output: A .parquet or .csv file for the forecasts.
        all_models: Write the members' and baselines' rows too.
        home: The folder that holds the pipelines.
        config: Settings for this run. A field that is left empty keeps the pipeline's own value.
    """
    with running(open_pipeline(name, home, config, overrides), is_trial=True) as run:
        run_backtest(run, start, end, fit_once, ablate, output, all_models)
    return run


@dataclass(frozen=True)
class Period:
    cutoff: pd.Timestamp
    first: pd.Timestamp
    last: pd.Timestamp


@dataclass(frozen=True)
class Replayed:
    text: Refs
    fit: Fit
    made: Refs


def run_backtest(
    run: Run,
    start: str,
    end: str = "",
    fit_once: bool = False,
    ablate: bool = False,
    output: str = "",
    all_models: bool = False,
) -> None:
    first, last = parse_day(start, "--start"), parse_day(end, "--end")
    if first is None or (last is not None and last < first):
        raise SettingsError("A backtest needs a --start that is not after its --end.")
    if output:
        check_export_path(Path(output))
    inputs = load_inputs(run, load_calendar(run), fetch_through=None)
    periods = _periods(inputs.days, first, last, "" if fit_once else run.config.refit)
    day = run.as_of = periods[-1].last

    replayed = _replay(run, inputs, periods)
    forecasts, latest = [period.made["forecasts"] for period in replayed], replayed[-1]
    run.fit = latest.fit
    require_forecasts(forecasts, latest.made["skipped"], day)
    write_output(run, forecasts, output, all_models)
    folder = keep_trial(run, forecasts, f"backtest_{first:%Y-%m-%d}_{day:%Y-%m-%d}{'_fit-once' * fit_once}", all_models)

    scores, kept = _score(run, inputs, replayed)
    run.files["Metrics"] = folder / "metrics.parquet"
    export_table(iter([scores["metrics"].arrow()]), run.files["Metrics"])
    run.results |= latest.made | {"members": inputs.members, "metrics": scores["metrics"]}
    judge_backtest(run, inputs, kept, day)
    if ablate:
        groups = [name for name in ABLATIONS if name != "text" or latest.text]
        others = {name: _without(run, name) for name in groups}
        days = {
            name: _score(other, inputs, _replay(other, inputs, periods))[0]["days"] for name, other in others.items()
        }
        run.results |= run.runner.run(compare_groups, scores["days"], days, run.config.evaluate)
    write_report(run, inputs, latest.text, latest.fit, {}, scores, folder)


def _periods(days: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp | None, refit: str) -> list[Period]:
    chosen = days[(days >= first) & (days <= (last or days[-1]))].to_series()
    if chosen.empty:
        raise DataError(f"The prices run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}: no session is in that span.")
    periods = chosen.groupby(lambda day: period_start(day, refit) if refit else first)
    return [Period(last_session_before(days, start), span.iloc[0], span.iloc[-1]) for start, span in periods]


def _replay(run: Run, inputs: Inputs, periods: list[Period]) -> list[Replayed]:
    with progress("backtest periods", len(periods)) as advance:

        def replay(period: Period) -> Replayed:
            labelled = replace(run, runner=run.runner.labelled(f"{period.first:%Y-%m-%d}"))
            text = embed_text(labelled, inputs, period.cutoff)
            fit = fit_models(labelled, inputs, text, period.cutoff)
            made = make_forecasts(labelled, inputs, text, fit, period.first, period.last)
            advance(1)
            return Replayed(text, fit, made)

        return run.runner.side_by_side(replay, periods)


def _score(run: Run, inputs: Inputs, replayed: list[Replayed]) -> tuple[Refs, Path]:
    """The scores, and where they are kept as evidence."""
    forecasts = [period.made["forecasts"] for period in replayed if period.made["forecasts"].rows]
    scores = run.runner.run(evaluate, forecasts, inputs.panel, run.config.evaluate)
    return scores, keep_evidence(run, inputs, scores, any(period.fit.uses_text() for period in replayed))


def _without(run: Run, name: str) -> Run:
    kept = [group for group in run.config.features.inputs if group not in ABLATIONS[name]]
    config = run.config.model_copy(update={"features": run.config.features.model_copy(update={"inputs": kept})})
    return replace(run, pipeline=replace(run.pipeline, config=config), runner=run.runner.labelled(f"without {name}"))
