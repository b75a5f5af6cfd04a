"""What the terminal shows while a run works, and when it ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress

from flows.scorecard import ablation_table, forecast_table, metrics_table, verdict_panel
from flows.terminal import grouped_table, plain, print_notes
from storage.schemas.forecasts import ENSEMBLE
from tasks.progress import Advance, watched_by

if TYPE_CHECKING:
    from flows.run import Run

FORECASTS_SHOWN = 8


@contextmanager
def progress_bars(console: Console) -> Iterator[None]:
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def watch(label: str, total: int, stack: ExitStack) -> Advance:
            bar = bars.add_task(label.replace("[", r"\["), total=total or None)
            stack.callback(bars.remove_task, bar)
            return lambda steps: bars.advance(bar, steps)

        with watched_by(watch):
            yield


def print_summary(run: "Run", console: Console) -> None:
    results = run.results
    if run.config.description:
        console.print(plain(run.config.description, "bold magenta"))
    console.print(plain(_stages(run), "dim"), "", sep="\n")
    if "metrics" in results:
        console.print(metrics_table(results["metrics"].read()), "")
    elif "forecasts" in results:
        names = dict(results["members"].read(["ticker", "name"]).to_numpy())
        rows = results["forecasts"].read(filters=[("model", "==", ENSEMBLE)])
        console.print(forecast_table(rows, names, FORECASTS_SHOWN), "")
    if "ablation" in results:
        console.print(ablation_table(results["ablation"].read()), "")
    if "skipped" in results and results["skipped"].rows:
        skipped = results["skipped"].read()
        reasons = skipped.assign(reason=skipped["reason"].str.split(";").str[0])
        console.print(grouped_table(f"No forecast on {run.as_of:%Y-%m-%d}", reasons, ["reason"]), "")
    if len(quality := run.quality()):
        console.print(grouped_table("Repaired or left out", quality, ["kind", "action"]), "")
    if "verdict" in results:
        console.print(verdict_panel(results["verdict"].arrow()))
    print_notes(run.notes(), console)
    if run.stopped:
        console.print(plain(run.stopped))
    elif run.is_trial:
        console.print("This was a trial: nothing is published.")
    for label, path in run.files.items():
        console.print(plain(f"{label}: {path}"), soft_wrap=True)


def _stages(run: "Run") -> str:
    is_cached: dict[str, bool] = {}
    for step in run.runner.steps:
        is_cached[step.stage] = step.is_cached and is_cached.get(step.stage, True)
    lists = {"Ran": [name for name in is_cached if not is_cached[name]], "Cached": [*filter(is_cached.get, is_cached)]}
    return " ".join(f"{label}: {', '.join(names)}." for label, names in lists.items() if names)
