"""What every command's output is made of."""

import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tasks.wording import tally

if TYPE_CHECKING:
    import pandas as pd

TICKERS_NAMED = 4
# Control and formatting characters, and line breaks: they could move the cursor or reorder what is shown.
UNPRINTABLE = {"Cc", "Cf", "Zl", "Zp"}


def plain(value: object, style: str = "") -> Text:
    """Text from outside, shown as it is: never as markup, and never as a command to the terminal."""
    return Text("".join(" " if unicodedata.category(char) in UNPRINTABLE else char for char in str(value)), style)


def new_table(title: str, labels: Iterable[str], figures: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, min_width=len(title))
    table.title, table.title_justify, table.title_style, table.caption_justify = title, "left", "bold", "left"
    for header in labels:
        table.add_column(header, overflow="fold")
    for header in figures:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def print_notes(notes: "pd.DataFrame", console: Console) -> None:
    for message in notes.loc[~notes["is_warning"], "message"]:
        console.print(plain(message), soft_wrap=True)
    for message in notes.loc[notes["is_warning"], "message"]:
        console.print(plain(f"Warning: {message}", "bold yellow"), soft_wrap=True)


def grouped_table(title: str, rows: "pd.DataFrame", keys: list[str]) -> Table:
    table = new_table(title, map(str.capitalize, keys), ["Count"])
    table.add_column("Tickers")
    for *labels, count, tickers in tally(rows, keys, TICKERS_NAMED):
        table.add_row(*map(plain, labels), f"{count:,}", plain(tickers))
    return table
