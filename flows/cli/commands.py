"""The command line. Each command imports what it needs, so that `--help` is quick."""

import gc
import os
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from flows.engine.stages import STAGES, check_stage_name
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
Tickers = Annotated[str | None, typer.Option(help="Fit on and forecast only these tickers, as A,B.")]
Watchlist = Annotated[str | None, typer.Option(help="Show these tickers first, as A,B. It changes no forecast.")]
Label = Annotated[str, typer.Option(help="A name for this trial, by which to compare it. It is then never pruned.")]
Prices = Annotated[Path | None, typer.Option(help="A file or folder of your own prices.")]
News = Annotated[Path | None, typer.Option(help="A file or folder of your own headlines.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings, over the pipeline's own.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override any setting.")]
Output = Annotated[Path | None, typer.Option(help="Also write the forecasts to this .parquet, .csv or .xlsx file.")]
AllModels = Annotated[bool, typer.Option("--all-models", help="Write members and baselines beside the ensemble.")]


@app.command()
def demo(home: Home = None) -> None:
    """Run the whole graph on a simulated market."""
    from flows.cli.demo import set_up_demo
    from flows.config.layers import DEMO, find_home

    start = set_up_demo(find_home(home), datetime.now(UTC))
    _run_flows(DEMO, home, None, [], backtest={"start": start, "fit_once": True}, nightly={})


@app.command()
def init(
    name: Name,
    market: Annotated[str | None, typer.Option(help="The preset to start from: us, kr or jp.")] = None,
    home: Home = None,
) -> None:
    """Write a commented afterbell.toml for a pipeline."""
    from flows.config.layers import find_home
    from flows.config.template import init_pipeline

    typer.echo(f"Wrote {init_pipeline(name, find_home(home), market)}\nEdit it, then run: afterbell run {name}")


@app.command()
def run(
    name: Name,
    tickers: Tickers = None,
    watchlist: Watchlist = None,
    prices: Prices = None,
    news: News = None,
    as_of: Annotated[str, typer.Option(metavar="DATE", help="Forecast from this session's close.")] = "",
    until: Annotated[str, typer.Option(metavar="STAGE", help=f"Stop after one of: {', '.join(STAGES)}.")] = "",
    config: ConfigFile = None,
    sets: Sets = None,
    output: Output = None,
    all_models: AllModels = False,
    label: Label = "",
    home: Home = None,
) -> None:
    """Run the nightly flow now. With a date, inputs or settings of its own, it is a trial and publishes nothing."""
    check_stage_name(until)
    overrides = _overrides(sets, tickers=tickers, watchlist=watchlist, prices=prices, news=news)
    parameters = {"as_of": as_of, "until": until, "output": str(output or ""), "all_models": all_models, "label": label}
    _run_flows(name, home, config, overrides, nightly=parameters)


@app.command()
def backtest(
    name: Name,
    start: Annotated[str, typer.Option(metavar="DATE", help="The first session to forecast from.")],
    parts: Annotated[
        list[str] | None, typer.Argument(help="After --ablate: the feature groups, plug-ins or members to measure.")
    ] = None,
    end: Annotated[str, typer.Option(metavar="DATE", help="The last. The default is the data's last.")] = "",
    refit: Annotated[str | None, typer.Option(help="daily, weekly, monthly, quarterly, yearly or never.")] = None,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Measure what the parts named add, or else the clusters and the text.")
    ] = False,
    tickers: Tickers = None,
    prices: Prices = None,
    news: News = None,
    config: ConfigFile = None,
    sets: Sets = None,
    output: Output = None,
    all_models: AllModels = False,
    label: Label = "",
    home: Home = None,
) -> None:
    """Replay the nightly run over past sessions, and score it."""
    if parts and not ablate:
        raise SettingsError(f"backtest takes one pipeline. To measure what {parts[0]} adds, write --ablate {parts[0]}.")
    fit_once = refit == "never"
    overrides = _overrides(sets, tickers=tickers, prices=prices, news=news, refit=None if fit_once else refit)
    replay = {"start": start, "end": end, "fit_once": fit_once, "ablate": ablate, "without": ",".join(parts or [])}
    files = {"output": str(output or ""), "all_models": all_models, "label": label}
    _run_flows(name, home, config, overrides, backtest=replay | files)


@app.command()
def compare(
    name: Name,
    labels: Annotated[list[str] | None, typer.Argument(help="Trials to compare with the last one named.")] = None,
    home: Home = None,
) -> None:
    """List the trials, or compare some: the settings that differ, and the differences in their scores."""
    from flows.cli.compare import print_comparison
    from flows.config.layers import find_home, pipeline_folder
    from flows.steps.trials import compare_trials

    print_comparison(compare_trials(pipeline_folder(name, find_home(home)), labels or []), console)


