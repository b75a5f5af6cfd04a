import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from flows.config import Config
from flows.engine.runner import Runner
from flows.steps import live
from flows.steps.live import latest_finished_session, stored_prices
from storage.errors import DataError, SourceError
from storage.prices import PriceStore
from storage.schemas.market import BAR_VALUES, STEADY_BARS
from tasks.sources import providers
from tasks.sources.prices.settings import SourceSettings
from tests.standin.market import random_bars
from tests.standin.nights import bars_of, messages, returns_of

CUTOFF = pd.Timestamp("2024-02-29")
FIVE = ("AAA", "BBB", "CCC", "DDD", "EEE")


def starts_asked(standin):
    times = [int(request.query["period1"]) for request in standin.requests if request.kind == "prices"]
    return list(pd.to_datetime(times, unit="s").strftime("%Y-%m"))


@pytest.mark.parametrize(
    ("now", "session"),
    [("2024-03-28 20:29", "2024-03-27"), ("2024-03-28 20:30", "2024-03-28"), ("2024-03-29 23:00", "2024-03-28")],
)
def test_a_session_is_finished_half_an_hour_after_its_close_and_good_friday_is_none(sessions_of, now, session):
    assert latest_finished_session(sessions_of(), pd.Timestamp(now, tz="UTC"), SourceSettings()) == pd.Timestamp(
        session
    )


def test_later_nights_ask_for_an_overlap_and_a_rerun_asks_for_nothing(nights, standin):
    nights.list("AAA")
    nights.fetch("2024-03-18")
    assert starts_asked(standin) == ["2023-03"]
    second = nights.fetch("2024-03-19")
    assert starts_asked(standin) == ["2024-03"]
    assert nights.fetch("2024-03-19") == second
    assert standin.requests == []
    assert all(step.is_cached for step in nights.runner.completed)
    assert second["bars"].arrow().schema == STEADY_BARS


def test_the_whole_history_is_checked_again_after_a_month(nights, standin):
    (stock,) = nights.list("AAA")
    nights.fetch("2024-03-01")
    stock.bars.loc["2023-12-05", "high"] = 500
    assert bars_of(nights.fetch("2024-03-04"), "AAA").loc["2023-12-05", "high"] < 500
    assert bars_of(nights.fetch("2024-04-02"), "AAA").loc["2023-12-05", "high"] == 500


def test_an_unfinished_bar_is_never_stored(nights, standin, monkeypatch):
    nights.list("AAA")
    monkeypatch.setattr(type(standin), "_today", pd.Timestamp("2024-03-05"))
    assert bars_of(nights.fetch("2024-03-04"), "AAA").index[-1] == pd.Timestamp("2024-03-04")
    with pytest.raises(DataError, match="2024-03-05 has not finished"):
        nights.fetch("2024-03-04", as_of="2024-03-05")


def test_a_bar_is_not_stored_while_yahoo_says_its_session_is_open(nights, standin):
    nights.list("7203.T")
    standin.is_trading = True
    with pytest.raises(SourceError, match="stale"):
        nights.fetch("2024-03-05")
    assert PriceStore.of(nights.folder, "yahoo").read("7203.T").quoted.index[-1] == pd.Timestamp("2024-03-04")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(429, "rate limited"), (500, "an unreadable reply"), ("empty", "an empty reply"), ("stale", "an empty reply")],
)
def test_an_outage_fails_with_its_cause_and_erases_nothing(nights, standin, fault, cause):
    nights.list("AAA", "BBB")
    before = nights.fetch("2024-03-04")
    standin.fail("prices", fault)
    with pytest.raises(SourceError, match=rf"2 of 2 members have no price for 2024-03-05: {cause}.*extra_closures"):
        nights.fetch("2024-03-05", attempts=1)
    after = stored_prices(nights.runner, nights.folder, Config(tickers=nights.tickers))
    assert after["bars"] == before["bars"]


def test_a_fifth_may_be_missing_and_no_more(nights, standin):
    nights.list(*FIVE)
    standin.fail("AAA", 500)
    prices = nights.fetch("2024-03-04", attempts=1)
    assert set(prices["bars"].read()["ticker"]) == set(FIVE[1:])
    assert prices["quality"].read()[["ticker", "kind"]].to_numpy().tolist() == [["AAA", "not fetched"]]
    standin.fail("BBB", "empty")
    with pytest.raises(SourceError, match="2 of 5"):
        nights.fetch("2024-03-05", attempts=1)


