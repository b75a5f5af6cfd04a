import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.tasks.panel.markets import (
    DAYS,
    EVENT,
    FINAL_CLOSES,
    calm_returns,
    closes_only,
    make_bars,
    make_crash,
    make_final_trading,
    make_split,
    rebase,
    scale,
)

TRUE = calm_returns()
NEXT = EVENT + 1


def assert_returns(actual, truth, changes):
    expected = pd.Series(truth.copy())
    for row, value in ({0: np.nan} | changes).items():
        expected[row] = value
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("strip", [closes_only, lambda bars: bars])
@pytest.mark.parametrize("factor", [100, 0.01, 1.7, 0.5, 1e-6])
def test_a_one_day_print_is_never_a_return(build, strip, factor):
    built = build(strip(scale(make_bars(), [EVENT], factor)))
    for column in ("log_return", "settled_return"):
        assert_returns(built.panel[column], TRUE, {EVENT: np.nan, NEXT: TRUE[EVENT] + TRUE[NEXT]})
    assert np.flatnonzero(built.panel["is_suspect"]).tolist() == [EVENT]
    assert built.panel["known_on"][EVENT] == DAYS[NEXT] and np.isnan(built.panel["traded_value"][EVENT])
    assert built.quality[["kind", "date", "known_on"]].to_numpy().tolist() == [["spike", DAYS[EVENT], DAYS[NEXT]]]


@pytest.mark.parametrize("columns", [["close", "quoted_close"], ["close", "quoted_close", "adj_close"]])
@pytest.mark.parametrize("factor", [100, 1.2])
def test_a_close_that_leaves_its_own_bar_is_a_spike_even_on_heavy_volume(build, columns, factor):
    bars = scale(scale(make_bars(), [EVENT], factor, columns), [EVENT], 50, ["volume"])
    panel = build(bars).panel
    assert panel["is_suspect"][EVENT]
    assert_returns(panel["settled_return"], TRUE, {EVENT: np.nan, NEXT: TRUE[EVENT] + TRUE[NEXT]})


def test_two_bad_prints_running_are_both_spikes(build):
    built = build(scale(scale(make_bars(), [EVENT], 100), [NEXT], 0.01))
    assert_returns(built.panel["log_return"], TRUE, {EVENT: np.nan, NEXT: np.nan, NEXT + 1: TRUE[EVENT:][:3].sum()})
    assert built.kinds == ["spike", "spike"]


@pytest.mark.parametrize("is_volume_adjusted", [True, False])
@pytest.mark.parametrize("factor", [2 / 3, 1 / 2, 1 / 3, 1 / 4, 1 / 7, 1 / 50, 1 / 100, 2, 10, 100, 190])
def test_a_missed_or_doubled_split_or_a_new_unit_is_left_out(build, factor, is_volume_adjusted):
    bars = rebase(make_bars(), factor)
    if not is_volume_adjusted:
        scale(bars, bars.index >= EVENT, 1.5 / factor, ["volume"])
    built = build(bars)
    for column in ("log_return", "settled_return"):
        assert_returns(built.panel[column], TRUE, {EVENT: np.nan})
    assert built.kinds == ["split or unit"] and built.panel["known_on"][EVENT] == DAYS[NEXT]


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((0.72, 2 / 3, 1.09, 1.5), id="three for two, masked by a rally"),
        pytest.param((0.67, 2 / 3, 1.03, 4), id="three for two, on a busy day"),
        pytest.param((0.5, 0.5, 1.03, 30), id="two for one, on heavy but calm trading"),
        pytest.param((1 / 1.7, 1 / 1.7, 1.03, 1.7), id="bonus issue of an odd ratio"),
    ],
)
def test_a_split_that_is_harder_to_see_is_left_out_too(build, shape):
    bars, returns = make_crash(*shape)
    assert_returns(build(bars).panel["settled_return"], returns, {EVENT: np.nan})


