"""A month of nights against the stand-in, through the real yfinance and FinanceDataReader."""

import numpy as np
import pandas as pd
import pytest

from storage.errors import SourceError
from storage.schemas.market import BAR_VALUES
from tests.standin.nights import bars_of, messages, returns_of

CUTOFF = pd.Timestamp("2024-02-29")
MARCH = pd.bdate_range("2024-03-01", "2024-03-28").strftime("%Y-%m-%d")


def up_to_cutoff(bars):
    return bars.read(["date", "ticker", *BAR_VALUES], [("date", "<=", CUTOFF)])


def test_a_month_on_yahoo_leaves_the_past_untouched_and_ends_with_the_true_returns(nights, standin):
    split, payer, halted, delisted, _, _ = nights.list("SPLIT", "PAYER", "HALT", "GONE", "FLAKY", "CALM")
    nights.members, nights.source, standin.jitter = "sp500", {"timeout_seconds": 3}, 1e-5
    split.split("2024-03-11", 10)
    payer.pay_dividend("2024-03-13", 0.02)
    halted.halt("2024-03-06", "2024-03-08")
    delisted.delist("2024-03-20")
    faults = {
        "2024-03-05": ("prices", 429, 4),
        "2024-03-11": ("SPLIT", 500, 2),
        "2024-03-14": ("FLAKY", "hang", 1),
        "2024-03-15": ("SPLIT", "stale", 3),
        "2024-03-18": ("listing", 503, 9),
        "2024-03-22": ("PAYER", "empty", 1),
    }
    first, warned = up_to_cutoff(nights.fetch("2024-02-29")["bars"]), {}
    for day in MARCH:
        standin.recover()
        if day in faults:
            standin.fail(*faults[day])
        prices = nights.fetch(day)
        pd.testing.assert_frame_equal(up_to_cutoff(prices["bars"]), first, check_exact=True)
        assert nights.bars_for_fit(prices, CUTOFF) == prices["bars"]
        if message := messages(prices):
            warned[day] = message

    assert list(warned) == ["2024-03-15", "2024-03-18"]
    assert "(SPLIT)" in warned["2024-03-15"] and "stored on 2024-02-29" in warned["2024-03-18"]
    assert prices["corrections"].rows == 0
    for ticker, stock in standin.stocks.items():
        bars, truth = bars_of(prices, ticker), stock.quoted_on(pd.Timestamp(MARCH[-1]))
        truth = truth.loc[:"2024-03-19"] if ticker == "GONE" else truth
        assert list(bars.index) == list(truth.index)
        np.testing.assert_allclose(returns_of(bars), returns_of(truth), atol=5e-5)
        np.testing.assert_allclose(bars["quoted_close"], truth["close"], rtol=1e-6)
        np.testing.assert_allclose(bars["close"] * bars["volume"], truth["close"] * truth["volume"], rtol=1e-5)
    members = prices["members"].read().groupby("date").size()
    assert members.to_dict() == {CUTOFF: 6, pd.Timestamp("2024-03-20"): 5}


def test_a_month_on_naver_survives_rounding_a_sliding_window_and_an_outage(nights, standin, capsys):
    split, rights, halted, delisted, *_ = nights.list(
        "005930", "0126Z0", "00088K", "000020", "000030", "000040", price=5000
    )
    nights.members, nights.source = "kospi", {"provider": "fdr", "timeout_seconds": 2}
    split.halt("2024-03-06", "2024-03-08")
    split.split("2024-03-11", 10)
    rights.split("2024-03-13", 1.0731)
    halted.halt("2024-03-04", "2024-04-30")
    delisted.delist("2024-03-20")
    faults = {
        "2024-03-05": ("prices", 429, 3),
        "2024-03-14": ("000030", "hang", 1),
        "2024-03-15": ("005930", "stale", 1),
    }
    first = up_to_cutoff(nights.fetch("2024-02-29")["bars"])
    standin.window = 40
    for day in MARCH:
        standin.recover()
        if day == "2024-03-18":
            standin.fail("prices", 500)
            with pytest.raises(SourceError, match="5 of 5 members have no price for 2024-03-18: HTTP 500"):
                nights.fetch(day)
            continue
        if day in faults:
            standin.fail(*faults[day])
        prices = nights.fetch(day)
        pd.testing.assert_frame_equal(up_to_cutoff(prices["bars"]), first, check_exact=True)
        assert messages(prices) == ""

    assert prices["corrections"].rows == 0
    for ticker, stock in [("005930", split), ("0126Z0", rights)]:
        bars, truth = bars_of(prices, ticker), stock.quoted_on(pd.Timestamp(MARCH[-1]))
        won = 1 / truth["close"].min()
        np.testing.assert_allclose(returns_of(bars, "close"), returns_of(truth, "close"), atol=2 * won)
        np.testing.assert_allclose(bars["close"] * bars["volume"], truth["close"] * truth["volume"], rtol=3 * won)
        assert bars["adj_close"].isna().all()
    assert capsys.readouterr().out == ""