def test_a_retry_waits_and_then_asks_only_for_what_is_missing(nights, standin, monkeypatch):
    nights.list("AAA", "BBB")
    standin.fail("BBB", "stale", times=2)
    monkeypatch.setattr(live, "time", type("Clock", (), {"sleep": (waits := []).append}))
    prices = nights.fetch("2024-03-04", attempts=1, retries=4, retry_minutes=5)
    assert waits == [300, 300]
    assert standin.asked().count("AAA") == 1
    assert bars_of(prices, "BBB").index[-1] == pd.Timestamp("2024-03-04")


def test_misspelt_tickers_fail_at_once(nights, standin):
    nights.list("AAA")
    with pytest.raises(SourceError, match=r"valid symbol \(\.\./X\).*Check the tickers") as failure:
        nights.fetch("2024-03-04", ["AAA", "APPL", "../x"], retries=4, retry_minutes=60)
    assert "delisted (APPL)" in str(failure.value)
    assert set(standin.asked()) == {"AAA", "APPL"}


def test_a_provider_that_is_down_is_not_asked_for_every_ticker(nights, standin, monkeypatch):
    monkeypatch.setattr(live, "LARGEST_BATCH", 8)
    standin.fail("prices", 429)
    with pytest.raises(SourceError, match="64 of 64"):
        nights.fetch("2024-03-04", [f"T{number}" for number in range(64)], attempts=1)
    assert len(set(standin.asked())) == 4 * 5


def test_every_ticker_is_fetched_once_over_several_waves(nights, standin, monkeypatch):
    monkeypatch.setattr(live, "LARGEST_BATCH", 1)
    nights.list(*FIVE, "FFF")
    nights.fetch("2024-03-04")
    assert sorted(standin.asked()) == nights.tickers


def test_halts_are_not_missing_unless_most_members_show_one(nights, standin):
    stocks = nights.list(*FIVE)
    for stock in stocks[:2]:
        stock.halt("2024-03-04", "2024-03-08")
    assert messages(nights.fetch("2024-03-04")) == ""
    traded = [stock.bars.copy() for stock in stocks]
    for stock in stocks[2:]:
        stock.halt("2024-03-05", "2024-03-05")
    with pytest.raises(SourceError, match=r"5 of 5 .* a bar with no trades"):
        nights.fetch("2024-03-05")
    for stock, bars in zip(stocks, traded, strict=True):
        stock.bars = bars
    assert bars_of(nights.fetch("2024-03-05"), "EEE")["volume"].iloc[-1] > 0


def test_a_short_reply_extends_a_series_but_may_not_restate_it(nights, standin):
    (stock,) = nights.list("AAA")
    count = nights.fetch("2024-03-04")["bars"].rows
    standin.fail("AAA", "short")
    assert nights.fetch("2024-03-05")["bars"].rows == count + 1
    stock.split("2024-03-06", 2)
    with pytest.raises(SourceError, match="too short to join"):
        nights.fetch("2024-03-06")


def test_a_correction_reaches_the_bars_tonight_and_the_fit_next_period(nights, standin):
    wrong, gapped, _ = nights.list("AAA", "BBB", "CCC")
    right, whole = wrong.bars.copy(), gapped.bars.copy()
    wrong.bars.loc["2024-02-27", "close"] *= 100
    gapped.bars = whole.drop(pd.Timestamp("2024-02-26"))
    before = nights.fetch("2024-03-01")["bars"].read(filters=[("date", "<=", CUTOFF)])
    wrong.bars, gapped.bars = right.copy(), whole
    wrong.bars.loc["2024-02-27", "close"] *= 2
    nights.fetch("2024-03-04")
    wrong.bars = right
    prices = nights.fetch("2024-03-05")

    assert bars_of(prices, "AAA").loc["2024-02-27", "close"] == pytest.approx(right.loc["2024-02-27", "close"])
    assert pd.Timestamp("2024-02-26") in bars_of(prices, "BBB").index
    assert "corrected stored bars of AAA." in messages(prices)
    assert list(prices["quality"].read()["known_on"].dt.day) == [4, 5, 4]
    held_back = nights.bars_for_fit(prices, CUTOFF).read(filters=[("date", "<=", CUTOFF)])
    pd.testing.assert_frame_equal(
        held_back.drop(columns="quoted_close"), before.drop(columns="quoted_close"), check_exact=True
    )
    np.testing.assert_allclose(held_back["quoted_close"], before["quoted_close"])
    assert nights.bars_for_fit(prices, pd.Timestamp("2024-03-28")) == prices["bars"]