def test_a_large_move_next_day_does_not_confirm_a_quiet_split(build):
    bars, returns = make_crash(0.5, 0.5, 1.03, 1)
    returns[NEXT] += np.log(0.8)
    panel = build(scale(rebase(bars, 0.8, NEXT), [NEXT], 20, ["volume"])).panel
    assert_returns(panel["settled_return"], returns, {EVENT: np.nan})


def test_a_week_in_the_wrong_unit_keeps_the_returns_inside_it(build):
    panel = build(scale(make_bars(), slice(EVENT, EVENT + 4), 100)).panel
    assert_returns(panel["settled_return"], TRUE, {EVENT: np.nan, EVENT + 5: np.nan})


def test_volume_that_was_not_adjusted_for_a_split_costs_no_return(build):
    built = build(scale(make_bars(), slice(EVENT, None), 50, ["volume"]))
    assert_returns(built.panel["log_return"], TRUE, {})


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((0.48, 0.52, 1.25, 12), id="gap like a split, on panic volume"),
        pytest.param((0.476, 0.524, 1.25, 5.7), id="gap like a split and a wild day, in a week of heavy trading"),
        pytest.param((0.46, 0.65, 1.47, 6), id="gap, then a slide"),
        pytest.param((0.47, 0.94, 2.5, 27), id="slide from a normal open"),
        pytest.param((0.66, 0.67, 1.08, 8), id="earnings gap"),
        pytest.param((0.2, 0.22, 1.3, 80), id="failed drug trial"),
        pytest.param((0.2, 0.2, 1.2, 30), id="four fifths lost overnight, on thirty times the volume"),
        pytest.param((0.3, 0.98, 3.4, 30), id="collapse within the day"),
        pytest.param((2.1, 2.1, 1.1, 60), id="squeeze"),
    ],
)
def test_a_move_that_its_own_day_confirms_is_not_suspect(build, shape):
    bars, returns = make_crash(*shape)
    built = build(bars)
    assert_returns(built.panel["log_return"], returns, {})
    assert built.kinds == []


@pytest.mark.parametrize(("ratio", "next_volume", "next_return"), [(0.6, 1, 0), (0.5, 20, -0.09), (0.5, 1, -0.2)])
def test_a_locked_limit_move_waits_a_day_and_then_counts(build, ratio, next_volume, next_return):
    bars, returns = make_crash(ratio, ratio, 1, 0.5)
    returns[NEXT] += next_return
    built = build(scale(rebase(bars, np.exp(next_return), NEXT), [NEXT], next_volume, ["volume"]))
    assert_returns(built.panel["log_return"], returns, {EVENT: np.nan, NEXT: returns[EVENT] + returns[NEXT]})
    assert_returns(built.panel["settled_return"], returns, {})
    assert built.kinds == ["confirmed move"] and built.panel["known_on"][EVENT] == DAYS[NEXT]


def test_a_market_crash_confirms_a_wide_bar_but_not_a_split(build):
    shock = np.where(np.arange(len(DAYS)) == EVENT, -0.08, 0)
    others = [make_bars(f"T{n}", calm_returns(n) + shock) for n in range(10)]
    crash, _ = make_crash(0.63, 0.68, 1.22, 3)
    assert build(crash).panel["is_suspect"].any()
    panel = build(pd.concat([crash, rebase(make_bars("SPLIT", TRUE + shock), 0.5), *others])).panel
    assert panel.query("is_suspect")["ticker"].tolist() == ["SPLIT"]


def test_with_closes_alone_a_halving_in_a_market_crash_is_confirmed(build):
    shock = np.where(np.arange(len(DAYS)) == EVENT, -0.08, 0)
    crash, returns = make_crash(0.47, 0.58, 1.6, 8)
    bars = pd.concat([crash, *(make_bars(f"T{n}", calm_returns(n) + shock) for n in range(10))])
    assert_returns(build(closes_only(bars)).panel.query("ticker == 'A'")["settled_return"], returns, {})


