import os

import pandas as pd

from storage.backtests import pool_backtests, save_backtest
from storage.schemas.evaluation import BINS, DAY_SCORES
from storage.tables import conform

TODAY = pd.Timestamp("2024-12-31")


def scores(start, end, rank_ic, rows=10):
    days = pd.DataFrame({"date": pd.date_range(start, end), "rank_ic": rank_ic, "rows": rows})
    days = days.assign(model="ensemble", horizon=1, scored_on=pd.Timestamp(end) + pd.Timedelta(days=2))
    return conform(days.reindex(columns=DAY_SCORES.names), DAY_SCORES)


def pooled(folder, settings_hash="abc", known_by=TODAY):
    return pool_backtests(folder, settings_hash, known_by)["days"].sort_by("date")["rank_ic"].to_pylist()


def test_a_lucky_span_run_later_does_not_displace_the_days_around_it(tmp_path):
    save_backtest(tmp_path, "abc", scores("2024-01-01", "2024-01-04", -0.1), {})
    os.utime(next(tmp_path.rglob("*.parquet")), (0, 0))
    save_backtest(tmp_path, "abc", scores("2024-01-02", "2024-01-03", 0.2), {})
    save_backtest(tmp_path, "abc", scores("2024-01-04", "2024-01-04", None, rows=0), {})
    assert pooled(tmp_path) == [-0.1, 0.2, 0.2, -0.1]


def test_a_backtest_with_other_settings_is_no_evidence(tmp_path):
    save_backtest(tmp_path, "other", scores("2024-01-01", "2024-01-04", 0.1), {})
    assert pooled(tmp_path) == []


def test_a_backtest_that_saw_past_the_day_is_no_evidence(tmp_path):
    save_backtest(tmp_path, "abc", scores("2024-01-01", "2024-01-02", 0.1), {})
    assert pooled(tmp_path, known_by=pd.Timestamp("2024-01-03")) == []
    assert pooled(tmp_path, known_by=pd.Timestamp("2024-01-04")) == [0.1, 0.1]


def test_a_backtest_without_outcomes_leaves_nothing(tmp_path):
    save_backtest(tmp_path, "abc", DAY_SCORES.empty_table(), {})
    assert not list(tmp_path.iterdir())


def test_the_details_are_those_of_the_longest_of_the_known_spans_that_end_last(tmp_path):
    for rows, (start, end) in enumerate([("01", "09"), ("03", "12"), ("05", "12"), ("01", "25")]):
        bins = conform(pd.DataFrame({"rows": [rows]}).reindex(columns=BINS.names), BINS)
        save_backtest(tmp_path, "abc", scores(f"2024-01-{start}", f"2024-01-{end}", 0.1), {"bins": bins})
    found = pool_backtests(tmp_path, "abc", pd.Timestamp("2024-01-20"))
    assert (found["bins"]["rows"].to_pylist(), found["recent"].num_rows) == ([1], 0)
