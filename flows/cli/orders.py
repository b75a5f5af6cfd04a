"""`afterbell orders`: the verdict after costs, and then what to trade at the next open."""

from datetime import datetime
from pathlib import Path

from rich.console import Console

from flows.cli.tables import orders_table, plain, print_notes, verdict_panel
from flows.config.layers import Pipeline
from flows.steps.orders import next_orders
from storage.errors import DataError, SettingsError
from storage.export import check_export_path, export_table
from tasks.messages import in_words
from tasks.sources.files.numbers import read_number


def give_orders(
    pipeline: Pipeline,
    holdings: Path | None,
    cash: str | None,
    output: Path | None,
    console: Console,
    now: datetime | None = None,
) -> None:
    if output:
        check_export_path(output)
        if holdings and output.resolve() == holdings.resolve():
            raise SettingsError(f"--output would replace your holdings, {holdings}: choose another file.")
    orders = next_orders(pipeline, holdings, None if cash is None else _read_cash(cash), now)
    # Even with no orders, so that an earlier day's are not left there to be placed again.
    if output:
        export_table(iter([orders.table]), output)
    if orders.is_stale:
        raise DataError(in_words(orders.notes[0]))

    if pipeline.config.description:
        console.print(plain(pipeline.config.description, "bold magenta"))
    console.print(verdict_panel(orders.verdict, topics=["after costs"]))
    if orders.table.num_rows:
        title = f"Orders for the open after {orders.as_of:%Y-%m-%d}, sized at that close"
        console.print("", orders_table(orders.table.to_pandas(), title), "")
    print_notes(orders.notes, console)
    if output:
        console.print(plain(f"Output: {output.absolute()}"), soft_wrap=True)


def _read_cash(text: str) -> float:
    if (cash := read_number(text.replace("_", ""))) is None:
        raise SettingsError(f"--cash can't be {text!r}: write an amount, such as 20000000 or 20,000,000.")
    return cash