def test_a_whole_market_changing_unit_does_not_confirm_itself(build):
    panel = build(pd.concat([closes_only(rebase(make_bars(f"T{n}"), 0.6)) for n in range(12)])).panel
    assert panel.query("is_suspect")["date"].tolist() == [DAYS[EVENT]] * 12


@pytest.mark.parametrize("shape", [(0.53, 0.53, 1.23, 30), (0.55, 0.73, 1.37, 1600)])
def test_a_fall_past_koreas_daily_limit_is_no_return_whatever_its_volume(build, shape):
    bars, returns = make_crash(*shape)
    assert_returns(build(bars, "XKRX").panel["settled_return"], returns, {EVENT: np.nan})


def test_a_suspect_last_bar_is_withheld_with_its_reason(build):
    built = build(pd.concat([scale(make_bars().head(NEXT), [EVENT], 100), make_bars("B")]))
    last = built.panel.query("ticker == 'A'").iloc[-1]
    assert last["is_suspect"] and last[["log_return", "settled_return", "known_on"]].isna().all()
    assert built.quality[["kind", "action"]].to_numpy().tolist() == [["suspect", "withheld"]]
    assert not built.panel.query("ticker == 'B'")["is_suspect"].any()


@pytest.mark.parametrize(
    ("bars", "ratio"),
    [
        pytest.param(rebase(make_bars(), 0.5), 0.5 * np.exp(TRUE[EVENT]), id="split"),
        pytest.param(rebase(make_bars(), 0.4).head(NEXT), 0.4 * np.exp(TRUE[EVENT]), id="last bar"),
        pytest.param(scale(make_bars(), slice(EVENT, None), 0.01, ["adj_close"]), 0.01, id="bad adjustment"),
        pytest.param(scale(make_bars(), [EVENT], 0.01), np.nan, id="spike"),
    ],
)
def test_a_move_left_out_in_doubt_is_kept_at_face_value(build, bars, ratio):
    expected = np.where(bars.index == EVENT, np.log(ratio), np.nan)
    assert_allclose(build(bars).panel["doubtful_return"], expected, atol=1e-6)


def own_rows(built):
    return built.panel.query("ticker == 'A'").reset_index(drop=True)


@pytest.mark.parametrize("calendar", ["XNYS", "XKRX"])
def test_the_falls_before_a_delisting_count_on_their_own_days_down_to_the_last_bar(build, calendar):
    final = build(make_final_trading(), calendar).panel.tail(len(FINAL_CLOSES))
    assert_allclose(np.exp(final["settled_return"].cumsum()), FINAL_CLOSES, rtol=1e-5)
    assert (final["known_on"] == final["date"]).all()


def test_without_an_adjusted_close_the_falls_before_a_delisting_are_still_doubtful_losses(build):
    final = build(make_final_trading().assign(adj_close=np.nan), "XKRX").panel.tail(len(FINAL_CLOSES))
    total = final[["settled_return", "doubtful_return"]].sum(axis=None)
    assert np.exp(total) == pytest.approx(FINAL_CLOSES[-1], rel=1e-5)


@pytest.mark.parametrize(("has_adjusted_close", "kind"), [(True, "confirmed move"), (False, "split or unit")])
def test_a_quiet_fall_at_no_splits_ratio_is_real_if_the_adjusted_close_shows_no_split(build, has_adjusted_close, kind):
    bars, _ = make_crash(0.513, 0.526, 1.07, 1.2)
    built = build(bars if has_adjusted_close else bars.assign(adj_close=np.nan))
    column = "settled_return" if has_adjusted_close else "doubtful_return"
    assert built.kinds == [kind] and np.expm1(built.panel[column][EVENT]) == pytest.approx(-0.487)


