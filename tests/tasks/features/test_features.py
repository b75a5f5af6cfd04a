from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from storage.cache import StageCache
from storage.schemas.market import MEMBERS, PANEL
from storage.tables import conform
from tasks.arrays import trailing
from tasks.arrays.grid import Grid
from tasks.arrays.trailing import change_over, decayed_mean, running_sum
from tasks.features.market import Market
from tasks.features.page import features_page
from tasks.features.prices import season_features
from tasks.features.settings import Group
from tasks.features.table import PRICE_GROUPS, FitInputs, feature_table
from tasks.features.task import build_recent_features, period_table
from tests.notes import worded
from tests.tasks.panels import WEEKDAYS, comoving_returns, features_of, members_of, panel_of, random_returns


def market_of(returns, calendar=WEEKDAYS):
    return Market(Grid.of(pa.Table.from_pandas(panel_of(returns).assign(is_member=True))), calendar)


def gappy(sessions=300, tickers=12):
    returns = random_returns(sessions, tickers)
    return returns.mask(np.random.default_rng(1).random(returns.shape) < 0.05)


def test_trailing_statistics_agree_with_pandas():
    values = gappy()
    expected = values.ewm(halflife=7).mean().fillna(0)
    np.testing.assert_allclose(trailing.decayed_mean(values.to_numpy(), 7), expected, atol=1e-9)
    expected = values.rolling(9, min_periods=0).sum()
    np.testing.assert_allclose(trailing.trailing_sum(values.to_numpy(), 9), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (4, 1), (300, 200)])
def test_ranks_agree_with_pandas_on_ties_gaps_and_infinities(shape):
    values = np.random.default_rng(0).choice([np.nan, -np.inf, np.inf, -0.0, 0.0, *range(1, 40)], shape)
    ranks = pd.DataFrame(values).rank(axis=1)
    np.testing.assert_array_equal(trailing.centred_ranks(values), ranks.sub(ranks.mean(axis=1), axis=0))


def test_volatility_is_riskmetrics(cache):
    returns = random_returns()
    found = features_of(cache, returns)["features"].read().pivot(index="date", columns="ticker", values="volatility")
    expected = np.sqrt((returns**2).ewm(alpha=0.06).mean()).clip(lower=1e-3)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("sessions", [3, 130, 260, 391])
def test_no_feature_changes_when_later_sessions_are_added(sessions):
    def table(returns):
        market, no_fit = market_of(returns), FitInputs(None, None, None, pd.DataFrame())
        return feature_table(market, no_fit, list(PRICE_GROUPS), *[market.panel.has_row()] * 2).to_pandas()

    returns = gappy(450, 30)
    whole = table(returns)
    early = whole[whole["date"] <= returns.index[sessions - 1]].reset_index(drop=True)
    pd.testing.assert_frame_equal(table(returns[:sessions]), early, check_exact=True)


@pytest.mark.parametrize("first", [0, 20, 27, 59])
def test_trailing_statistics_of_a_wide_market_are_those_of_pandas_from_any_session_on(first):
    returns = gappy(60, 2000)
    means, sums = returns.ewm(halflife=5).mean().fillna(0), returns.fillna(0).rolling(25, min_periods=1).sum()
    np.testing.assert_allclose(decayed_mean(returns.to_numpy(), 5, first=first), means[first:], atol=1e-8)
    np.testing.assert_allclose(change_over(running_sum(returns.to_numpy()), 25, first), sums[first:], atol=1e-12)


def test_a_session_has_the_same_features_in_a_fit_and_in_a_forecast(cache):
    returns = gappy(1060, 30)
    members = pd.concat([members_of(returns.columns[:25]), members_of(returns.columns[5:], "2025-11-03")])
    later = features_of(cache, returns, members, select=False)
    fit = features_of(cache, returns[:"2025-12-31"], members, select=False)
    inputs, last = (later[name] for name in ("panel", "members", "sessions")), returns.index[-1]
    recent = build_recent_features.execute(cache, *inputs, None, fit, [last], 10, 0)[0][period_table("features", last)]
    for_labels = ["is_usable", "settled_return", "held_return", "log_open", "is_locked"]
    seen, fitted = (
        ref.read().set_index(["date", "ticker"]).drop(columns=for_labels) for ref in (recent, later["features"])
    )
    assert set(seen.index.get_level_values("date").year) == {2025, 2026} and "summary.cluster.mean_1" in seen
    forecast, of_clusters = seen.loc["2026":], list(seen.filter(like=".cluster."))
    again = fitted.loc[forecast.index]
    pd.testing.assert_frame_equal(forecast.drop(columns=of_clusters), again.drop(columns=of_clusters), check_exact=True)
    np.testing.assert_allclose(forecast[of_clusters], again[of_clusters], atol=0.002)
    # Of the sessions before the cutoff, a forecast reads only the daily features.
    windows = seen.filter(like="daily.").astype(float)
    np.testing.assert_allclose(windows, fitted.loc[seen.index, windows.columns], atol=0.005)


