import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage.prices import PriceHistory
from storage.schemas.market import BAR_VALUES
from tasks.sources.prices.replies import tidy
from tasks.sources.prices.restate import merge
from tests.standin.market import PRICES, Stock, random_bars
from tests.standin.nights import returns_of

DAYS = pd.bdate_range("2024-01-01", periods=80)


def stored(bars):
    return PriceHistory(bars[BAR_VALUES], bars[BAR_VALUES], DAYS[0], DAYS[0])


def quoted(seed=0, price=100.0):
    return Stock(random_bars(DAYS, seed, price), "").quoted_on(DAYS[-1])[BAR_VALUES]


@given(
    seed=st.integers(0, 99),
    price=st.sampled_from([1.0, 100.0, 500_000.0]),
    events=st.lists(
        st.tuples(st.integers(41, 79), st.sampled_from([10, 1.5, 1 / 190, 1]), st.sampled_from([0, 8e-5, 0.03])),
        max_size=4,
    ),
)
def test_no_run_of_splits_dividends_and_jitter_changes_a_stored_bar(seed, price, events):
    stock, rng = Stock(random_bars(DAYS, seed, price), ""), np.random.default_rng(seed)
    for day, ratio, share in events:
        stock.split(DAYS[day], ratio)
        stock.pay_dividend(DAYS[day], share)

    def download(day):
        bars = stock.quoted_on(day)[BAR_VALUES].astype("float32").astype(float).tail(45)
        return bars.assign(adj_close=bars["adj_close"] * rng.uniform(1 - 1e-5, 1 + 1e-5, len(bars)))

    history = stored(download(DAYS[40]))
    for day in DAYS[43::4]:
        merged = merge(history, download(day))
        assert merged.replaced.empty
        assert merged.history.steady.iloc[: len(history.steady)].equals(history.steady)
        history = merged.history
    truth = stock.quoted_on(DAYS[-1])
    np.testing.assert_allclose(returns_of(history.steady), returns_of(truth), atol=3e-4)
    np.testing.assert_allclose(history.quoted["close"], truth["close"], rtol=1e-5)


@pytest.mark.parametrize("ratio", [1.0731, 5, 50])
def test_rounding_to_whole_won_is_no_correction_even_where_the_price_grew_a_hundredfold(ratio):
    bars = quoted(price=2000)
    bars[PRICES] = bars[PRICES].mul(np.geomspace(1, 100, len(bars)), axis=0).round()
    fresh = bars.copy()
    fresh[PRICES] = np.floor(fresh[PRICES] / ratio)
    merged = merge(stored(bars), fresh)
    assert merged.replaced.empty
    assert merged.history.price_factor == pytest.approx(ratio, rel=1e-3)


def test_one_won_is_a_correction_when_nothing_was_restated():
    bars = quoted(price=500).round()
    fresh = bars.copy()
    fresh.loc[DAYS[30], "close"] += 1
    assert list(merge(stored(bars), fresh).replaced.index) == [DAYS[30]]


@pytest.mark.parametrize("day", [0, 30, 79])
def test_a_correction_is_told_from_a_split_that_comes_with_it(day):
    right = quoted()
    wrong = right.copy()
    wrong.loc[DAYS[day], "close"] *= 100
    merged = merge(stored(wrong), right * [0.1, 0.1, 0.1, 0.1, 0.1, 10])
    assert merged.replaced.equals(wrong.iloc[[day]])
    np.testing.assert_allclose(merged.history.steady, right)


def test_what_a_reply_lacks_is_kept_and_restated():
    bars = quoted()
    fresh = (bars * [0.5, 0.5, 0.5, 0.5, 0.5, 2]).iloc[20:].drop(DAYS[50])
    fresh.loc[DAYS[60], "open"] = np.nan
    merged = merge(stored(bars), fresh)
    assert merged.replaced.empty and merged.history.steady.equals(bars)
    np.testing.assert_allclose(merged.history.quoted["open"], bars["open"] / 2)


def test_negative_adjusted_closes_are_kept_as_given():
    bars = quoted()
    bars.loc[: DAYS[9], "adj_close"] *= -1
    merged = merge(stored(bars), bars.assign(adj_close=bars["adj_close"] * 0.98))
    assert merged.replaced.empty and merged.history.steady.equals(bars)


def test_a_reply_is_dated_locally_and_loses_repeats_blanks_and_unfinished_bars():
    index = pd.to_datetime(["2024-03-04", "2024-03-04", "2024-03-05", "2024-03-06", "2024-03-07"])
    reply = pd.DataFrame({"Close": [1, 2, np.nan, 4, 5], "Adj Close": [1, 2, 3, np.inf, 5]}, index)
    bars = tidy(reply.tz_localize("Asia/Seoul"), pd.Timestamp("2024-03-06"))
    assert bars["close"].to_dict() == {pd.Timestamp("2024-03-04"): 2, pd.Timestamp("2024-03-06"): 4}
    assert list(bars["adj_close"].isna()) == [False, True]
