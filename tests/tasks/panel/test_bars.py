import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from storage.errors import DataError
from tests.tasks.panel.markets import (
    DAYS,
    EVENT,
    PRICES,
    calm_returns,
    closes_only,
    fill_flat,
    make_bars,
    make_crash,
    make_market,
    rebase,
    repeat_closes_as_opens,
    scale,
)

TRUE = calm_returns()


def test_a_sound_bar_becomes_returns_and_ratios(build):
    bars = make_bars().head(2)
    bars[["open", "high", "low", "close", "adj_close", "volume", "quoted_close"]] = [
        [99, 101, 98, 100, 50, 10, 25],
        [100, 120, 90, 110, 56, 30, 27.5],
    ]
    built = build(bars)
    first, second = built.panel.to_dict("records")
    assert np.isnan(first["log_return"]) and np.isnan(first["volume_change"]) and not first["is_suspect"]
    expected = {"close": 27.5, "traded_value": 3300, "log_return": np.log(1.12), "settled_return": np.log(1.12)}
    expected |= {"log_open": np.log(100 / 110), "log_high": np.log(120 / 110), "log_low": np.log(90 / 110)}
    assert {name: second[name] for name in expected} == pytest.approx(expected)
    assert (second["volume_change"], second["known_on"]) == (pytest.approx(np.log(3)), DAYS[1])
    assert built.kinds == [] and built.notes.empty


def test_rows_come_out_by_date_and_ticker_whatever_their_order(build):
    bars = make_market(3)
    panel = build(bars.sample(frac=1, random_state=0)).panel
    assert panel["ticker"].tolist() == ["T00", "T01", "T02"] * len(DAYS)
    assert_allclose(panel["log_return"][4::3], calm_returns(1)[1:], atol=1e-7)


def test_the_last_bar_of_a_date_wins(build):
    bars = make_bars()
    built = build(pd.concat([scale(bars.loc[[EVENT]], [EVENT], 1.1), bars]))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert built.quality[["kind", "date"]].to_numpy().tolist() == [["duplicate", DAYS[EVENT]]]


@pytest.mark.parametrize("placeholder", [0, -1, np.nan, np.inf])
def test_a_bar_without_a_price_is_missing_and_the_next_return_spans_it(build, placeholder):
    bars = make_bars()
    bars.loc[EVENT, PRICES] = placeholder
    built = build(bars)
    assert DAYS[EVENT] not in set(built.panel["date"]) and "no price" in built.kinds
    assert built.panel["log_return"][EVENT] == pytest.approx(TRUE[EVENT : EVENT + 2].sum(), abs=1e-7)


@pytest.mark.parametrize("has_zero_open", [False, True])
def test_a_halt_is_missing_and_is_reported_once(build, has_zero_open):
    bars = fill_flat(make_bars(), slice(20, 29), make_bars().close[19])
    if has_zero_open:
        bars.loc[20:29, ["open", "high", "low"]] = 0
    built = build(pd.concat([bars, make_bars("B")]))
    own = built.panel.query("ticker == 'A'").set_index("date")
    assert own.index.tolist() == [*DAYS[:20], *DAYS[30:]]
    assert own.loc[DAYS[30], "log_return"] == pytest.approx(TRUE[20:31].sum(), abs=1e-7)
    assert own.loc[DAYS[30], "volume_change"] == pytest.approx(np.log(1030 / 1019))
    assert built.kinds == ["no trades"]
    assert built.quality[["length", "last_date"]].to_numpy().tolist() == [[10, DAYS[29]]]


def test_filler_before_a_listing_gives_no_return(build):
    panel = build(fill_flat(make_bars(), slice(0, EVENT - 1), 2.0)).panel
    assert panel["date"][0] == DAYS[EVENT] and not panel["is_suspect"].any()
    assert_allclose(panel["log_return"], [np.nan, *TRUE[EVENT + 1 :]], atol=1e-7)


@pytest.mark.parametrize("volume", [0, np.nan])
def test_an_index_trades_without_volume(build, volume):
    panel = build(make_bars().assign(volume=volume)).panel
    assert_allclose(panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert panel[["traded_value", "volume_change"]].isna().all(axis=None)


def test_a_fund_with_flat_bars_and_zero_volume_trades_when_its_price_moves(build):
    bars = make_bars()
    panel = build(bars.assign(open=bars.close, high=bars.close, low=bars.close, volume=0)).panel
    assert_allclose(panel["log_return"][1:], TRUE[2:], atol=1e-7)


def test_a_bar_with_a_range_counts_although_its_volume_was_lost(build):
    panel = build(scale(make_bars(), [EVENT], 0, ["volume"])).panel
    assert_allclose(panel["log_return"][1:], TRUE[1:], atol=1e-7)


def test_a_lone_close_may_repeat_but_not_for_weeks(build):
    returns = TRUE.copy()
    returns[5] = returns[20:40] = 0
    panel = build(closes_only(make_bars(returns=returns))).panel
    assert panel["date"].tolist() == [*DAYS[:24], *DAYS[40:]]
    assert panel["log_return"][5] == 0 and panel["log_high"].isna().all()


def test_a_bar_is_widened_to_hold_its_close(build):
    bars = make_bars()
    bars.loc[EVENT, ["open", "high", "low"]] = bars.close[EVENT] * np.array([0.98, 0.99, 0.97])
    built = build(bars)
    assert_allclose(built.panel.loc[EVENT, ["log_high", "log_low"]].tolist(), [0, np.log(0.97)], atol=1e-7)
    assert built.kinds == ["outside bar"]


@pytest.mark.parametrize("columns", [["high"], ["open"], ["open", "high", "low"]])
def test_a_bad_print_beside_a_sound_close_costs_only_the_shape(build, columns):
    built = build(scale(make_bars(), [EVENT], 100, columns))
    assert built.panel.loc[EVENT, ["log_open", "log_high", "log_low"]].isna().all() and built.kinds == ["bad shape"]
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)


