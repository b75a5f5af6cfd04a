"""Sets up the `demo` pipeline."""

from pathlib import Path

import exchange_calendars

from flows.home import DEMO, SETTINGS_FILE
from flows.pipeline import is_set_up
from flows.simulation import Simulation, write_market
from storage.errors import SettingsError

SPAN = "2023-01-03", "2026-12-31"
BACKTEST_START = "2026-01-02"
DESCRIPTION = "SIMULATED MARKET: invented prices and headlines, with a planted signal. No real skill is shown."
SETTINGS = f"""\
description = "{DESCRIPTION}"
prices = "simulated/prices"
news = "simulated/news.csv"

[text]
model = "cbow"
"""


def set_up_demo(home: Path) -> None:
    folder = home / DEMO
    if not is_set_up(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SETTINGS_FILE).write_text(SETTINGS)
    elif DESCRIPTION.encode() not in (folder / SETTINGS_FILE).read_bytes():
        raise SettingsError(f"{folder} holds a pipeline of your own: run the demo with another --home.")
    days = exchange_calendars.get_calendar("XNYS", *SPAN).sessions
    write_market(folder / "simulated", *Simulation().make(days))
