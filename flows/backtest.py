"""The backtest flow: the nightly run replayed, a refit period at a time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from flows.config import Config
from flows.config.layers import NO_SETTINGS
from flows.engine.results import Forecasts, Inputs, Period
from flows.engine.run import Run
from flows.nightly import forecast_period
from flows.steps import deliver, evidence, load
from storage.errors import DataError, SettingsError
from storage.export import check_export_path
from storage.tables import Ref
from tasks.evaluate.task import ablate as compare_groups
from tasks.history.cutoff import period_start
from tasks.progress import progress

ABLATIONS = {"clusters": ("cluster",), "text": ("text", "market_text")}


def run_backtest(
    run: Run,
    start: str,
    end: str = "",
    fit_once: bool = False,
    ablate: bool = False,
    output: str = "",
    all_models: bool = False,
) -> None:
    first, last = load.parse_day(start, "--start"), load.parse_day(end, "--end")
    if first is None or (last is not None and last < first):
        raise SettingsError("A backtest needs a --start that is not after its --end.")
    if output:
        check_export_path(Path(output))
    sessions = load.calendar(run)
    prices = load.prices(run, sessions, fetch_through=None)
    news = load.news(run, sessions, prices, is_fetching=False)
    inputs = load.panel(run, sessions, prices, news)
    periods = _periods(inputs.days, first, last, "" if fit_once else run.config.refit)
    day = run.results.as_of = periods[-1].last

    forecasts = _replay(run, inputs, periods)

    deliver.hand_over(run, forecasts, output, all_models)
    name = f"backtest_{first:%Y-%m-%d}_{day:%Y-%m-%d}"
    folder = deliver.keep_trial(run, forecasts, f"{name}_fit-once" if fit_once else name, all_models)
    scores, stored = evidence.score_backtest(run, inputs, forecasts)
    evidence.judge_backtest(run, inputs, stored)
    deliver.keep_scores(run, folder)
    if ablate:
        names = [name for name in ABLATIONS if name != "text" or forecasts[-1].text]
        without = {name: _score_without(run, name, inputs, periods) for name in names}
        run.results.ablation = run.runner.run(compare_groups, scores.days, without, run.config.evaluate)["ablation"]
    deliver.report(run, inputs, forecasts[-1], day, folder)


def _periods(days: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp | None, refit: str) -> list[Period]:
    chosen = days[(days >= first) & (days <= (last or days[-1]))].to_series()
    if chosen.empty:
        raise DataError(f"The prices run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}: no session is in that span.")
    periods = chosen.groupby(lambda day: period_start(day, refit) if refit else first)
    return [Period(start, span.iloc[0], span.iloc[-1]) for start, span in periods]


def _replay(run: Run, inputs: Inputs, periods: list[Period]) -> list[Forecasts]:
    with progress("backtest periods", len(periods)) as advance:

        def replay(period: Period) -> Forecasts:
            forecasts = forecast_period(
                replace(run, runner=run.runner.labelled(f"{period.first:%Y-%m-%d}")), inputs, period
            )
            advance(1)
            return forecasts

        return run.runner.side_by_side(replay, periods)


def _score_without(run: Run, name: str, inputs: Inputs, periods: list[Period]) -> Ref:
    kept = [group for group in run.config.features.inputs if group not in ABLATIONS[name]]
    config = run.config.model_copy(update={"features": run.config.features.model_copy(update={"inputs": kept})})
    other = replace(run, pipeline=replace(run.pipeline, config=config), runner=run.runner.labelled(f"without {name}"))
    return evidence.score_backtest(other, inputs, _replay(other, inputs, periods))[0].days


def _backtest(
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
        output: A .parquet, .csv or .xlsx file for the forecasts.
        all_models: Write the members' and baselines' rows too.
        home: The folder that holds the pipelines.
        config: Settings for this run. A field that is left empty keeps the pipeline's own value.
    """
    from flows.engine.on_prefect.flow import running_on_prefect

    with running_on_prefect(name, home, config, overrides, start=start) as run:
        run_backtest(run, start, end, fit_once, ablate, output, all_models)
    return run


def __getattr__(name: str) -> Any:
    """`backtest`, the Prefect flow, is made when it is asked for: a call from Python needs no Prefect."""
    if name != "backtest":
        raise AttributeError(name)
    from flows.engine.on_prefect.flow import as_flow

    return as_flow(_backtest, name)
