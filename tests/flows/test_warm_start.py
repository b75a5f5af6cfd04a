"""A month's models start from the year's first fit, and a cold night, a warm night and the backtest still agree."""

import pandas as pd
import pytest

from tests.flows.desk import Desk, assert_same_forecasts, ran, rows_of, sessions, small_market
from tests.flows.test_look_ahead import with_garbage_after

DAYS = sessions("2021-01-04")
YEAR_END = pd.Timestamp("2023-12-29")


@pytest.fixture(scope="module")
def market():
    """With a ticker that is listed in February, and a crash on January's last session that only the next confirms."""
    bars, news = small_market(DAYS)
    bars.loc[(bars["ticker"] == "DIP01") & (bars["date"] >= "2024-01-31"), ["open", "high", "low", "close"]] *= 0.5
    return bars[(bars["ticker"] != "PEAK01") | (bars["date"] >= "2024-02-12")], news


@pytest.fixture(scope="module")
def replayed(market, tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("replayed")).put(*market).backtest("2024-01-02")


def counts(run, stage):
    return sum(step.stage == stage and not step.is_cached for step in run.runner.completed)


def test_a_backtest_fits_once_a_year_and_its_members_learn_from_each_month(replayed):
    assert (counts(replayed, "features"), counts(replayed, "recent features"), counts(replayed, "update")) == (1, 1, 2)
    assert set(rows_of(replayed)["trained_through"].dt.strftime("%F")) == {"2023-12-29", "2024-01-31", "2024-02-29"}
    made = replayed.results.forecasts
    (_, first), (_, last) = made.fit.models[0], made.models[0]
    assert first["weights.safetensors"].digest != last["weights.safetensors"].digest
    assert last["validation"].read()["date"].max() == pd.Timestamp("2024-02-29")


def test_each_night_gives_the_backtests_rows_and_trains_only_when_a_refit_is_due(market, replayed, tmp_path):
    (bars, news), desk, expected, trained = market, Desk(tmp_path), rows_of(replayed), {}
    for day in ("2024-02-01", "2024-02-29", "2024-03-01", "2024-03-04"):
        night = desk.put(bars[bars["date"] <= day], news).night(as_of=day)
        assert_same_forecasts(expected[expected["as_of"] == day], rows_of(night))
        trained[day[5:]] = ran(night) & {"train", "update"}
    assert trained == {"02-01": {"train", "update"}, "02-29": set(), "03-01": {"update"}, "03-04": set()}


def test_a_cold_night_gives_the_same_rows_whatever_comes_after_it(market, replayed, tmp_path):
    day, expected = pd.Timestamp("2024-03-01"), rows_of(replayed)
    night = Desk(tmp_path).put(*with_garbage_after(day, *market, day)).night(as_of="2024-03-01")
    assert_same_forecasts(expected[expected["as_of"] == day], rows_of(night))


def test_a_ticker_that_joins_later_in_the_year_is_forecast_from_its_whole_window(market, tmp_path):
    desk = Desk(tmp_path).put(*market)
    listing = pd.DataFrame({"ticker": market[0]["ticker"].unique(), "first_date": "2021-01-04", "last_date": None})
    listing.loc[listing["ticker"] == "DIP02", "first_date"] = "2024-03-01"
    listing.to_csv(tmp_path / "members.csv", index=False)
    *earlier, march = desk.night(
        f"universe.members={tmp_path / 'members.csv'}", as_of="2024-03-01"
    ).results.forecasts.features
    assert not any("DIP02" in set(table.read()["ticker"]) for table in earlier)
    assert len(march.read().query("ticker == 'DIP02'")) > 60


@pytest.mark.parametrize("change", ["setting", "short history", "other tickers", "young news"])
def test_a_month_is_fitted_in_full_where_the_years_first_fit_cannot_stand_for_it(market, tmp_path, change):
    (bars, news), desk, settings = market, Desk(tmp_path), []
    if change == "setting":
        settings = ["warm_start=false"]
    elif change == "short history":
        bars = bars[bars["date"] >= "2022-01-01"]
    elif change == "other tickers":
        bars = bars[bars["ticker"].str.startswith("DIP") | (bars["date"] >= "2024-01-15")]
    else:
        settings, news = [desk.news], news[news["published"] >= "2023-06-01"]
    assert desk.put(bars, news).night(*settings, as_of="2024-03-01").results.forecasts.fit.cutoff > YEAR_END
