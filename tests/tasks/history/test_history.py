import pandas as pd
import pytest

from tasks.history.cutoff import last_session_before, period_start
from tests.tasks.panels import history_of, members_of, panel_of, random_returns

CUTOFF = pd.Timestamp("2022-10-31")


@pytest.mark.parametrize(
    ("refit", "cutoff"),
    [
        ("daily", "2024-05-14"),
        ("weekly", "2024-05-10"),
        ("monthly", "2024-04-30"),
        ("quarterly", "2024-03-28"),
        ("yearly", "2023-12-29"),
    ],
)
def test_the_cutoff_is_the_last_session_before_the_period(sessions_of, refit, cutoff):
    days = pd.DatetimeIndex(sessions_of().read()["date"])
    assert last_session_before(days, period_start(pd.Timestamp("2024-05-15"), refit)) == pd.Timestamp(cutoff)


def test_a_restated_price_level_and_later_bars_leave_the_history_as_it_was(cache):
    panel = panel_of(random_returns())
    before = history_of(cache, panel[panel["date"] <= CUTOFF], cutoff=CUTOFF)
    after = history_of(cache, panel.assign(close=panel["close"] / 10, traded_value=1.0), cutoff=CUTOFF)
    assert before["history"].digest == after["history"].digest


def test_a_return_that_was_settled_after_the_cutoff_is_no_label(cache):
    panel = panel_of(random_returns(tickers=2))
    panel.loc[(panel["date"] == CUTOFF) & (panel["ticker"] == "T00"), "known_on"] = pd.Timestamp("2022-11-01")
    history = history_of(cache, panel, cutoff=CUTOFF)["history"].read()
    assert history.loc[history["settled_return"].isna(), ["date", "ticker"]].to_numpy().tolist() == [[CUTOFF, "T00"]]


def test_the_history_has_seven_years_of_the_members_on_the_cutoff(cache):
    panel = panel_of(random_returns(sessions=2200, tickers=3))
    listings = [(["T00"], "2025-01-02"), (["T00", "T01"], "2029-06-01"), (["T02"], "2030-01-02")]
    members = pd.concat(members_of(*listing) for listing in listings)
    history = history_of(cache, panel, members, pd.Timestamp("2029-12-31"))["history"].read()
    assert set(history["ticker"]) == {"T00", "T01"}
    assert history["date"].min() == pd.Timestamp("2023-01-02")