def test_bars_that_arrive_after_a_long_absence_are_no_corrections(nights):
    nights.list("AAA")
    nights.fetch("2024-02-12")
    prices = nights.fetch("2024-03-05")
    assert nights.bars_for_fit(prices, CUTOFF) == prices["bars"]


def test_a_split_that_the_provider_applies_late_corrects_only_the_days_since(nights):
    (stock,) = nights.list("AAA")
    stock.split("2024-03-05", 10, applied_on="2024-03-07")
    before = bars_of(nights.fetch("2024-03-06"), "AAA")
    prices = nights.fetch("2024-03-07")
    bars = bars_of(prices, "AAA")
    assert bars.loc[:"2024-03-04", BAR_VALUES].equals(before.loc[:"2024-03-04", BAR_VALUES])
    assert list(prices["corrections"].read()["date"].dt.day) == [5, 6]
    np.testing.assert_allclose(returns_of(bars), returns_of(stock.quoted_on(bars.index[-1])), atol=1e-6)


def test_a_trial_changes_neither_the_membership_nor_the_pipelines_bars(nights, standin):
    nights.list("005930.KS", "000660.KS")
    standin.add("005930", standin.stocks["005930.KS"].bars * 7)
    before = nights.fetch("2024-03-04", ["005930.KS"])
    other = nights.fetch("2024-03-04", ["000660.KS"], is_trial=True)
    assert set(other["members"].read()["ticker"]) == set(other["bars"].read()["ticker"]) == {"000660.KS"}
    naver = nights.fetch("2024-03-04", ["005930.KS"], is_trial=True, provider="fdr")
    assert naver["bars"].read()["close"].min() > 2 * before["bars"].read()["close"].max()
    assert nights.fetch("2024-03-04", ["005930.KS"]) == before


def test_asking_for_more_years_adds_older_bars(nights, standin):
    standin.add("AAA", random_bars(pd.bdate_range("2022-06-01", "2024-03-04")))
    nights.fetch("2024-03-04", ["AAA"])
    prices = nights.fetch("2024-03-04", ["AAA"], years=2)
    assert bars_of(prices, "AAA").index[0] == pd.Timestamp("2022-06-01")
    assert prices["corrections"].rows == 0


def test_a_ticker_that_leaves_is_followed_for_a_while_and_keeps_its_history(nights):
    nights.list("AAA", "BBB")
    nights.fetch("2024-03-01")
    assert bars_of(nights.fetch("2024-03-08", ["AAA"]), "BBB").index[-1] == pd.Timestamp("2024-03-08")
    assert bars_of(nights.fetch("2024-05-08", ["AAA"]), "BBB").index[-1] == pd.Timestamp("2024-03-08")


@pytest.mark.parametrize("place", [slice(200, 240), slice(-40, None)])
def test_a_damaged_file_costs_only_its_ticker_and_is_left_as_it_is(nights, place):
    nights.list(*FIVE)
    nights.fetch("2024-03-04")
    path = nights.folder / "prices/yahoo/bars/AAA.parquet"
    damaged = bytearray(path.read_bytes())
    damaged[place] = bytes(40)
    path.write_bytes(damaged)
    prices = nights.fetch("2024-03-05")
    assert set(prices["bars"].read()["ticker"]) == set(FIVE[1:])
    assert "AAA.parquet can't be read" in messages(prices)
    assert path.read_bytes() == damaged


def test_an_index_with_a_year_missing_is_asked_for_again(nights, standin):
    standin.add("KS11", random_bars(pd.bdate_range("2022-03-01", "2024-03-04")))
    standin.fail("KS11", None, times=1)
    standin.fail("KS11", 500, times=1)
    bars = bars_of(nights.fetch("2024-03-04", ["KS11"], provider="fdr", years=2), "KS11")
    assert set(bars.index.year) == {2022, 2023, 2024}


