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
    after = history_of(cache, panel.assign(close=panel["close"] / 10), cutoff=CUTOFF)
    assert before["history"].digest == after["history"].digest


def test_a_return_that_was_settled_after_the_cutoff_is_no_label(cache):
    panel = panel_of(random_returns(tickers=2))
    panel.loc[(panel["date"] == CUTOFF) & (panel["ticker"] == "T00"), "known_on"] = pd.Timestamp("2022-11-01")
    history = history_of(cache, panel, cutoff=CUTOFF)["history"].read()
    assert history.loc[history["settled_return"].isna(), ["date", "ticker"]].to_numpy().tolist() == [[CUTOFF, "T00"]]


def member_spans(history):
    spans = history.read().query("is_member").groupby("ticker")["date"].agg(["min", "max"])
    return {ticker: f"{first:%F} {last:%F}" for ticker, (first, last) in spans.iterrows()}


def test_the_history_has_seven_years_of_each_days_members_the_departed_included(cache):
    panel = panel_of(random_returns(sessions=2200, tickers=4))
    lists = [("T00 T03", "2022-01-03"), ("T00", "2022-06-01"), ("", "2029-06-01"), ("T01", "2029-07-02")]
    members = pd.concat(members_of(tickers.split() or [None], day) for tickers, day in lists)
    members = pd.concat([members, members_of(["T02"], "2030-01-02")])
    history = history_of(cache, panel, members, pd.Timestamp("2029-12-31"))["history"]
    assert member_spans(history) == {"T00": "2023-01-02 2029-05-31", "T01": "2029-07-02 2029-12-31"}


@pytest.mark.parametrize(("first_list", "since"), [(["T00", "T01", "T02"], "2022-10-03"), (["T00"], "2022-01-03")])
def test_the_first_list_stands_for_the_time_before_it_unless_it_was_another_universe(cache, first_list, since):
    returns = random_returns(tickers=4)
    members = pd.concat([members_of(first_list, "2022-09-01"), members_of(returns.columns, "2022-10-03")])
    assert member_spans(history_of(cache, panel_of(returns), members, CUTOFF)["history"])["T03"].startswith(since)


def test_each_months_top_is_chosen_by_what_was_traded_before_it(cache):
    panel = panel_of(random_returns(tickers=3))
    panel["traded_value"] = panel["ticker"].map({"T00": 2.0, "T01": 1.0, "T02": 1.0})
    # By the end of May, this is true of 22 of the last 60 sessions, and by the end of June of 44.
    panel.loc[(panel["ticker"] == "T01") & (panel["date"] >= "2022-05-01"), "traded_value"] = 9.0
    history = history_of(cache, panel, cutoff=CUTOFF, top=1)["history"]
    assert member_spans(history) == {"T00": "2022-01-03 2022-06-30", "T01": "2022-07-01 2022-10-31"}


def test_a_calendar_that_has_grown_leaves_the_fits_inputs_as_they_were(cache):
    panel = panel_of(random_returns())
    short, long = (history_of(cache, panel, calendar=pd.bdate_range("2021", end)) for end in ("2024", "2025"))
    assert all(short[name].digest == long[name].digest for name in ("history", "warm_up", "calendar", "text"))
