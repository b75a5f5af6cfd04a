import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.tasks.panel.markets import (
    DAYS,
    EVENT,
    PRICES,
    closes_only,
    fill_flat,
    make_bars,
    make_crash,
    make_final_trading,
    make_split,
    rebase,
    repeat_closes_as_opens,
    scale,
)

HINDSIGHT = ["settled_return", "doubtful_return", "known_on"]
EVERY_DAY = pd.date_range("2023-11-01", "2024-01-20")


def make_dirty_ticker(random, ticker):
    days = EVERY_DAY[random.random(len(EVERY_DAY)) < np.where(EVERY_DAY.day_of_week < 5, 0.9, 0.2)]
    bars = make_bars(ticker, random.normal(0, 0.03, len(days)), days)
    for row in random.integers(1, len(days), 16):
        rows = slice(row, [row, row + 2, None][random.integers(3)])
        match random.integers(6):
            case 0 | 1:
                scale(bars, rows, random.choice([0.01, 0.5, 0.6, 1.7, 2, 100]))
                scale(bars, [row], random.choice([1, 30]), ["volume"])
            case 2:
                scale(bars, slice(row, row + 1), random.choice([-1, 0, np.nan, 1.3, 100]), [random.choice(PRICES)])
            case 3:
                fill_flat(bars, slice(row, row + random.integers(7)), bars.close[row - 1])
            case 4:
                scale(bars, rows, random.choice([0, np.nan, 50]), ["volume"])
            case 5:
                bars.loc[row, "date"] = days[row - 1]
    return closes_only(bars) if random.random() < 0.2 else bars.iloc[random.integers(10) :]


def assert_same_up_to(day, whole, partial):
    whole, partial = (panel[panel["date"] <= day] for panel in (whole, partial))
    assert_frame_equal(whole.drop(columns=HINDSIGHT), partial.drop(columns=HINDSIGHT), check_exact=True)
    assert_frame_equal(*(panel[panel["known_on"] <= day] for panel in (whole, partial)), check_exact=True)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_after_a_day_changes_what_was_known_on_it(build, seed):
    random = np.random.default_rng(seed)
    tickers = [f"T{n}" for n in range([1, 3, 6, 14][seed])]
    bars = pd.concat([make_dirty_ticker(random, ticker) for ticker in tickers])
    garbage = pd.concat([make_dirty_ticker(random, ticker) for ticker in ["NEW", *tickers]])
    whole = build(bars).panel
    suspect_days = whole.query("is_suspect")["date"]
    for day in [*random.choice(suspect_days, 2), *random.choice(EVERY_DAY[20:], 2)]:
        past = bars[bars.date <= day]
        assert_same_up_to(day, whole, build(past).panel)
        assert_same_up_to(day, whole, build(pd.concat([past, garbage[garbage.date > day]])).panel)


@pytest.mark.parametrize(
    "bars",
    [
        scale(make_bars(), [EVENT], 100),
        rebase(make_bars(), 0.5),
        make_crash(0.46, 0.65, 1.5, 6)[0],
        make_crash(0.6, 0.6, 1, 0.5)[0],
        make_final_trading(),
        pd.concat([scale(make_bars(), [EVENT], 1.2, ["adj_close"]), make_split("B", at=5)]),
        pd.concat([scale(make_bars(), slice(EVENT, None), 1.2, ["adj_close"]), make_split("B", at=EVENT + 1)]),
        repeat_closes_as_opens(make_bars()),
    ],
    ids=[
        "spike",
        "missed split",
        "crash",
        "crash confirmed later",
        "final trading",
        "adjustment undone",
        "source trusted later",
        "stale opens",
    ],
)
def test_the_nights_around_an_event_agree_with_the_replay(build, bars):
    whole = build(bars).panel
    for day in DAYS[EVENT - 1 : EVENT + 2]:
        assert_same_up_to(day, whole, build(bars[bars.date <= day]).panel)


def test_another_ticker_s_last_bars_do_not_decide_whether_a_ticker_s_first_are_rounded(build):
    rounded = [bars.assign(adj_close=(bars.close * 0.9).round()) for bars in map(make_bars, "AB")]
    rounded[0].loc[:EVENT, "adj_close"] += 0.123456
    bars = pd.concat(rounded)
    assert_same_up_to(DAYS[EVENT], build(bars).panel, build(bars[bars.date <= DAYS[EVENT]]).panel)


def test_cleaning_a_few_tickers_at_a_time_changes_nothing(build, cache, monkeypatch):
    random = np.random.default_rng(0)
    bars = pd.concat([make_dirty_ticker(random, f"T{n}") for n in range(14)])
    at_once = build(bars)
    shutil.rmtree(cache.root / "panel")
    monkeypatch.setattr("tasks.panel.bars.BLOCK_BARS", 40)
    in_blocks = build(bars)
    assert_frame_equal(in_blocks.panel, at_once.panel, check_exact=True)
    assert_frame_equal(in_blocks.quality, at_once.quality)


def test_the_level_of_prices_and_volumes_changes_no_finding_and_no_ratio(build):
    random = np.random.default_rng(0)
    bars = pd.concat([make_dirty_ticker(random, f"T{n}") for n in range(6)], ignore_index=True)
    before = build(bars).panel
    restated = scale(scale(bars, slice(None), 2.0**-14), slice(None), 2.0**14, ["volume"])
    assert_frame_equal(before.drop(columns="close"), build(restated).panel.drop(columns="close"), check_exact=True)