@pytest.mark.parametrize(("calendar", "ratio"), [("XNYS", 1.75), ("XKRX", 0.57)])
@pytest.mark.parametrize(("split_at", "is_real"), [(5, True), (EVENT + 5, False)])
def test_a_quiet_gain_or_a_move_past_the_limit_needs_a_source_that_has_adjusted_for_splits(
    build, calendar, ratio, split_at, is_real
):
    bars, _ = make_crash(ratio, ratio, 1.15, 1)
    panel = own_rows(build(pd.concat([bars, make_split("B", split_at)]), calendar)).set_index("date")
    assert np.exp(panel["settled_return" if is_real else "doubtful_return"][DAYS[EVENT]]) == pytest.approx(ratio)


@pytest.mark.parametrize("factor", [0.5, 2, 0.01])
def test_a_split_that_a_trusted_source_missed_is_still_left_out(build, factor):
    built = build(pd.concat([rebase(make_bars(), factor), *(make_split(ticker, 5) for ticker in "BCD")]))
    assert_returns(own_rows(built)["settled_return"], TRUE, {EVENT: np.nan})


def test_a_trusted_sources_adjustment_stands_although_a_rally_hid_it(build):
    built = build(pd.concat([scale(make_bars(), slice(EVENT, None), 1.25, ["adj_close"]), make_split("B", 5)]))
    assert_returns(own_rows(built)["settled_return"], TRUE, {EVENT: TRUE[EVENT] + np.log(1.25)})


@pytest.mark.parametrize("factor", [1.25, 0.8])
def test_a_trusted_sources_adjustment_falls_if_the_next_bar_undoes_it(build, factor):
    built = build(pd.concat([scale(make_bars(), [EVENT], factor, ["adj_close"]), make_split("B", 5)]))
    for column in ("log_return", "settled_return"):
        assert_returns(own_rows(built)[column], TRUE, {EVENT: np.nan, NEXT: TRUE[EVENT] + TRUE[NEXT]})


def test_a_reverse_split_during_a_halt_does_not_hide_the_loss_on_resuming(build):
    bars = make_final_trading()
    scale(bars, slice(EVENT, None), 30, ["open", "high", "low", "close", "quoted_close"])
    final = build(bars, "XKRX").panel.tail(len(FINAL_CLOSES))
    assert_allclose(np.exp(final["settled_return"].cumsum()), FINAL_CLOSES, rtol=1e-5)


def after_a_year(bars):
    """The bars from the event on come 52 weeks later."""
    return bars.assign(date=bars.date.mask(bars.index >= EVENT, bars.date + pd.Timedelta(weeks=52)))


@pytest.mark.parametrize("ratio", [1.32, 1, 0.8, 0.3])
def test_a_reused_ticker_has_no_return_across_its_gap(build, ratio):
    built = build(after_a_year(rebase(make_bars(), ratio)))
    for column in ("log_return", "settled_return"):
        assert_returns(built.panel[column], TRUE, {EVENT: np.nan})
    assert built.panel["doubtful_return"][EVENT] == pytest.approx(TRUE[EVENT] + np.log(ratio))
    assert "long gap" in built.kinds


def test_a_sell_off_after_a_halt_of_a_year_counts(build):
    final = build(after_a_year(make_final_trading()), "XKRX").panel.tail(len(FINAL_CLOSES))
    assert_allclose(np.exp(final["settled_return"].cumsum()), FINAL_CLOSES, rtol=1e-5)


def test_filler_through_a_long_halt_shows_that_it_is_the_same_company(build):
    bars = after_a_year(rebase(make_bars(), 1.2))
    halt = pd.bdate_range(DAYS[EVENT], bars.date[EVENT], inclusive="left")
    filler = pd.DataFrame({"date": halt, "ticker": "A", "close": bars.close[EVENT - 1], "volume": 0.0})
    panel = build(pd.concat([bars, filler])).panel
    assert_returns(panel["settled_return"], TRUE, {EVENT: TRUE[EVENT] + np.log(1.2)})
