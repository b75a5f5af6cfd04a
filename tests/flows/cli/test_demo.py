from datetime import datetime

import numpy as np
import pandas as pd

from flows.cli.demo import set_up_demo


def market_at(home, now):
    start = set_up_demo(home, datetime.fromisoformat(now))
    return start, *(pd.read_csv(home / "demo/simulated" / file) for file in ("prices/DIP01.csv", "news.csv"))


def test_the_demo_ends_at_the_last_close_and_keeps_its_past_as_days_are_added(tmp_path):
    # New York was still open on that Monday.
    start, bars, news = market_at(tmp_path, "2031-03-10T18:00Z")
    assert bars["date"].iloc[-1] == "2031-03-07" and start.startswith("2030-03")
    for now, last in (("2031-03-12T21:00Z", "2031-03-12"), ("2035-06-02T12:00Z", "2035-06-01")):
        later_start, later_bars, later_news = market_at(tmp_path, now)
        assert (later_start, later_bars["date"].iloc[-1], later_news["published"].max()[:10]) == (start, last, last)
        assert later_bars[: len(bars)].equals(bars) and later_news[: len(news)].equals(news)
        bars, news = later_bars, later_news
    assert np.log(bars["close"]).diff().abs().max() < 0.15