def test_a_close_on_another_basis_than_its_bar_keeps_its_adjusted_returns(build):
    built = build(scale(make_bars(), slice(0, EVENT), 10, ["close", "quoted_close"]))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert built.panel["log_high"].isna().tolist() == [day <= DAYS[EVENT] for day in DAYS]


def test_a_close_on_another_basis_may_end_a_wide_day_at_its_high(build):
    bars, returns = make_crash(1.15, 1, 1.15, 1)
    built = build(scale(bars, slice(None), 10, ["close", "quoted_close"]))
    assert_allclose(built.panel["log_return"][1:], returns[1:], atol=1e-7)
    assert built.kinds == ["bad shape"]


@pytest.mark.parametrize("factor", [-0.3, 0, 100, 0.5])
def test_an_unusable_adjusted_close_gives_way_to_the_close(build, factor):
    built = build(scale(make_bars(), slice(10, EVENT), factor, ["adj_close"]))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert set(built.kinds) == {"bad adjustment"}


@pytest.mark.parametrize("factor", [0.97, 0.6, 0.1, 5])
def test_a_dividend_or_split_that_the_adjusted_close_explains_is_no_move(build, factor):
    built = build(rebase(make_bars(), factor).assign(adj_close=make_bars().close * factor))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert built.kinds == []


def test_jitter_in_the_adjusted_close_is_no_finding(build):
    bars = make_bars()
    built = build(bars.assign(adj_close=bars.close * (1 + 2e-5 * calm_returns(1))))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=2e-6)
    assert built.kinds == []


@pytest.mark.parametrize(("factor", "decimals"), [(0.00125, 2), (0.0002, 2), (0.3, 2), (0.0002, 4), (0.6, 0)])
def test_a_rounded_adjusted_close_gives_the_closes_returns(build, factor, decimals):
    bars = make_bars()
    built = build(bars.assign(adj_close=(bars.close * factor).round(decimals)))
    # It takes five whole numbers to show that they are rounded.
    start = 1 if decimals else 4
    assert_allclose(built.panel["log_return"][start:], TRUE[start:], atol=1e-6)
    assert built.kinds == []


@pytest.mark.parametrize(("factor", "level", "error"), [(0.5, 0.00125, 1e-6), (0.98, 0.3, 4e-4)])
def test_a_rounded_adjusted_close_still_explains_a_split_or_a_dividend(build, factor, level, error):
    built = build(rebase(make_bars(), factor).assign(adj_close=(make_bars().close * level).round(2)))
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=error)


def test_opens_that_only_repeat_the_last_close_are_no_opens(build):
    built = build(repeat_closes_as_opens(make_bars()))
    assert built.panel["log_open"][11:].isna().all() and built.panel["log_high"].notna().all()
    assert_allclose(built.panel["log_return"][1:], TRUE[1:], atol=1e-7)
    assert built.kinds == ["stale open"]


def test_a_thin_share_that_mostly_opens_unchanged_keeps_its_opens(build):
    bars = make_bars()
    is_unchanged = np.arange(len(bars)) % 5 > 0
    bars[is_unchanged] = repeat_closes_as_opens(bars)[is_unchanged]
    assert_allclose(build(bars).panel["log_open"], np.log(bars.open / bars.close), atol=1e-7)


def test_an_excluded_ticker_is_gone_and_an_unknown_one_is_noted(build):
    built = build(make_market(2), exclude=["T01", "NOPE"])
    assert set(built.panel["ticker"]) == {"T00"}
    assert built.quality[["ticker", "kind"]].to_numpy().tolist() == [["T01", "excluded"]]
    assert "NOPE" in built.notes["message"][0]


@pytest.mark.parametrize(
    ("bars", "message"),
    [
        (make_bars().head(0), "no bars"),
        (make_bars().assign(close=-1), "No bar shows"),
        (fill_flat(make_bars(), slice(None), 5.0), "No bar shows"),
    ],
)
def test_having_nothing_usable_is_a_clear_error(build, bars, message):
    with pytest.raises(DataError, match=message):
        build(bars)
