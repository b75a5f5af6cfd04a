"""Sets up the `demo` pipeline."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import exchange_calendars
import pandas as pd

from flows.cli.simulation import OUTLIER, Simulation, write_market
from flows.config.layers import DEMO, SETTINGS_FILE, is_set_up
from storage.errors import SettingsError

# The market is simulated four years at a time, and a new one ends at the last close. Its last year is backtested.
ERA_SESSIONS, BACKTEST_SESSIONS = 1003, 251
ERA_BOUND = pd.DateOffset(years=5)
MARKET = Simulation(volume_momentum=0.45)
PRICES = ["open", "high", "low", "close"]
DESCRIPTION = "SIMULATED MARKET: invented prices and headlines, with a planted signal. No real skill is shown."
SETTINGS = f"""\
description = "{DESCRIPTION}"
prices = "simulated/prices"
news = "simulated/news.csv"

[text]
model = "cbow"
"""


def set_up_demo(home: Path, now: datetime) -> str:
    """Write the market up to the last close before `now`, and give the day on which its backtest starts."""
    folder = home / DEMO
    if not is_set_up(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SETTINGS_FILE).write_text(SETTINGS)
    elif DESCRIPTION.encode() not in (folder / SETTINGS_FILE).read_bytes():
        raise SettingsError(f"{folder} holds a pipeline of your own: run the demo with another --home.")

    # The market keeps its first day, and so its past: earlier runs' forecasts are scored against it.
    written = folder / "simulated/prices" / f"{OUTLIER}.csv"
    first = pd.Timestamp(pd.read_csv(written, nrows=1)["date"][0]) if written.exists() else None
    today = pd.Timestamp(now.date())
    closes = exchange_calendars.get_calendar("XNYS", first or today - ERA_BOUND, today + ERA_BOUND).closes
    closed = int((closes <= now).sum())
    start = 0 if first else closed - ERA_SESSIONS
    eras = [closes.index[day : day + ERA_SESSIONS] for day in range(start, closed, ERA_SESSIONS)]
    bars, news = _simulate(eras)
    last = closes.index[closed - 1]
    write_market(folder / "simulated", bars[bars["date"] <= last], news[news["published"].dt.normalize() <= last])
    return f"{eras[0][-BACKTEST_SESSIONS]:%Y-%m-%d}"


def _simulate(eras: list[pd.DatetimeIndex]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Bars and headlines. Each era is drawn whole, and carries on from the prices at which the one before it ended."""
    bars, news = MARKET.make(eras[0])
    for number, days in enumerate(eras[1:], 1):
        later, later_news = replace(MARKET, trend=0, seed=number).make(days)
        ratios = bars.groupby("ticker")["close"].last() / later.groupby("ticker")["open"].first()
        later[PRICES] = later[PRICES].mul(later["ticker"].map(ratios), axis=0).round(4)
        bars, news = pd.concat([bars, later]), pd.concat([news, later_news])
    return bars, news
