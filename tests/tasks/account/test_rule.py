"""The rule on one night of 20 stocks that each cost 10, in an account of 4 slots."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tasks.account.rule import HURDLE, Night, decide
from tasks.account.settings import AccountSettings

COUNT = 20
FREE = {"holdings": 4, "buy_bps": 0, "sell_bps": 0, "min_traded_value": 1e6}
FOUR = dict.fromkeys(range(4), 100)


def spread(usual, changes):
    values = np.full(COUNT, usual, float)
    values[list(changes)] = list(changes.values())
    return values


def night_of(**changes):
    usual = {"expected_excess": 0, "volatility": 0.05, "cluster": np.nan, "close": 10}
    usual |= {"traded_value": 1e9, "median_traded_value": 1e9}
    columns = {name: spread(value, changes.get(name, {})) for name, value in usual.items()}
    return Night(pd.Timestamp("2024-01-02"), 5, np.arange(COUNT).astype(str), score=np.arange(COUNT), **columns)


def orders(held=None, cash=0, settings=None, **changes):
    shares = spread(0, held or {}).astype(int)
    found = decide(night_of(**changes), shares, cash, AccountSettings(**FREE | (settings or {})))
    return [(order.stock, order.shares) for order in found]


def test_with_no_view_cash_buys_the_best_scores_in_equal_parts_and_then_nothing_is_traded():
    assert orders(cash=4000) == [(19, 100), (18, 100), (17, 100), (16, 100)]
    assert orders(FOUR) == []


@pytest.mark.parametrize(("margin", "expected"), [(0.99, []), (1.01, [(2, -100), (9, 99)])])
def test_the_weakest_holding_is_swapped_only_for_a_gain_that_beats_the_costs(margin, expected):
    gain = margin * HURDLE * 0.004
    view = {0: 0.01, 1: 0.01, 2: -0.002, 3: 0.01, 9: gain - 0.002}
    assert orders(FOUR, settings={"buy_bps": 10, "sell_bps": 30}, expected_excess=view) == expected


def test_thin_wild_and_dear_stocks_are_not_bought():
    changes = {"median_traded_value": {19: 9e5}, "volatility": {18: 0.11}, "close": {17: 16}}
    assert [stock for stock, _ in orders(cash=4000, settings={"lot": 100}, **changes)] == [16, 15, 14, 13]


def test_prices_with_no_volume_have_no_floor_and_no_cap():
    unknown = dict.fromkeys(range(COUNT), np.nan)
    assert orders(cash=4e9, traded_value=unknown, median_traded_value=unknown)[0] == (19, 100_000_000)


def test_an_order_is_capped_by_the_volume_and_a_stock_back_from_a_halt_can_be_sold():
    settings = {"max_volume_share": 1e-4}
    assert orders(cash=4000, settings=settings, median_traded_value={19: 6e6})[0] == (19, 60)
    thin = {"median_traded_value": {0: 0}, "traded_value": {0: 7e6}, "expected_excess": {0: -0.1}}
    assert orders(FOUR, settings=settings, **thin) == [(0, -70), (19, 70)]


def test_a_holding_with_no_forecast_is_kept_and_the_rest_is_split_without_it():
    assert orders({0: 10_000}, cash=4000, expected_excess={0: np.nan}) == orders(cash=4000)


def test_a_stock_that_took_over_is_cut_back_to_a_slot_and_the_cash_is_spread():
    assert orders({0: 400}) == [(0, -300), (19, 100), (18, 100), (17, 100)]


def test_a_cluster_is_bought_up_to_its_limit_and_cut_back_at_twice_that():
    # A fifth of the market, so 45% of the account.
    cluster = dict.fromkeys(range(16, 20), 3)
    assert [stock for stock, _ in orders(cash=4000, cluster=cluster)] == [19, 15, 14, 13]
    assert orders(dict.fromkeys(cluster, 100), cluster=cluster) == [(16, -100), (15, 100)]
    assert orders(cash=4000, cluster=dict.fromkeys(range(COUNT), 0)) == orders(cash=4000)


def test_more_holdings_than_slots_are_cut_to_the_best_and_a_deposit_tops_them_up():
    assert orders(dict.fromkeys(range(5), 80)) == [(0, -80)]
    assert orders(FOUR, cash=4000) == [(3, 100), (2, 100), (1, 100), (0, 100)]


def test_an_odd_lot_is_sold_whole():
    assert orders(FOUR | {0: 137}, settings={"lot": 100}, expected_excess={0: -0.1}) == [(0, -137), (19, 100)]


def test_korea_s_tax_is_that_of_the_date():
    korea = AccountSettings(sell_bps=10, sales_tax="korea")
    days = [
        "2015-01-02",
        "2019-06-03",
        "2020-12-30",
        "2021-01-04",
        "2023-01-02",
        "2024-06-03",
        "2025-01-02",
        "2026-01-02",
    ]
    rates = [korea.sell_rate(pd.Timestamp(day)) for day in days]
    assert rates == pytest.approx([0.004, 0.0035, 0.0035, 0.0033, 0.003, 0.0028, 0.0025, 0.003])


@given(
    expected=arrays(float, COUNT, elements=st.floats(-0.05, 0.05) | st.just(np.nan), fill=st.just(0.0)),
    close=arrays(float, COUNT, elements=st.floats(0.1, 500)),
    shares=arrays(int, COUNT, elements=st.integers(0, 3000), fill=st.just(0)),
    cash=st.floats(0, 1e6),
    lot=st.sampled_from([1, 100]),
    holdings=st.integers(1, 12),
)
def test_orders_are_whole_lots_with_no_short_sale_and_no_overdraft(expected, close, shares, cash, lot, holdings):
    night = night_of(expected_excess=dict(enumerate(expected)), close=dict(enumerate(close)))
    for order in decide(night, shares, cash, AccountSettings(lot=lot, holdings=holdings, buy_bps=20, sell_bps=50)):
        value = order.shares * close[order.stock]
        cash -= value * (1.002 if value > 0 else 0.995)
        assert order.shares and cash > -1e-6 and not np.isnan(expected[order.stock])
        assert order.shares % lot == 0 if order.shares > 0 else -order.shares <= shares[order.stock]
