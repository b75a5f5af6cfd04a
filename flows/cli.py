"""The command line. Each command imports what it needs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from flows.home import find_home, pipeline_folder
from flows.stages import STAGES, check_stage_name
from storage.errors import AfterbellError, DataError

app = typer.Typer(
    help="Nightly stock forecasts with honest intervals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
console = Console(highlight=False)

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
    from flows.demo import BACKTEST_START, NAME, set_up_demo

    set_up_demo(find_home(home))
    _run_flow("backtest", NAME, home, [], is_quiet=True, start=BACKTEST_START, fit_once=True)
    _run_flow("nightly", NAME, home, [])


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
    options = {"fit_once": fit_once, "ablate": ablate, "output": str(output or ""), "all_models": all_models}
    _run_flow("backtest", name, home, overrides, start=start, end=end, **options)


@app.command()
def show(
    name: Name,
    tickers: Annotated[list[str] | None, typer.Argument(help="Only these tickers.")] = None,
    home: Home = None,
) -> None:
    """Show the latest published forecasts and the track record."""
    from flows.pipeline import load_pipeline
    from flows.scorecard import plain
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


def _overrides(config: Path | None, sets: list[str] | None, **flags: object) -> list[str]:
    from flows.pipeline import as_overrides, read_settings_file

    given = {key: value for key, value in flags.items() if value is not None}
    return [*as_overrides(read_settings_file(config) if config else {}), *as_overrides(given), *(sets or [])]


def _run_flow(
    flow: str, name: str, home: Path | None, overrides: list[str], is_quiet: bool = False, **parameters: Any
) -> None:
    from importlib import import_module

    from flows.pipeline import load_pipeline
    from flows.runtime import call_flow, prepare_prefect
    from flows.summary import print_summary, progress_bars
    from tasks.progress import progress

    # A mistake in the settings shouldn't wait for Prefect to start.
    load_pipeline(name, find_home(home), overrides=overrides)
    prepare_prefect(find_home(home))
    with progress_bars(console), progress(f"{flow} {name}", 0):
        entry = getattr(import_module(f"flows.{flow}"), flow)
        done = call_flow(entry, name=name, home=str(find_home(home)), overrides=overrides, **parameters)
    if not is_quiet:
        print_summary(done, console)


def main() -> None:
    try:
        app()
    except (AfterbellError, OSError) as error:
        from flows.scorecard import plain

        Console(stderr=True).print(Text.assemble(("Error: ", "bold red"), plain(error)), soft_wrap=True)
        sys.exit(1)
