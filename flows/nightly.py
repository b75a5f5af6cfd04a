"""The nightly flow: from prices and news to published forecasts."""

from pathlib import Path

from prefect import flow

from flows.config import Config
from flows.dates import parse_day, session_to_fetch, session_to_forecast
from flows.fitting import fit_models, make_forecasts
from flows.frame import FLOW_OPTIONS, NO_SETTINGS, failing_plainly, open_pipeline, running
from flows.inputs import embed_text, load_calendar, load_inputs
from flows.reporting import write_report
from flows.results import deliver, keep_score, require_forecasts, write_output
from flows.run import Run
from storage.export import check_export_path
from tasks.history.cutoff import last_session_before, period_start


@flow(name="nightly", **FLOW_OPTIONS)
@failing_plainly
def nightly(
    name: str,
    as_of: str = "",
    overrides: tuple[str, ...] | str = (),
    until: str = "",
    output: str = "",
    all_models: bool = False,
    home: str = "",
    config: Config = NO_SETTINGS,
) -> Run:
    """Forecast from the latest close. A run that sets a date or any setting is a trial, and publishes nothing.

    Args:
        name: The pipeline.
        as_of: The session to forecast from, as YYYY-MM-DD. Empty is the latest.
        overrides: Settings for this run, each as section.key=value.
        until: The stage to stop after.
        output: A .parquet or .csv file for the forecasts.
        all_models: Write the members' and baselines' rows there too.
        home: The folder that holds the pipelines.
        config: Settings for this run. A field that is left empty keeps the pipeline's own value.
    """
    pipeline = open_pipeline(name, home, config, overrides)
    with running(pipeline, is_trial=bool(pipeline.overrides or as_of), until=until) as run:
        run_night(run, as_of, output, all_models)
    return run


def run_night(run: Run, as_of: str = "", output: str = "", all_models: bool = False) -> None:
    asked = parse_day(as_of, "--as-of")
    if output:
        check_export_path(Path(output))
    sessions = load_calendar(run)
    through = session_to_fetch(run, sessions, asked)
    inputs = load_inputs(run, sessions, through)
    day = run.as_of = session_to_forecast(run, inputs, asked, through)

    cutoff = last_session_before(inputs.days, period_start(day, run.config.refit))
    text = embed_text(run, inputs, cutoff)
    fit = run.fit = fit_models(run, inputs, text, cutoff)
    made = make_forecasts(run, inputs, text, fit, day, day)
    require_forecasts([made["forecasts"]], made["skipped"], day)
    run.results |= made | {"members": inputs.members}
    write_output(run, [made["forecasts"]], output, all_models)
    run.passed("forecast")

    folder = deliver(run, made["forecasts"], day)
    run.passed("publish")
    live, backtests = keep_score(run, inputs, made["skipped"], day)
    run.passed("evaluate")
    write_report(run, inputs, text, fit, live, backtests, folder)
