"""The command line. Each command imports what it needs, so that `--help` is quick."""

import os
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from flows.home import DEMO, find_home, pipeline_folder
from flows.stages import STAGES, check_stage_name
from flows.terminal import plain
from storage.errors import AfterbellError, DataError, SettingsError

app = typer.Typer(
    help="Nightly stock forecasts with honest intervals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
console = Console(highlight=False)
INTERRUPTED = 128 + signal.SIGINT

Name = Annotated[str, typer.Argument(help="The pipeline: us, kr, jp, or one made by init.")]
Home = Annotated[Path | None, typer.Option(help="The folder that holds the pipelines. Also AFTERBELL_HOME.")]
Tickers = Annotated[str | None, typer.Option(help="Only these tickers, as A,B.")]
Prices = Annotated[Path | None, typer.Option(help="A file or folder of your own prices.")]
News = Annotated[Path | None, typer.Option(help="A file or folder of your own headlines.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings, over the pipeline's own.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override any setting.")]
Output = Annotated[Path | None, typer.Option(help="Also write the forecasts to this .parquet or .csv file.")]
AllModels = Annotated[bool, typer.Option("--all-models", help="Write members and baselines beside the ensemble.")]


@app.command()
def demo(home: Home = None) -> None:
    """Run the whole graph on a simulated market."""
    from flows.demo import set_up_demo

    start = set_up_demo(find_home(home), datetime.now(UTC))
    _run_flow("nightly", DEMO, home, [], first={"start": start, "fit_once": True})


@app.command()
def init(
    name: Name,
    market: Annotated[str | None, typer.Option(help="The preset to start from: us, kr or jp.")] = None,
    home: Home = None,
) -> None:
    """Write a commented afterbell.toml for a pipeline."""
    from flows.settings_file import init_pipeline

    typer.echo(f"Wrote {init_pipeline(name, find_home(home), market)}\nEdit it, then run: afterbell run {name}")


@app.command()
def run(
    name: Name,
    tickers: Tickers = None,
    prices: Prices = None,
    news: News = None,
    as_of: Annotated[str, typer.Option(metavar="DATE", help="Forecast from this session's close.")] = "",
    until: Annotated[str, typer.Option(metavar="STAGE", help=f"Stop after one of: {', '.join(STAGES)}.")] = "",
    config: ConfigFile = None,
    sets: Sets = None,
    output: Output = None,
    all_models: AllModels = False,
    home: Home = None,
) -> None:
    """Run the nightly flow now. With a date, inputs or settings of its own, it is a trial and publishes nothing."""
    check_stage_name(until)
    overrides = _overrides(config, sets, tickers=tickers, prices=prices, news=news)
    _run_flow(
        "nightly", name, home, overrides, as_of=as_of, until=until, output=str(output or ""), all_models=all_models
    )


@app.command()
def backtest(
    name: Name,
    start: Annotated[str, typer.Option(metavar="DATE", help="The first session to forecast from.")],
    end: Annotated[str, typer.Option(metavar="DATE", help="The last. The default is the data's last.")] = "",
    refit: Annotated[str | None, typer.Option(help="daily, weekly, monthly, quarterly, yearly or never.")] = None,
    ablate: Annotated[bool, typer.Option("--ablate", help="Measure what the clusters and the text add.")] = False,
    tickers: Tickers = None,
    prices: Prices = None,
    news: News = None,
    config: ConfigFile = None,
    sets: Sets = None,
    output: Output = None,
    all_models: AllModels = False,
    home: Home = None,
) -> None:
    """Replay the nightly run over past sessions, and score it."""
    fit_once = refit == "never"
    overrides = _overrides(config, sets, tickers=tickers, prices=prices, news=news, refit=None if fit_once else refit)
    options: dict[str, Any] = {
        "fit_once": fit_once,
        "ablate": ablate,
        "output": str(output or ""),
        "all_models": all_models,
    }
    _run_flow("backtest", name, home, overrides, start=start, end=end, **options)


@app.command()
def show(
    name: Name,
    tickers: Annotated[list[str] | None, typer.Argument(help="Only these tickers.")] = None,
    home: Home = None,
) -> None:
    """Show the latest published forecasts and the track record."""
    from flows.pipeline import load_pipeline
    from flows.show import show as show_record

    pipeline = load_pipeline(name, find_home(home))
    if pipeline.config.description:
        console.print(plain(pipeline.config.description, "bold magenta"))
    show_record(pipeline.folder, tickers or [], console)


@app.command()
def report(name: Name, home: Home = None) -> None:
    """Open the newest HTML report."""
    import webbrowser

    folder = pipeline_folder(name, find_home(home))
    reports = [*folder.glob("report.html"), *folder.glob("trials/*/report.html")]
    if not reports:
        raise DataError(f"{name} has no report yet. Run: afterbell run {name}")
    newest = max(reports, key=lambda path: path.stat().st_mtime)
    typer.echo(newest)
    webbrowser.open(newest.as_uri())


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="A price file, or a folder of them.")],
    market: Annotated[str, typer.Option(help="Whose calendar to check against: us, kr or jp.")] = "us",
    config: ConfigFile = None,
    sets: Sets = None,
    output: Annotated[Path | None, typer.Option(help="Write the bars as read to this .parquet or .csv file.")] = None,
    quality: Annotated[Path | None, typer.Option(help="Write every repair and exclusion to this file.")] = None,
) -> None:
    """Show how price files are read, and what is wrong in them."""
    from flows.check import check_files
    from flows.pipeline import compose

    check_files(path, compose(market, {}, _overrides(config, sets)), output, quality, console)


