import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from storage.errors import DataError
from tests.tasks.panel.markets import calm_returns, closes_only, make_bars


@pytest.fixture
def days_of(sessions_of):
    def days(calendar, start="2023-01-03", end="2023-12-28"):
        dates = pd.DatetimeIndex(sessions_of(calendar).read()["date"])
        return dates[(dates >= start) & (dates <= end)]

    return days


def make_group(prefix, count, days):
    return pd.concat([make_bars(f"{prefix}{n}", calm_returns(n, len(days)), days) for n in range(count)])


def named(built, kind):
    return built.quality.loc[built.quality["kind"] == kind, "ticker"].tolist()


@pytest.mark.parametrize("calendar", ["XNYS", "XKRX"])
@pytest.mark.parametrize("sound", [0, 3])
@pytest.mark.parametrize(
    "shift", [pd.Timedelta(days=-1), pd.Timedelta(days=1), -pd.offsets.BDay(), pd.offsets.BDay()], ids=str
)
def test_bars_dated_a_day_off_give_the_same_panel_as_sound_ones(build, days_of, calendar, sound, shift):
    bars = make_group("T", sound + 3, days_of(calendar))
    is_off = bars.ticker < "T3"
    built = build(bars.assign(date=bars.date.mask(is_off, bars.date + shift)), calendar)
    assert_frame_equal(built.panel, build(bars, calendar).panel)
    assert named(built, "shifted dates") == ["T0", "T1", "T2"] and len(built.kinds) == 3


def test_a_shift_is_repaired_in_prices_that_ignore_holidays(build):
    bars = make_group("T", 4, pd.bdate_range("2023-01-03", "2023-12-28"))
    early = bars.assign(date=bars.date.mask(bars.ticker < "T2", bars.date - pd.Timedelta(days=1)))
    assert_frame_equal(build(early).panel, build(bars).panel)


def test_later_nights_change_no_row_once_a_shift_or_another_exchange_has_shown(build, days_of):
    local = days_of("XNYS")
    early = make_group("EARLY", 2, local - pd.Timedelta(days=1))
    bars = pd.concat([make_group("US", 2, local), early, make_group("KR", 2, days_of("XKRX"))])
    whole, partial = (
        build(bars[bars.date <= day]).panel.query("date < '2023-04-03'") for day in ("2024", "2023-04-03")
    )
    assert_frame_equal(whole, partial)


@pytest.mark.parametrize("strip", [closes_only, lambda bars: bars])
@pytest.mark.parametrize(
    ("calendar", "other", "locals_", "foreigners", "end"),
    [
        ("XNYS", "XKRX", 15, 15, "2023-12-28"),
        ("XKRX", "XNYS", 15, 15, "2023-12-28"),
        ("XTKS", "XKRX", 1, 9, "2023-12-28"),
        ("XNYS", "XTKS", 9, 1, "2023-03-22"),
    ],
)
def test_another_exchanges_tickers_are_left_out_and_named(
    build, days_of, strip, calendar, other, locals_, foreigners, end
):
    local = strip(make_group("L", locals_, days_of(calendar, end=end)))
    foreign = strip(make_group("F", foreigners, days_of(other, end=end)))
    built = build(pd.concat([local, foreign]), calendar)
    assert_frame_equal(built.panel, build(local, calendar).panel)
    assert named(built, "other exchange") == sorted(set(foreign.ticker)) and len(built.kinds) == foreigners
    assert built.notes["is_warning"][0] and "F0" in built.notes["message"][0]


def test_a_ticker_whose_dates_are_off_for_part_of_its_history_is_left_out(build, days_of):
    days = days_of("XNYS")
    partly = make_bars("PART", days=days[:120].append(days[121:] - pd.Timedelta(days=1)))
    assert named(build(pd.concat([make_group("T", 3, days), partly])), "other exchange") == ["PART"]


def test_a_whole_folder_of_another_exchange_is_kept_with_advice_to_set_the_calendar(build, days_of):
    days = days_of("XKRX")
    built = build(pd.concat([make_group("T", 4, days), make_bars("NEW", days=days[-20:])]))
    assert built.panel["date"].unique().tolist() == days.tolist() and built.panel["ticker"].nunique() == 5
    assert "set calendar" in built.notes["message"][0]


def test_halts_thin_trading_and_a_few_stray_bars_cost_no_ticker_and_move_no_date(build, days_of):
    days, random = days_of("XNYS"), np.random.default_rng(0)
    thin = [make_bars(f"THIN{n}", days=days[random.random(len(days)) < 0.2]) for n in range(20)]
    strays = days.union(pd.to_datetime(["2023-01-16", "2023-03-04", "2023-07-04"]))
    others = [make_bars("HALTED", days=days.delete(slice(50, 150))), make_bars("STRAYS", days=strays)]
    bars = pd.concat([make_group("T", 20, days), *thin, *others])
    built = build(bars)
    assert set(built.kinds) == {"stray bar", "no session"} and len(built.panel) == len(bars) - 3


def period_ends(days, period):
    return pd.DatetimeIndex(days.to_series().groupby(days.to_period(period)).max())


@pytest.mark.parametrize("calendar", ["XNYS", "XKRX", "XTKS"])
@pytest.mark.parametrize(("period", "name"), [("W", "weekly"), ("M", "monthly")])
def test_weekly_or_monthly_bars_are_refused_or_among_daily_ones_left_out(build, days_of, calendar, period, name):
    days = days_of(calendar, "2021-01-01")
    slow = make_bars("SLOW", days=period_ends(days, period))
    with pytest.raises(DataError, match=f"These are {name} bars"):
        build(slow, calendar)
    built = build(pd.concat([make_group("T", 2, days), slow]), calendar)
    assert set(built.panel["ticker"]) == {"T0", "T1"} and built.kinds == ["not daily"]
    assert "SLOW" in built.notes["message"][0]


def test_a_history_that_begins_monthly_keeps_its_daily_bars(build, days_of):
    daily = days_of("XNYS")
    bars = make_bars(days=period_ends(days_of("XNYS", "2020-01-01", "2022-12-31"), "M").append(daily))
    assert build(bars).panel["date"].tolist() == daily.tolist()
