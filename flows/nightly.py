"""The nightly flow: from prices and news to published forecasts."""

from pathlib import Path
from typing import Any

import pandas as pd

from flows.engine.results import Fit, Forecasts, Inputs, Period
from flows.engine.run import Run
from flows.steps import deliver, evidence, fit, load, own
from storage.export import check_export_path
from tasks.history.cutoff import period_start
from tasks.progress import Advance


def run_night(run: Run, as_of: str = "", output: str = "", all_models: bool = False) -> None:
    asked = load.parse_day(as_of, "as_of")
    if output:
        check_export_path(Path(output))
    sessions = load.calendar(run)
    through = load.session_to_fetch(run, sessions, asked)
    prices = load.prices(run, sessions, through)
    news = load.news(run, sessions, prices, is_fetching=True)
    if not (run.runner.until or all(done.is_cached for done in run.runner.completed)):
        fit.import_torch_early(run.config)  # new prices need new forecasts
    inputs = load.panel(run, sessions, prices, news)
    day = run.results.as_of = load.session_to_forecast(run, inputs, asked, through)
    inputs = own.own_features(run, inputs, day)

    period = Period(period_start(day, run.config.refit), day, day)
    [forecasts] = forecast_periods(run, inputs, fit.cutoff_of_fit(run, inputs, period), [period])

    deliver.hand_over(run, [forecasts], output, all_models)
    folder = deliver.publish(run, forecasts, day)
    outcomes = evidence.account(run, inputs, day)
    evidence.evaluate(run, inputs, forecasts, outcomes, day)
    deliver.report(run, inputs, forecasts, day, folder)


def forecast_periods(
    run: Run, inputs: Inputs, cutoff: pd.Timestamp, periods: list[Period], advance: Advance | None = None
) -> list[Forecasts]:
    """Fits on the data up to `cutoff`, and forecasts each period that starts from that fit. A night has one."""
    text = fit.embed(run, inputs, cutoff, periods[-1].last)
    history = fit.history(run, inputs, text, cutoff)
    outliers = fit.outliers(run, history)
    clusters = fit.cluster(run, history, outliers)
    features = fit.features(run, inputs, history, outliers, clusters)
    fitted = Fit(cutoff, outliers, clusters, features, fit.train(run, features))
    recent = fit.recent_features(run, inputs, text, fitted, periods)

    def forecast(period: Period) -> Forecasts:
        named = run.labelled(f"for {period.first:%Y-%m-%d}") if period != periods[0] else run
        made = fit.forecast(named, inputs, text, fitted, recent, period)
        if advance:
            advance(1)
        return made

    return run.runner.side_by_side(forecast, periods)


def _nightly(
    name: str,
    as_of: str = "",
    overrides: tuple[str, ...] | str = (),
    until: str = "",
    output: str = "",
    all_models: bool = False,
    home: str = "",
    config_file: str = "",
    label: str = "",
) -> Run:
    """Forecast from the latest close. A run that sets a date or any setting is a trial, and publishes nothing.

    Args:
        name: The pipeline.
        as_of: The session to forecast from, as YYYY-MM-DD. Empty is the latest.
        overrides: Settings for this run, each as section.key=value: train.steps=500, or tickers=AAPL,MSFT.
        until: The stage to stop after.
        output: A .parquet, .csv or .xlsx file for the forecasts.
        all_models: Write the members' and baselines' rows there too.
        home: The folder that holds the pipelines.
        config_file: A TOML file of settings for this run, under `overrides`.
        label: A name for the trial, by which to compare it. A labelled trial is never pruned.
    """
    from flows.engine.on_prefect.flow import running_on_prefect

    with running_on_prefect(name, home, config_file, overrides, label, until, as_of=as_of) as run:
        run_night(run, as_of, output, all_models)
    return run


def __getattr__(name: str) -> Any:
    """`nightly`, the Prefect flow, is made when it is asked for: a call from Python needs no Prefect."""
    if name != "nightly":
        raise AttributeError(name)
    from flows.engine.on_prefect.flow import as_flow

    return as_flow(_nightly, name)