def test_a_night_computes_only_the_periods_whose_rows_changed_and_equals_a_cold_one(cache, tmp_path, monkeypatch):
    returns, ends = gappy(1110, 30), [*pd.to_datetime(["2026-01-30", "2026-02-27"])]
    members = members_of(returns.columns[:25])
    fit, first_days = features_of(cache, returns[:"2025-12-31"], members, select=False), []

    def noting(*inputs):
        table = feature_table(*inputs)
        first_days.append(f"{table['date'][0].as_py():%Y-%m}")
        return table

    def night(returns, members, last):
        tables = {"panel": panel_of(returns[:last]), "members": members}
        schemas = {"panel": PANEL, "members": MEMBERS}
        refs, _ = cache.put("inputs", None, {name: conform(tables[name], schemas[name]) for name in tables})
        inputs = refs["panel"], refs["members"], fit["sessions"], None, fit, [*ends, pd.Timestamp(last)], 10, 0
        cold, warm = (build_recent_features.execute(own, *inputs)[0] for own in (StageCache(tmp_path / last), cache))
        assert {name: ref.digest for name, ref in warm.items()} == {name: ref.digest for name, ref in cold.items()}
        return first_days[-1]

    monkeypatch.setattr("tasks.features.task.feature_table", noting)
    assert night(returns, members, "2026-03-03") == "2025-10"
    assert night(returns, members, "2026-03-04") == "2026-03"
    returns.loc["2026-02-10", "T03"] = 0.05
    assert night(returns, members, "2026-03-05") == "2026-02"
    members = pd.concat([members, members_of(returns.columns[3:], "2026-03-06")])
    assert night(returns, members, "2026-03-06") == "2025-10"
    assert night(returns, members, "2026-03-09") == "2025-10"  # the new members' earlier sessions belong to March


def test_a_ticker_is_trained_on_and_counts_in_ranks_and_means_only_while_it_is_a_member(cache):
    returns, left = random_returns(tickers=24), "2022-09-01"
    members = pd.concat([members_of(returns.columns), members_of(returns.columns[1:], left)])
    before, after = returns.copy(), returns.copy()
    before.loc["2022-06-01", "T00"] = after.loc["2022-10-03":, "T00"] = -0.02
    plain, moved_before, moved_after = (
        features_of(cache, version, members, inputs=list(PRICE_GROUPS))["features"].read().query("is_usable")
        for version in (returns, before, after)
    )
    assert plain.query("ticker == 'T00'")["date"].max() == pd.Timestamp("2022-08-31")
    pd.testing.assert_frame_equal(moved_after, plain, check_exact=True)
    assert not moved_before.query("ticker == 'T01'").equals(plain.query("ticker == 'T01'"))


def test_the_next_session_and_the_turn_of_the_month_follow_the_exchanges_holidays(sessions_of):
    calendar = pd.DatetimeIndex(sessions_of().read()["date"])
    days = calendar[(calendar >= "2023-10") & (calendar < "2024-04-10")]
    returns = random_returns(len(days)).set_axis(days)
    # Good Friday was March 29, and April 1 is a day short of 13 weeks after January 2.
    returns.loc["2024-01-02", "T00"] = 0.2
    found = {each.name: pd.Series(each.values[:, 0], days) for each in season_features(market_of(returns, calendar))}
    assert found["is_before_month_end"]["2024-03":].loc[lambda flags: flags].index.tolist() == [
        pd.Timestamp("2024-03-27")
    ]
    assert found["is_before_month_start"]["2024-03":].idxmax() == pd.Timestamp("2024-03-28")
    assert found["quarter_ago_other_day"]["2024-03-28"] > 1


def test_the_manual_lists_every_feature_as_the_code_defines_it():
    page = (Path(__file__).parents[3] / "docs/features.md").read_text("utf-8")
    assert page == features_page(), "run: make docs/features.md"
    assert all(f"## `{group}`" in page for group in get_args(Group))


def test_only_the_chosen_inputs_are_built_and_outliers_are_not_trained_on(cache):
    returns = random_returns()
    returns.iloc[250:, 0] = 0.08
    table = features_of(cache, returns, inputs="return,volume")["features"].read()
    assert [name for name in table if "." in name] == ["daily.return.scaled", "daily.volume.relative"]
    assert set(table.loc[table["is_usable"], "ticker"]) == set(returns.columns) - {"T00"}


def test_a_clusters_mean_is_of_its_other_members_and_is_used_where_it_foretells(cache):
    refs = features_of(cache, comoving_returns(800, momentum=0.4), inputs="return,cluster")
    day = refs["features"].read().tail(36).set_index("ticker")
    residuals = day["daily.return.scaled"].astype(float) - day["daily.return.scaled"].astype(float).mean()
    assert day.loc["T00", "summary.cluster.mean_1"] == pytest.approx(3 * residuals["T01":"T11"].mean(), abs=0.01)


@pytest.mark.parametrize(("has_splits", "has_failures"), [(True, True), (True, False), (False, True)])
def test_size_is_a_feature_only_where_prices_are_as_quoted_and_failures_are_kept(cache, has_splits, has_failures):
    returns = random_returns()
    returns.iloc[200:, : 3 * has_failures] = np.nan
    panel = panel_of(returns)
    panel.loc[(panel["ticker"] >= "T09") & (panel["date"] > "2022-06") & has_splits, "close"] /= 5
    table = features_of(cache, panel, inputs="return,size")["features"].read()
    assert ("summary.size.price" in table) == (has_splits and has_failures)


def test_a_group_that_adds_nothing_is_switched_off_and_named(cache):
    refs = features_of(cache, random_returns(600, 30))
    assert "The cluster features are switched off" in worded(refs["notes"])["message"].str.cat()
    assert not [name for name in refs["features"].arrow().column_names if ".cluster." in name]