@app.command()
def show(
    name: Name,
    tickers: Annotated[list[str] | None, typer.Argument(help="Only these tickers, each with its rank and why.")] = None,
    home: Home = None,
) -> None:
    """Show the latest published forecasts and the track record."""
    from flows.cli.show import show as show_record
    from flows.cli.tables import plain
    from flows.config.layers import find_home, load_pipeline

    pipeline = load_pipeline(name, find_home(home))
    if pipeline.config.description:
        console.print(plain(pipeline.config.description, "bold magenta"))
    show_record(pipeline.folder, tickers or [], console, watchlist=pipeline.config.watchlist)


@app.command()
def orders(
    name: Name,
    holdings: Annotated[Path | None, typer.Option(help="A table of what you hold: ticker, shares.")] = None,
    cash: Annotated[
        str | None, typer.Option(metavar="N", help="Your cash. The default is 0 with holdings, else account.capital.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Also write them to this .parquet, .csv or .xlsx file.")] = None,
    home: Home = None,
) -> None:
    """Say what to trade at the next open, from the latest published forecasts. No broker is contacted."""
    from flows.cli.orders import give_orders
    from flows.config.layers import find_home, load_pipeline

    give_orders(load_pipeline(name, find_home(home)), holdings, cash, output, console)


@app.command()
def report(name: Name, home: Home = None) -> None:
    """Open the newest HTML report."""
    import webbrowser

    from flows.config.layers import find_home, pipeline_folder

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
    output: Annotated[Path | None, typer.Option(help="Write the bars as read to this file.")] = None,
    quality: Annotated[Path | None, typer.Option(help="Write every repair and exclusion to this file.")] = None,
) -> None:
    """Show how price files are read, and what is wrong in them."""
    from flows.cli.check import check_files
    from flows.config.layers import compose, read_run_file, run_layer

    check_files(path, compose(market, {}, run_layer(read_run_file(config), sets or [])), output, quality, console)


@app.command()
def up(
    names: Annotated[
        list[str] | None, typer.Argument(help="The pipelines to schedule. The default is all set up.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The server's port on 127.0.0.1.")] = 4200,
    home: Home = None,
) -> None:
    """Start a Prefect server, the schedules and a worker, until Ctrl-C."""
    from flows.config.layers import find_home
    from flows.service.up import up as keep_up

    with suppress(KeyboardInterrupt):
        keep_up(find_home(home), names or [], port, typer.echo)


@app.command()
def env(home: Home = None) -> None:
    """Print the shell exports that point the prefect command at `afterbell up`."""
    from flows.config.layers import find_home
    from flows.service.up import shell_exports

    typer.echo(shell_exports(find_home(home)))


def _overrides(sets: list[str] | None, **flags: object) -> list[str]:
    """The flags as lines of settings, which --set overrules."""
    return [*(f"{key}={value}" for key, value in flags.items() if value is not None), *(sets or [])]


def _run_flows(name: str, home: Path | None, config: Path | None, sets: list[str], **flows: dict[str, Any]) -> None:
    """Runs each flow that is named, with its parameters, and prints the last one's summary."""
    from flows.config.layers import find_home, load_pipeline, read_run_file
    from flows.service.connection import connected

    if any(line.strip().startswith("notify.") for line in sets):
        raise SettingsError("notify can't be set for one run: set it in the pipeline's afterbell.toml.")
    # A mistake in the settings shouldn't wait for Prefect to start.
    pipeline = load_pipeline(name, find_home(home), read_run_file(config), sets)
    folder = pipeline.folder
    shared = {"name": name, "home": str(folder.parent), "config_file": str(config or ""), "overrides": sets}
    with connected(folder) as connection:
        from flows.cli.summary import print_summary, progress_bars
        from flows.steps.fit import import_torch_early
        from flows.steps.load import has_new_files
        from tasks.progress import progress

        made = {flow: resolve_name(f"flows.{flow}:{flow}") for flow in flows}
        # What is imported is never garbage, and Python would walk all of it again as it exits.
        gc.freeze()
        stops_early = any(parameters.get("until") for parameters in flows.values())
        if connection.temporary and not stops_early and has_new_files(pipeline):
            import_torch_early(pipeline.config, then=gc.freeze)  # while the server starts
        for flow, parameters in flows.items():
            with progress_bars(console), progress(f"{flow} {name}", 0):
                done = connection.call(made[flow], **shared, **parameters)
        print_summary(done, console)


def _interrupt(number: int, frame: object) -> None:
    """A service manager's stop unwinds a command as Ctrl-C does."""
    raise KeyboardInterrupt(number)


def main() -> None:
    # Arrow's own allocator keeps a gigabyte that finished stages have freed. Its first use reads this.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The imports make millions of objects, and by default Python would spend seconds looking for garbage among them.
    gc.set_threshold(100_000)
    # A shell starts its background jobs deaf to SIGINT.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # A Korean name must not crash a run whose output goes to a log in a Western encoding.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (AfterbellError, OSError) as error:
        from flows.cli.tables import plain
        from flows.service.server import ServerError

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
    from flows.service.processes import descendants, kill_all

    kill_all(descendants())
    sys.stdout.flush()
    os._exit(status)
