import pandas as pd
import pytest

from tests.tasks.panel.markets import DAYS, EVENT, calm_returns, closes_only, fill_flat, make_bars, make_market

SATURDAY, THANKSGIVING = pd.Timestamp("2023-09-16"), pd.Timestamp("2023-11-23")


def sessions(built):
    return built.panel["date"].unique().tolist()


@pytest.mark.parametrize(("count", "day"), [(1, SATURDAY), (3, SATURDAY), (3, THANKSGIVING), (12, THANKSGIVING)])
def test_one_stray_bar_makes_no_session(build, count, day):
    built = build(pd.concat([make_market(count), make_bars("T00", [0.1], [day])]))
    assert sessions(built) == DAYS.tolist()
    assert built.quality.query("kind == 'stray bar'")[["ticker", "date"]].to_numpy().tolist() == [["T00", day]]
    assert built.panel.query("ticker == 'T00'")["log_return"][1:].tolist() == pytest.approx(
        calm_returns()[1:], abs=1e-7
    )


@pytest.mark.parametrize(("count", "is_session"), [(3, True), (4, False), (12, False)])
def test_a_scheduled_day_with_one_bar_is_a_session_only_among_a_few_tickers(build, count, is_session):
    bars = make_market(count)
    built = build(bars[(bars.date != DAYS[EVENT]) | (bars.ticker == "T00")])
    assert (DAYS[EVENT] in sessions(built)) == is_session


@pytest.mark.parametrize("count", [1, 3, 12])
def test_a_day_of_flat_filler_is_no_session(build, count):
    bars = make_market(count)
    is_filler = bars.date == DAYS[EVENT]
    for row in bars.index[is_filler]:
        fill_flat(bars, [row], bars.close[row - 1])
    built = build(bars)
    assert sessions(built) == DAYS.delete(EVENT).tolist()
    assert built.kinds == ["no session"] and built.quality["ticker"].isna().all()


@pytest.mark.parametrize("strip", [closes_only, lambda bars: bars])
@pytest.mark.parametrize(("count", "day"), [(1, THANKSGIVING), (3, THANKSGIVING), (3, pd.Timestamp("2023-11-14"))])
def test_a_day_copied_from_the_last_is_no_session(build, strip, count, day):
    bars = strip(make_market(count))
    assert sessions(build(pd.concat([bars, bars[bars.date == DAYS[-1]].assign(date=day)]))) == DAYS.tolist()


def test_a_saturday_on_which_the_market_traded_is_a_session(build):
    days = DAYS.insert(9, SATURDAY)
    built = build(pd.concat([make_bars(ticker, days=days) for ticker in "ABC"]))
    assert sessions(built) == days.tolist() and built.kinds == ["extra session"] and built.notes.empty


def test_a_lone_ticker_overrules_another_exchanges_calendar_with_a_warning(build):
    days = pd.bdate_range("2023-01-02", "2023-12-29")
    built = build(make_bars(days=days))
    assert sessions(built) == days.tolist()
    assert built.notes["is_warning"][0] and "10 of the calendar's holidays" in built.notes["message"][0]


def test_weekdays_before_the_calendar_begins_are_sessions(build):
    days = pd.bdate_range("1989-12-04", "1989-12-29").append(pd.bdate_range("1990-01-02", periods=5))
    built = build(make_bars(days=days))
    assert sessions(built) == days.tolist() and built.kinds == []


def test_a_universe_that_shrinks_for_good_has_sessions_again_after_a_week(build):
    bars = make_market(20)
    built = build(bars[(bars.date < DAYS[EVENT]) | (bars.ticker < "T02")])
    assert sessions(built) == [*DAYS[:EVENT], *DAYS[EVENT + 5 :]]
