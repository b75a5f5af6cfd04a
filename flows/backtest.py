"""The backtest flow: the nightly run replayed, a refit period at a time."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from flows.config import Config
from flows.engine.results import Forecasts, Inputs, Period, Scores
from flows.engine.run import Run
from flows.nightly import forecast_periods
from flows.steps import deliver, evidence, fit, load, own
from storage.backtests import StoredBacktest
from storage.errors import DataError, SettingsError
from storage.export import check_export_path
from storage.tables import Ref
from tasks.arrays.grid import distinct_days
from tasks.evaluate.signal import forecast_from_signal
from tasks.evaluate.task import ablate as compare_groups
from tasks.history.cutoff import period_start
from tasks.progress import progress
from tasks.sources.files.listing import scan_files
from tasks.sources.files.task import read_extra

BACKTEST_PROGRESS = "backtest periods"
# What is ablated when nothing is named.
SIGNATURE_GROUPS = {"clusters": ("cluster",), "text": ("text", "market_text")}


def run_backtest(
    run: Run,
    start: str,
    end: str = "",
    fit_once: bool = False,
    ablate: bool = False,
    output: str = "",
    all_models: bool = False,
    without: str = "",
) -> None:
    first, last = _span(start, end)
    if first is None:
        raise SettingsError("A backtest needs a start.")
    if output:
        check_export_path(Path(output))
    ablated = {name: _config_without(run.config, name) for name in map(str.strip, without.split(",")) if name}
    inputs = load.stored_inputs(run)
    periods = _periods(inputs.days, first, last, "" if fit_once else run.config.refit)
    day = run.results.as_of = periods[-1].last
    inputs = own.own_features(run, inputs, day)

    forecasts = _replay(run, inputs, periods)

    deliver.hand_over(run, forecasts, output, all_models)
    folder = deliver.keep_trial(run, "backtest", first, day, all_models, fit_once)
    scores, stored = _score(run, inputs, forecasts)
    evidence.judge_backtest(run, inputs, stored)
    deliver.keep_scores(run, folder)
    if ablate and not ablated:
        names = [name for name in SIGNATURE_GROUPS if name != "text" or forecasts[-1].text]
        ablated = {name: _config_without(run.config, name, is_named=False) for name in names}
    if ablated:
        others = {name: _score_without(run, name, config, inputs, periods) for name, config in ablated.items()}
        run.results.ablation = run.runner.run(compare_groups, scores.days, others, run.config.evaluate)["ablation"]
    deliver.report(run, inputs, forecasts[-1], day, folder)


def run_signal(run: Run, scores: Path, start: str = "", end: str = "") -> None:
    """A backtest of outside scores, which stand in for the fits and their forecasts."""
    first, last = _span(start, end)
    inputs = load.stored_inputs(run, has_news=False)
    signal = run.runner.run(read_extra, scan_files(scores), inputs.members, inputs.sessions, run.config.files)["extra"]
    days = distinct_days(signal.arrow(["date"])["date"])
    [period] = _periods(inputs.days, first or days[0], min(last or days[-1], days[-1]), refit="")
    run.results.as_of, run = period.last, replace(run, pipeline=replace(run.pipeline, signal=signal.digest))

    tables = inputs.panel, inputs.members, inputs.sessions
    made = run.runner.run(forecast_from_signal, signal, *tables, run.config.horizons, period.first, period.last)

    run.results.rows, inputs = [made["forecasts"]], replace(inputs, own={"signal": made})
    folder = deliver.keep_trial(run, "signal", period.first, period.last, all_models=False)
    evidence.judge_backtest(run, inputs, evidence.score_backtest(run, inputs, run.results.rows, uses_text=False)[1])
    deliver.keep_scores(run, folder)


def _span(start: str, end: str) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    first, last = load.parse_day(start, "start"), load.parse_day(end, "end")
    if first and last and last < first:
        raise SettingsError(f"A backtest can't start on {start}, after its end on {end}.")
    return first, last


def _periods(days: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp | None, refit: str) -> list[Period]:
    chosen = days[(days >= first) & (days <= (last or days[-1]))].to_series()
    if chosen.empty:
        raise DataError(f"The prices run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}: no session is in that span.")
    periods = chosen.groupby(lambda day: period_start(day, refit) if refit else first)
    return [Period(start, span.iloc[0], span.iloc[-1], is_only_fit=not refit) for start, span in periods]


def _replay(run: Run, inputs: Inputs, periods: list[Period]) -> list[Forecasts]:
    by_fit = defaultdict(list)
    for period in periods:
        by_fit[fit.cutoff_of_fit(run, inputs, period)].append(period)
    with progress(BACKTEST_PROGRESS, len(periods)) as advance:

        def replay(cutoff: pd.Timestamp) -> list[Forecasts]:
            named = run.labelled(f"{by_fit[cutoff][0].first:%Y-%m-%d}")
            return forecast_periods(named, inputs, cutoff, by_fit[cutoff], advance)

        return sorted(chain(*run.runner.side_by_side(replay, list(by_fit))), key=lambda made: made.last)


def _score(run: Run, inputs: Inputs, periods: list[Forecasts]) -> tuple[Scores, StoredBacktest]:
    uses_text = any(made.fit.uses_text() for made in periods)
    return evidence.score_backtest(run, inputs, [made.rows for made in periods], uses_text)


def _config_without(config: Config, name: str, is_named: bool = True) -> Config:
    """The settings without a group of features, a plug-in or a member."""
    inputs, models = config.features.inputs, config.train.models
    kept_inputs = [group for group in inputs if group not in SIGNATURE_GROUPS.get(name, (name,))]
    kept_models = [model for model in models if model != name]
    if is_named and (kept_inputs, kept_models) == (inputs, models):
        raise SettingsError(
            f"{name!r} can't be ablated, since this run lacks it: name one of {', '.join(inputs + models)}."
        )
    if not (kept_inputs and kept_models):
        raise SettingsError(f"{name!r} can't be ablated, since nothing would be left to forecast with.")
    features = config.features.model_copy(update={"inputs": kept_inputs})
    return config.model_copy(
        update={"features": features, "train": config.train.model_copy(update={"models": kept_models})}
    )


def _score_without(run: Run, name: str, config: Config, inputs: Inputs, periods: list[Period]) -> Ref:
    other = replace(run.labelled(f"without {name}"), pipeline=replace(run.pipeline, config=config))
    inputs = replace(inputs, own={key: inputs.own[key] for key in config.features.own})
    return _score(other, inputs, _replay(other, inputs, periods))[0].days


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
    config_file: str = "",
    label: str = "",
    without: str = "",
) -> Run:
    """Replay the nightly run over stored data, and score it. Publishes nothing.

    Args:
        name: The pipeline.
        start: The first session to forecast from, as YYYY-MM-DD.
        end: The last. Empty is the data's last.
        fit_once: Fit just before the start, and never again.
        ablate: Also measure what the clusters and the text add.
        overrides: Settings for this run, each as section.key=value: train.steps=500, or tickers=AAPL,MSFT.
        output: A .parquet, .csv or .xlsx file for the forecasts.
        all_models: Write the members' and baselines' rows too.
        home: The folder that holds the pipelines.
        config_file: A TOML file of settings for this run, under `overrides`.
        label: A name for the trial, by which to compare it. A labelled trial is never pruned.
        without: Ablate these feature groups, plug-ins or members instead, as a,b.
    """
    from flows.engine.on_prefect.flow import running_on_prefect

    with running_on_prefect(name, home, config_file, overrides, label, start=start) as run:
        run_backtest(run, start, end, fit_once, ablate, output, all_models, without)
    return run


def __getattr__(name: str) -> Any:
    """`backtest`, the Prefect flow, is made when it is asked for: a call from Python needs no Prefect."""
    if name != "backtest":
        raise AttributeError(name)
    from flows.engine.on_prefect.flow import as_flow

    return as_flow(_backtest, name)
