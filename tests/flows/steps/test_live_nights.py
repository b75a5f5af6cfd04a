"""The whole graph on live prices from the stand-in."""

import pandas as pd
import pytest

from flows.engine.runner import Stopped
from storage.errors import SourceError
from tests.flows.desk import Desk, assert_same_forecasts, output, ran, rows_of, said, sessions
from tests.notes import worded
from tests.standin.market import random_bars

TICKERS = ["SPLIT", "PAYER", "FIXED", "D", "E", "F", "G", "H"]
SETTINGS = f"""tickers = {TICKERS}
[train]\nmodels = ["mlp"]\nsteps = 20\nbaselines = []
[source]\nrequests_per_second = 10000\nbackoff_seconds = 0\nretries = 0\nattempts = 1\nyears = 1
[feeds]\nyahoo = false\nurls = []
"""
FITTED = {"outliers", "cluster", "features", "train"}


@pytest.fixture
def night(standin, tmp_path):
    for seed, ticker in enumerate(TICKERS):
        standin.add(ticker, random_bars(sessions("2023-01-03", "2024-04-30"), seed))
    desk = Desk(tmp_path, SETTINGS)

    def run(day, *overrides):
        standin.day = day
        return desk.night(*overrides, now=pd.Timestamp(f"{day} 17:30", tz="America/New_York").to_pydatetime())

    run.desk = desk
    return run


def test_a_split_a_dividend_and_jitter_leave_the_fit_cached_and_a_backtest_agrees(night, standin):
    standin.jitter = 1e-5
    standin.stocks["SPLIT"].split("2024-03-12", 10)
    standin.stocks["PAYER"].pay_dividend("2024-03-13", 0.02)
    first, returns = night("2024-03-11"), ["ticker", "horizon", "expected_return", "q10", "q90", "score"]
    for day in ("2024-03-12", "2024-03-13"):
        run = night(day)
        assert not ran(run) & FITTED
        assert output(run, "outliers", "zscores") == output(first, "outliers", "zscores")
        rows = rows_of(run, "ensemble").set_index("ticker")
        assert set(rows.index) == set(TICKERS)
        assert rows.loc["SPLIT", "close"].iloc[0] == pytest.approx(standin.stocks["SPLIT"].bars.loc[day, "close"])

    standin.requests.clear()
    replayed = rows_of(night.desk.backtest("2024-03-11"), "ensemble")
    replayed = replayed[replayed["as_of"] == "2024-03-11"]
    assert_same_forecasts(replayed[returns], rows_of(first, "ensemble")[returns])
    assert not standin.requests


def test_a_correction_reaches_tonights_features_and_the_fit_only_on_request(night, standin):
    night("2024-03-01")
    standin.stocks["FIXED"].bars.loc["2024-02-28", ["open", "high", "low", "close"]] *= 1.03
    run = night("2024-03-04")
    assert not ran(run) & FITTED
    closes = standin.stocks["FIXED"].bars["close"]
    seen = run.results.forecasts.features[-1].read().set_index(["ticker", "date"])["log_return"]
    assert seen["FIXED", "2024-02-28"] == pytest.approx(closes["2024-02-28"] / closes["2024-02-27"] - 1, abs=2e-3)
    assert ran(night("2024-03-04", "refit_on_corrections=true")) >= FITTED


def test_a_holiday_ends_well_and_an_outage_fails_and_publishes_nothing(night, standin):
    night("2024-03-28")
    with pytest.raises(Stopped, match="No new session: the exchange is closed on 2024-03-29"):
        night("2024-03-29")
    standin.fail("prices", "stale")
    with pytest.raises(SourceError, match="extra_closures"):
        night("2024-04-01")
    assert [path.name[:10] for path in (night.desk.folder / "forecasts").glob("*.parquet")] == ["2024-03-28"]

    settings = night.desk.folder / "afterbell.toml"
    settings.write_text(f"extra_closures = [2024-04-01]\n{SETTINGS}")
    with pytest.raises(Stopped, match="closed on 2024-04-01"):
        night("2024-04-01")


def test_a_news_outage_costs_no_forecast(night, standin):
    standin.fail("news", 500)
    run = night("2024-03-11", "feeds.yahoo=true", "feeds.requests_per_second=1000")
    assert set(rows_of(run)["ticker"]) == set(TICKERS)
    assert "prices alone" in said(run) and worded(run.notes())["is_warning"].any()