@app.command()
def up(
    names: Annotated[
        list[str] | None, typer.Argument(help="The pipelines to schedule. The default is all set up.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The server's port on 127.0.0.1.")] = 4200,
    home: Home = None,
) -> None:
    """Start a Prefect server, the schedules and a worker, until Ctrl-C."""
    from flows.up import up as keep_up

    with suppress(KeyboardInterrupt):
        keep_up(find_home(home), names or [], port, typer.echo)


@app.command()
def env(home: Home = None) -> None:
    """Print the shell exports that point the prefect command at `afterbell up`."""
    from flows.up import shell_exports

    typer.echo(shell_exports(find_home(home)))


def _overrides(config: Path | None, sets: list[str] | None, **flags: object) -> list[str]:
    from flows.pipeline import as_overrides, read_settings_file

    # Overrides are recorded with the run, and a webhook's URL is a secret.
    if any(line.strip().startswith("notify.") for line in sets or []):
        raise SettingsError("notify can't be set for one run: set it in the pipeline's afterbell.toml.")
    saved = {key: value for key, value in (read_settings_file(config) if config else {}).items() if key != "notify"}
    given = {key: value for key, value in flags.items() if value is not None}
    return [*as_overrides(saved), *as_overrides(given), *(sets or [])]


def _run_flow(
    flow: str,
    name: str,
    home: Path | None,
    overrides: list[str],
    first: dict[str, Any] | None = None,
    **parameters: Any,
) -> None:
    """`first` holds the parameters of a backtest to run beforehand, quietly."""
    from flows.pipeline import load_pipeline
    from flows.runtime import connected

    # A mistake in the settings shouldn't wait for Prefect to start.
    pipeline = load_pipeline(name, find_home(home), overrides=overrides)
    shared = {"name": name, "home": str(find_home(home)), "overrides": overrides}
    with connected(pipeline.folder) as connection:
        from flows.summary import print_summary, progress_bars
        from tasks.progress import progress

        with progress_bars(console), progress(f"{flow} {name}", 0):
            if first:
                connection.call("backtest", **shared, **first)
            done = connection.call(flow, **shared, **parameters)
        print_summary(done, console)


def _interrupt(number: int, frame: object) -> None:
    """A service manager's stop unwinds a command as Ctrl-C does."""
    raise KeyboardInterrupt(number)


def main() -> None:
    # A shell starts its background jobs deaf to SIGINT.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # A Korean name must not crash a run whose output goes to a log in a Western encoding.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (AfterbellError, OSError) as error:
        from flows.server import ServerError

        Console(stderr=True).print(Text.assemble(("Error: ", "bold red"), plain(error)), soft_wrap=True)
        if isinstance(error, ServerError):
            _leave_at_once(1)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            _leave_at_once(INTERRUPTED)
        raise


def _leave_at_once(status: int) -> None:
    """An ordinary exit would wait for the running tasks, and for a server that is gone."""
    from flows.processes import descendants, kill_all

    kill_all(descendants())
    sys.stdout.flush()
    os._exit(status)
