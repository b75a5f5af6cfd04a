"""Phrases that several stages' messages share."""

import unicodedata
from datetime import date
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Control and formatting characters, and line breaks: they could move the cursor or reorder what is shown.
UNPRINTABLE = {"Cc", "Cf", "Zl", "Zp"}


def printable_line(value: object) -> str:
    return "".join(" " if unicodedata.category(char) in UNPRINTABLE else char for char in str(value))


def name_some(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def long_day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def one_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__


def tally(rows: pd.DataFrame, keys: list[str], most: int) -> list[tuple[Any, ...]]:
    """For each group: its keys, its count of rows, and some of its tickers."""
    return [
        (*labels, len(group), name_some(group["ticker"].dropna().unique().tolist(), most))
        for labels, group in rows.groupby(keys)
    ]
