import numpy as np
import pandas as pd
import pytest

from tests.flows.desk import Desk, assert_same_forecasts, output, ran, rows_of, said, small_market
from tests.tasks.embed.tiny_bert import save_tiny_bert

DAY = pd.Timestamp("2024-03-12")
PRICES = ["open", "high", "low", "close"]
EVERYTHING = ("features.select=false", "train.models=mlp,rnn,gru,lstm,bilstm", "train.baselines=ridge,har,arma")


def with_garbage_after(day, bars, news, deadline):
    random, bars, news = np.random.default_rng(1), bars.copy(), news.copy()
    later = bars["date"] > day
    bars.loc[later, [*PRICES, "volume"]] = random.lognormal(3, 2, (later.sum(), 5))
    newcomer = bars[later & (bars["ticker"] == "DIP01")].assign(ticker="AAA")
    is_late = news["published"] >= deadline
    news.loc[is_late, "headline"] = [f"profit {'weak ' * (n % 9)}zzz{n}" for n in range(is_late.sum())]
    just_late = news.tail(1).assign(published=deadline, headline="profit surges tomorrow")
    return pd.concat([bars, newcomer]), pd.concat([news, just_late])


def without_what_is_after(day, bars, news, deadline=None):
    return bars[bars["date"] <= day], news[news["published"] < (deadline or day + pd.Timedelta("17:30:00"))]


@pytest.mark.parametrize(("encoder", "deadline"), [("cbow", "2024-03-12 17:30"), ("bert", "2024-03-13 09:00")])
def test_a_forecast_is_the_same_whatever_comes_after_its_close_and_its_deadline(tmp_path, encoder, deadline):
    deadline = pd.Timestamp(deadline)
    market = small_market(tickers_per_cluster=10)
    words = sorted({word for line in market[1]["headline"] for word in line.replace(",", " ").split()})
    model = save_tiny_bert(tmp_path / "bert", words) if encoder == "bert" else encoder
    markets = market, with_garbage_after(DAY, *market, deadline), without_what_is_after(DAY, *market, deadline)
    forecasts = []
    for number, files in enumerate(markets):
        desk = Desk(tmp_path / str(number)).put(*files)
        run = desk.night(
            desk.news, f"text.model={model}", f"text.deadline={deadline:%H:%M}", *EVERYTHING, as_of=f"{DAY:%F}"
        )
        assert {"text", "cluster"} <= set(output(run, "features", "groups").read().query("is_used")["group"])
        forecasts.append(rows_of(run))
    pd.testing.assert_frame_equal(forecasts[0], forecasts[1], check_exact=True)
    pd.testing.assert_frame_equal(forecasts[0], forecasts[2], check_exact=True)


def test_the_days_own_bar_and_headlines_up_to_the_deadline_do_reach_its_forecast(desk):
    bars, news = small_market()

    def score(bars, news):
        run = desk.put(bars, news).night(desk.news, "features.select=false", as_of=f"{DAY:%F}")
        return rows_of(run, "ensemble").query("ticker == 'DIP01'")["score"].iloc[0]

    def with_headline_at(time):
        headline = {"published": DAY + pd.Timedelta(time), "ticker": "DIP01", "headline": "lawsuit losses widen"}
        return score(bars, pd.concat([news, pd.DataFrame([headline])]))

    moved = bars.copy()
    moved.loc[(bars["date"] == DAY) & (bars["ticker"] == "DIP01"), PRICES] *= 1.02
    assert len({score(bars, news), score(moved, news), with_headline_at("15:59:00"), with_headline_at("17:29:00")}) == 4


def test_a_backtest_reads_the_text_that_each_night_read_with_one_fit(tmp_path):
    bars, news = small_market()
    backtest, nights = Desk(tmp_path / "backtest").put(bars, news), Desk(tmp_path / "nights")
    replayed = backtest.backtest("2024-03-01", backtest.news, "features.select=false")
    assert "In the forecasts, text covers 13 of 13 tickers" in said(replayed)
    replayed, runs = rows_of(replayed), []
    for day, time in (("2024-03-01", "17:35"), ("2024-03-04", "17:00")):
        now = pd.Timestamp(f"{day} {time}", tz="America/New_York")
        nights.put(*without_what_is_after(pd.Timestamp(day), bars, news))
        runs.append(nights.night(nights.news, "features.select=false", as_of=day, now=now))
        assert_same_forecasts(replayed[replayed["as_of"] == day], rows_of(runs[-1]))
    assert not ran(runs[1]) & {"features", "train"}
    assert "still to come" not in said(runs[0]) and "up to 2024-03-04 17:30 EST, which is still to come" in said(
        runs[1]
    )


def test_a_backtest_gives_the_rows_that_each_night_gave_on_bad_days_too(tmp_path):
    bars, news = small_market()

    def scale(ticker, first, last, factor, columns=PRICES):
        bars.loc[(bars["ticker"] == ticker) & bars["date"].between(first, last), columns] *= factor

    # On the cutoff of March, and then in mid-period.
    for number, day in (("01", "2024-02-29"), ("02", "2024-03-05")):
        scale(f"DIP{number}", day, day, 100)
        scale(f"RISE{number}", day, "2025", 0.5)
        scale(f"PEAK{number}", day, "2025", 0.43)
        scale(f"PEAK{number}", day, day, 30, ["volume"])
        scale(f"PEAK{number}", day, day, 1.5, ["high"])
    bars = bars[(bars["ticker"] != "FALL01") | (bars["date"] != "2024-03-04")]

    replayed = rows_of(Desk(tmp_path / "backtest").put(bars, news).backtest("2024-02-26"))
    desk, withheld = Desk(tmp_path / "nights"), {}
    for day in pd.bdate_range("2024-02-28", "2024-03-06"):
        tonight = rows_of(desk.put(*without_what_is_after(day, bars, news)).night(as_of=f"{day:%F}"))
        assert_same_forecasts(replayed[replayed["as_of"] == day], tonight)
        if missing := set(bars["ticker"]) - set(tonight["ticker"]):
            withheld[f"{day:%m-%d}"] = missing
    assert withheld == {"02-29": {"DIP01", "RISE01"}, "03-04": {"FALL01"}, "03-05": {"DIP02", "RISE02"}}
    assert set(replayed["trained_through"]) == {pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-29")}
