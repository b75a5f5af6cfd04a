"""`afterbell compare`: trials side by side."""

import pandas as pd
from rich.console import Console

from flows.cli.tables import new_table, number, plain
from flows.steps.trials import Comparison

HEADLINE = {
    "Rank IC": ("rank_ic", ".3f"),
    "Pinball\n÷ EWMA": ("pinball_vs_ewma", ".3f"),
    "Excess\na year": ("excess_return", "+.1%"),
}
METRICS = {
    "rank_ic": ("Rank IC", ".4f"),
    "pinball": ("Pinball loss", ".6f"),
    "account_return": ("Account, a day", ".3%"),
}


def print_comparison(comparison: Comparison, console: Console) -> None:
    if comparison.trials.empty:
        console.print("No trials yet. Run a backtest with --label NAME.")
        return
    table = new_table("Trials", ["Trial"], ["From", "To", *HEADLINE])
    for name, row in comparison.trials.iterrows():
        table.add_row(
            plain(name), row["start"], row["end"], *(number(row.get(key), spec) for key, spec in HEADLINE.values())
        )
    console.print(table)
    if len(comparison.settings.columns):
        _print_settings(comparison.settings_in_brief(), console)
        _print_differences(comparison.differences, console)


def _print_settings(settings: pd.DataFrame, console: Console) -> None:
    if settings.empty:
        console.print("\nNo setting differs.")
        return
    table = new_table("Settings that differ", ["Setting", *settings.columns], [])
    for key, values in settings.iterrows():
        table.add_row(plain(key), *map(plain, values))
    console.print("", table)


def _print_differences(differences: pd.DataFrame, console: Console) -> None:
    if differences.empty:
        console.print("\nThey have no scored session in common.")
    for (trial, against), rows in differences.groupby(["trial", "against"], sort=False):
        figures = ["Days", "Sessions", "This", "Other", "Difference", "t"]
        table = new_table(f"{trial} against {against}", ["Measure"], figures)
        table.caption = "Paired by session. Less is better for pinball loss alone. Luck often gives a t of up to 2."
        for row in rows.to_dict("records"):
            name, spec = METRICS[row["metric"]]
            means = number(row["value"], spec), number(row["other"], spec), number(row["difference"], f"+{spec}")
            table.add_row(name, number(row["horizon"], ".0f"), f"{row['sessions']:,}", *means, number(row["t"], "+.1f"))
        console.print("", table)