def test_two_runs_at_once_leave_the_store_as_one_would(nights, standin, tmp_path):
    for stock in nights.list(*FIVE):
        stock.split("2024-03-05", 10)
    for folder in (nights.folder, tmp_path / "alone"):
        nights.fetch("2024-03-04", folder=folder)
    alone = nights.fetch("2024-03-05", folder=tmp_path / "alone")
    with ThreadPoolExecutor() as pool:
        together = list(pool.map(nights.fetch, ["2024-03-05"] * 2))
    assert [prices["bars"].digest for prices in together] == [alone["bars"].digest] * 2


KILLED_FETCH = """
import sys, pathlib, pandas as pd
from storage.prices import PriceStore
from tasks.sources.prices.batch import Batch, Pacer, SourceSettings, Span
day = pd.Timestamp("2024-03-04")
source, span = SourceSettings(), Span(day - pd.DateOffset(years=1), day, day, day.tz_localize("UTC"))
Batch(PriceStore.of(pathlib.Path(sys.argv[1]), "yahoo"), source, span, Pacer(999)).fetch(["AAA", "BBB", "CCC"])
"""


def test_a_killed_fetch_resumes_where_it_stopped(nights, standin):
    nights.list("AAA", "BBB", "CCC")
    standin.fail("BBB", "hang", times=1)
    with subprocess.Popen([sys.executable, "-c", KILLED_FETCH, nights.folder]) as process:
        while "BBB" not in standin.asked() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    (leftover := nights.folder / "prices/yahoo/bars/.half.partial").write_bytes(b"PAR1")
    assert set(nights.fetch("2024-03-04")["bars"].read()["ticker"]) == {"AAA", "BBB", "CCC"}
    assert sorted(standin.asked()) == ["BBB", "CCC"]
    assert not leftover.exists()


@pytest.mark.parametrize(("tickers", "members"), [(["AAA"], ""), ([], "sp500")])
def test_a_backtest_with_nothing_stored_says_what_to_do(tmp_path, cache, tickers, members):
    with pytest.raises(DataError, match="run the pipeline first"):
        stored_prices(Runner(cache), tmp_path, Config(tickers=tickers, universe={"members": members}))


def test_a_backtest_names_the_members_with_nothing_stored(nights):
    nights.list("AAA")
    nights.fetch("2024-03-04")
    prices = stored_prices(nights.runner, nights.folder, Config(tickers=["AAA", "NEW"]))
    assert messages(prices) == "No prices are stored for NEW."


def test_a_fund_with_one_price_a_day_and_no_volume_is_not_halted(nights):
    (fund,) = nights.list("VFINX")
    close = fund.bars["close"]
    fund.bars = fund.bars.assign(open=close, high=close, low=close, volume=0.0)
    assert messages(nights.fetch("2024-03-04")) == ""


@pytest.mark.parametrize(("provider", "codes"), [("yahoo", "ABCDE"), ("fdr", [f"00{n}000" for n in range(1, 6)])])
def test_a_dated_listings_former_members_are_fetched_once_and_never_fail_the_night(
    nights, standin, tmp_path, provider, codes
):
    member, left, delisted, long_gone, future = codes
    _, stopped, _ = nights.list(member, left, future)
    stopped.bars = stopped.bars.loc[:"2023-12-12"]
    nights.members = str(path := tmp_path / "members.csv")
    path.write_text(
        f"ticker,start,end\n{member},2020-01-02,\n{left},2020-01-02,2023-12-15\n{delisted},2020-01-02,2023-12-01\n"
        f"{long_gone},1996-01-02,2001-01-02\n{future},2024-04-01,\n"
    )
    prices = nights.fetch("2024-03-04", provider=provider, retries=4, retry_minutes=60)
    assert set(standin.asked()) == {member, left, delisted}
    assert set(prices["bars"].read()["ticker"]) == {member, left}
    assert prices["quality"].read()[["ticker", "kind"]].to_numpy().tolist() == [[delisted, "member without prices"]]
    nights.fetch("2024-03-05", provider=provider)
    assert standin.asked() == [member]
    nights.fetch("2024-04-08", provider=provider)
    assert set(standin.asked()) == {member, future, delisted}


def test_a_night_with_no_member_says_so(nights, tmp_path):
    nights.members = str(path := tmp_path / "members.csv")
    path.write_text("ticker,start,end\nAAA,2020-01-02,2023-12-29\n")
    with pytest.raises(DataError, match="no member on 2024-03-04"):
        nights.fetch("2024-03-04")


