"""What the terminal shows while a run works, and when it ends."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import Progress

from flows.backtest import BACKTEST_PROGRESS
from flows.cli.tables import (
    ablation_table,
    grouped_table,
    plain,
    print_forecasts,
    print_notes,
    print_scores,
    verdict_panel,
)
from flows.engine.run import Run
from storage.schemas.forecasts import ENSEMBLE
from tasks.messages import text_coverage
from tasks.progress import Advance, watched_by

FORECASTS_SHOWN = 8


@contextmanager
def progress_bars(console: Console) -> Iterator[None]:
    with Progress(
        console=console, transient=True, speed_estimate_period=math.inf, disable=not console.is_terminal
    ) as bars:

        def watch(label: str, total: int, stack: ExitStack) -> Advance:
            bar = bars.add_task(label.replace("[", r"\["), total=total or None, visible=not _has_overall(bars))
            stack.callback(bars.remove_task, bar)
            return lambda steps: bars.advance(bar, steps)

        with watched_by(watch):
            yield


def _has_overall(bars: Progress) -> bool:
    """A backtest of several periods shows one bar, and not each model's within it."""
    return any(task.description == BACKTEST_PROGRESS and (task.total or 0) > 1 for task in bars.tasks)


def print_summary(run: Run, console: Console) -> None:
    results, made = run.results, run.results.forecasts
    if run.config.description:
        console.print(plain(run.config.description, "bold magenta"))
    console.print(plain(_stages(run), "dim"), "", sep="\n")
    if run.kind == "backtest" and results.backtest and results.backtest_account:
        print_scores("The account", results.backtest_account.metrics.read(), results.backtest.metrics.read(), console)
    elif made and results.inputs:
        names = dict(results.inputs.members.read(["ticker", "name"]).to_numpy())
        rows = made.rows.read(filters=[("model", "==", ENSEMBLE)])
        print_forecasts(rows, names, run.config.watchlist, FORECASTS_SHOWN, console)
        console.print()
    if results.ablation:
        console.print(ablation_table(results.ablation.read(), text_coverage(run.notes())), "")
    if made and made.skipped.rows:
        console.print(grouped_table(f"No forecast on {results.as_of:%Y-%m-%d}", made.skipped.read(), ["reason"]), "")
    if len(quality := run.quality()):
        console.print(grouped_table("Repaired or left out", quality, ["kind", "action"]), "")
    if results.verdict:
        console.print(verdict_panel(results.verdict.arrow()))
    print_notes(run.notes(), console)
    if results.stopped or run.is_trial:
        console.print(plain(results.stopped or "This was a trial: nothing is published."))
    for line in results.files.listed():
        console.print(plain(line), soft_wrap=True)


def _stages(run: Run) -> str:
    is_cached: dict[str, bool] = {}
    for done in run.runner.completed:
        is_cached[done.stage] = done.is_cached and is_cached.get(done.stage, True)
    lists = {"Ran": [name for name in is_cached if not is_cached[name]], "Cached": [*filter(is_cached.get, is_cached)]}
    return " ".join(f"{label}: {', '.join(names)}." for label, names in lists.items() if names)
