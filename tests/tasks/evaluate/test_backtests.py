"""Which stored backtests a night may rest on."""

import os

import pandas as pd
import pytest

from storage.backtests import BacktestStore
from storage.schemas.forecasts import FORECASTS
from storage.schemas.market import MEMBERS, PANEL
from storage.schemas.text import NEWS
from tasks.evaluate.backtests import Data
from tasks.evaluate.task import evaluate, keep_backtest, recall_backtests, summarise_days
from tests.tasks.evaluate.markets import forecasts_of, future, noisy_view, panel_of, random_returns, traded

RETURNS = random_returns(150, 24)
DAYS = RETURNS.index
VIEW = noisy_view(RETURNS, 0.3)


class Shelf:
    def __init__(self, folder, cache, as_ref):
        self.store, self.cache, self.as_ref = BacktestStore(folder), cache, as_ref

    def data(self, returns=RETURNS, news=None):
        members = pd.DataFrame({"date": pd.Timestamp("1900"), "ticker": returns.columns, "name": ""})
        return Data(self.as_ref(panel_of(returns), PANEL), self.as_ref(members.assign(industry=None), MEMBERS), news)

    def news(self, text):
        stories = {"ticker": "T00", "text": text, "published_at": DAYS.tz_localize("UTC"), "first_seen": None}
        return self.as_ref(pd.DataFrame(stories), NEWS)

    def keep(self, view, method="abc", data=None):
        for found in self.store.backtests():
            os.utime(found.path, (0, found.path.stat().st_mtime - 1))
        data = data or self.data()
        scored, _ = evaluate.execute(self.cache, [self.as_ref(forecasts_of(view), FORECASTS)], data.panel, 0.1)
        keep_backtest.execute(self.cache, scored, self.store, method, data, data.panel, "", 0.1)
        return scored

    def recall(self, data=None, as_of=DAYS[-1], cost_bps=15, portfolio_share=0.1, **account):
        arguments = self.store.backtests(), "abc", data or self.data(), as_of, portfolio_share
        pooled = recall_backtests.execute(self.cache, *arguments)[0]
        pooled |= summarise_days.execute(self.cache, pooled["days"], cost_bps)[0] | traded(
            self.cache, pooled, **account
        )
        return {name: ref.read() for name, ref in pooled.items()}


@pytest.fixture
def shelf(tmp_path, cache, as_ref):
    return Shelf(tmp_path, cache, as_ref)


def test_a_lucky_span_run_later_does_not_displace_the_days_around_it(shelf):
    shelf.keep(-future(RETURNS)[:4])
    shelf.keep(future(RETURNS)[1:3])
    assert shelf.recall()["days"]["rank_ic"].tolist() == pytest.approx([-1, 1, 1, -1])


def test_only_the_longest_unbroken_span_is_evidence(shelf):
    for start, stop in [(0, 5), (10, 15), (30, 40), (40, 44), (42, 50), (51, 60)]:
        shelf.keep(VIEW[start:stop])
    found = shelf.recall()
    assert found["days"]["date"].tolist() == list(DAYS[30:50])
    assert found["tries"].iloc[0].tolist() == [0, 3]


def test_other_methods_are_no_evidence_and_those_on_the_span_are_counted(shelf):
    for method, start in [("one", 0), ("one", 10), ("two", 15), ("elsewhere", 100)]:
        shelf.keep(VIEW[start : start + 20], method)
    assert shelf.recall()["days"].empty
    shelf.keep(VIEW[:20])
    assert shelf.recall()["tries"].iloc[0].tolist() == [2, 0]


def test_a_backtest_to_the_day_is_evidence_as_far_as_it_was_known_and_a_later_one_is_not(shelf):
    shelf.keep(VIEW[:21])
    found = shelf.recall(as_of=DAYS[20])
    assert (found["days"]["date"].max(), found["recent"]["as_of"].max()) == (DAYS[18], DAYS[19])
    assert found["account"]["date"].max() == DAYS[20]
    assert shelf.recall(as_of=DAYS[19])["days"].empty


def corrected(returns):
    returns = returns.copy()
    returns.iloc[5:40:4, 3] += 0.02
    return returns


OTHERS = random_returns(150, 24, seed=7)


@pytest.mark.parametrize(
    ("returns", "is_kept"),
    [
        (corrected(RETURNS), True),
        (RETURNS.join(OTHERS.iloc[90:, :3].add_prefix("NEW")), True),
        (RETURNS.drop(columns="T03"), True),
        (RETURNS[50:], True),
        (OTHERS, False),
        (OTHERS.add_prefix("REAL"), False),
        (RETURNS.join(OTHERS.add_prefix("REAL")), False),
        (RETURNS.join(OTHERS[120:].add_prefix("REAL")), False),
        (RETURNS.iloc[:, :12], False),
    ],
)
def test_a_backtest_outlives_a_few_changes_to_the_prices_and_no_more(shelf, returns, is_kept):
    shelf.keep(VIEW[:100])
    assert len(shelf.recall(shelf.data(returns))["days"]) == 100 * is_kept


def test_a_backtest_belongs_to_its_news_too(shelf):
    shelf.keep(VIEW[:100], data=shelf.data(news=shelf.news("planted")))
    kept = [
        len(shelf.recall(shelf.data(news=news))["days"]) for news in (shelf.news("planted"), shelf.news("real"), None)
    ]
    assert kept == [100, 0, 0]


def test_a_rerun_without_a_ticker_does_not_replace_the_backtest_that_had_it(shelf):
    shelf.keep(VIEW[:30])
    shelf.keep(VIEW[:30].drop(columns="T03"), data=shelf.data(RETURNS.drop(columns="T03")))
    assert set(shelf.recall()["days"]["rows"]) == {24}


def test_a_backtest_is_scored_and_traded_again_under_other_settings(shelf, evaluated):
    settings = {"cost_bps": 40, "portfolio_share": 0.25, "holdings": 3, "sell_bps": 30}
    shelf.keep(VIEW[:70])
    expected = evaluated(panel_of(RETURNS), forecasts_of(VIEW[:70]), **settings)
    pd.testing.assert_frame_equal(shelf.recall(**settings)["metrics"], expected["metrics"].read())
    pd.testing.assert_frame_equal(shelf.recall(**settings)["account"], expected["account"].read()[:70])


def test_backtests_that_join_are_traded_as_one_account(shelf, evaluated):
    for start, stop in [(0, 30), (20, 50), (50, 70)]:
        shelf.keep(VIEW[start:stop])
    whole = evaluated(panel_of(RETURNS), forecasts_of(VIEW[:70]))["account"].read()
    pd.testing.assert_frame_equal(shelf.recall()["account"], whole[:70])