def test_a_rate_that_a_429_has_halved_stays_so_in_later_waves(nights, standin, monkeypatch):
    monkeypatch.setattr(live, "LARGEST_BATCH", 1)
    slowdowns = []
    monkeypatch.setattr(providers.Pacer, "wait", lambda pacer: slowdowns.append(pacer.slowdown))
    nights.list(*"ABCDEFGH")
    standin.fail("D", 429, times=2)
    nights.fetch("2024-03-04")
    assert slowdowns == [1, 1, 1, 1, 2, 2, 2, 2, 2]


BLANKS = [["close", "adj_close"], ["open", "high", "low", "close", "adj_close"], BAR_VALUES]


@pytest.mark.parametrize("blanks", BLANKS)
def test_a_null_close_is_taken_from_yahoos_quote_at_the_close(nights, standin, blanks):
    (stock,) = nights.list("AAA")
    nights.fetch("2024-03-04")
    standin.blanks = blanks
    bar, true = bars_of(nights.fetch("2024-03-05"), "AAA").loc["2024-03-05"], stock.bars.loc["2024-03-05"]
    columns = ["high", "low", "close", "volume"]
    assert list(bar[[*columns, "adj_close"]]) == pytest.approx([*true[columns], true["close"]])
    standin.blanks = []
    assert bars_of(nights.fetch("2024-03-06"), "AAA").loc["2024-03-05", "open"] == pytest.approx(true["open"])


@pytest.mark.parametrize(("blanks", "delay"), [(BLANKS[0], "-1D"), (BLANKS[1], "3h"), (BLANKS[2], "-2h")])
def test_a_null_close_with_a_quote_from_another_time_is_named_as_the_cause(nights, standin, blanks, delay):
    nights.list("AAA")
    standin.blanks, standin.quote_delay = blanks, pd.Timedelta(delay)
    with pytest.raises(SourceError, match=r"a bar with no close \(AAA\).*run again later\.$"):
        nights.fetch("2024-03-05", attempts=1)


def test_a_run_during_koreas_after_market_stores_no_provisional_bar(nights, standin, sessions_of):
    nights.sessions, nights.source = sessions_of("XKRX"), {"provider": "fdr"}

    def finished(time, provider="fdr"):
        now = pd.Timestamp(time, tz="Asia/Seoul")
        return latest_finished_session(nights.sessions, now, SourceSettings(provider=provider)).day

    assert [finished("2026-09-11 17:00"), finished("2026-09-14 17:00"), finished("2026-09-14 20:00")] == [11, 11, 11]
    assert [finished("2026-09-14 20:29"), finished("2026-09-14 17:00", "yahoo")] == [14, 14]

    stock = standin.add("005930", random_bars(pd.bdate_range("2026-09-01", "2026-09-15"), price=50_000).round())
    standin.after_market = 1.02
    nights.fetch("2026-09-15", ["005930"], as_of="2026-09-14")
    standin.after_market = 1.0
    prices = nights.fetch("2026-09-15", ["005930"], hours_after_close=5)
    assert bars_of(prices, "005930").loc["2026-09-15", "close"] == stock.bars.loc["2026-09-15", "close"]


@pytest.mark.parametrize(("provider", "price"), [("yahoo", 40.0), ("fdr", 900.0)])
def test_another_companys_history_under_a_stored_symbol_replaces_nothing(nights, standin, provider, price):
    stock, *_ = nights.list(*(f"00{number}000" for number in range(5)), price=price)
    before = bars_of(nights.fetch("2024-03-04", provider=provider), "000000")
    stock.bars = random_bars(stock.bars.index, seed=99, price=price)
    prices = nights.fetch("2024-03-05", provider=provider)
    pd.testing.assert_frame_equal(bars_of(prices, "000000"), before)
    assert "another company's history" in messages(prices) and "out of bars/" in messages(prices)


def test_a_split_corrected_months_later_is_no_other_company(nights):
    (stock,) = nights.list("AAA")
    stock.split("2023-11-20", 10, applied_on="2024-04-01")
    nights.fetch("2024-03-01")
    bars = bars_of(nights.fetch("2024-04-02"), "AAA")
    np.testing.assert_allclose(returns_of(bars), returns_of(stock.quoted_on(bars.index[-1])), atol=1e-6)
