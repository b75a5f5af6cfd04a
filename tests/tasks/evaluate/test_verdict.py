import numpy as np
import pandas as pd
import pytest

from storage.schemas.evaluation import OTHER_TRIES
from tasks.arrays.significance import critical_t, t_statistic
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.task import ablate
from tasks.evaluate.wording import VerdictText
from tests.tasks.evaluate.markets import forecasts_of, future, judge_on, noisy_view, panel_of, random_returns, traded

COMMAND = "afterbell backtest us --start 2022-01-01"
DEFAULTS = EvaluateSettings()


@pytest.fixture
def verdict_on(cache):
    def run(backtest=None, live=None, **options):
        text = VerdictText.of(judge_on(cache, backtest, live, COMMAND, **options).arrow())
        grounds, *paragraphs = text.paragraphs()
        rows = {claim.topic: (words, claim.has_skill) for claim, words in zip(text.claims, paragraphs, strict=False)}
        rows |= {"basis": (grounds, None)} | ({"warning": (" ".join(text.warnings), None)} if text.warnings else {})
        return pd.DataFrame(rows.values(), rows.keys(), ["text", "has_skill"]).assign(basis=text.basis)

    return run


@pytest.fixture
def backtest(evaluated):
    def run(strength, sessions=130, tickers=30, seed=99, **panel):
        returns = random_returns(sessions + 1, tickers)
        return evaluated(panel_of(returns, **panel), forecasts_of(noisy_view(returns, strength, seed=seed)))

    return run


@pytest.mark.parametrize("tickers", [1, 3, 20])
def test_random_walks_show_no_skill_whatever_models_and_horizons_are_on_offer(evaluated, verdict_on, tickers):
    for seed in range(20):
        returns = random_returns(110, tickers, seed)
        # A slow signal is what makes overlapping outcomes look like evidence.
        signal = returns.rolling(30, min_periods=1).mean()
        models = [forecasts_of(signal, horizon=horizon) for horizon in (1, 5)]
        verdict = verdict_on(evaluated(panel_of(returns), *models, forecasts_of(future(returns), "lucky")))
        assert "no detectable skill" in verdict.loc["close to close", "text"]
        assert not verdict["has_skill"].any()


@pytest.mark.parametrize(("sessions", "horizon"), [(60, 1), (60, 5), (250, 5), (250, 20)])
def test_luck_passes_the_bar_no_more_often_than_stated(sessions, horizon):
    noise = np.random.default_rng(0).normal(size=(3000, sessions + horizon - 1))
    overlapping = np.lib.stride_tricks.sliding_window_view(noise, horizon, axis=1).sum(axis=2)
    statistics = np.array([t_statistic(daily, horizon) for daily in overlapping])
    assert 0.004 < (statistics > critical_t(sessions, horizon, 0.02)).mean() < 0.027


def test_a_planted_signal_is_found_and_costs_can_eat_it(cache, backtest, verdict_on):
    outputs = backtest(0.3)
    assert verdict_on(outputs).loc[["close to close", "after costs"], "has_skill"].tolist() == [True, True]
    dear = verdict_on(outputs | traded(cache, outputs, buy_bps=500, sell_bps=500))
    assert dear.loc[["close to close", "after costs"], "has_skill"].tolist() == [True, False]


def test_skill_that_is_gone_by_the_open_is_not_skill_after_costs(backtest, verdict_on):
    verdict = verdict_on(backtest(0.3, overnight=1))
    assert verdict.loc["close to close", "text"].startswith("Close to close: skill at horizon 1.")
    assert verdict.loc["after costs", "text"].startswith("After costs: no detectable skill.")


@pytest.mark.parametrize("shelter", ["cash", "calm stocks"])
def test_sitting_out_a_falling_market_is_not_skill(evaluated, verdict_on, shelter):
    fall = random_returns(200, 1)["T00"] / 2 - 0.006
    returns = (random_returns(200, 20, seed=1) / 10).add(fall, axis=0)
    returns.iloc[:, 10:] = returns.iloc[:, 10:].sub(0.9 * fall, axis=0)
    capital = 1 if shelter == "cash" else 1e6
    outputs = evaluated(panel_of(returns), forecasts_of(returns * 0 + np.arange(20) / 1e6), capital=capital)
    assert outputs["account_metrics"].read()["excess_t"].iloc[0] > 5
    claim = verdict_on(outputs).loc["after costs"]
    assert not claim["has_skill"] and "cash or calm stocks" in claim["text"]


def test_an_account_of_under_60_sessions_has_no_yearly_figure(backtest):
    figures = backtest(0.3, sessions=59)["account_metrics"].read().iloc[0]
    assert figures[["net", "excess", "costs", "information_ratio"]].isna().all() and figures["total_return"] > 0


@pytest.mark.parametrize("tickers", [1, 3])
def test_a_few_tickers_are_judged_on_r2_and_direction(backtest, verdict_on, tickers):
    verdict = verdict_on(backtest(0.7, tickers=tickers))
    assert verdict.loc["close to close", "has_skill"]
    assert "R²" in verdict.loc["close to close", "text"]
    assert "not measured" in verdict.loc["after costs", "text"]


def test_being_bullish_on_a_stock_that_rose_is_not_skill(evaluated, verdict_on):
    returns = random_returns(200, 1) + 0.015
    outputs = evaluated(panel_of(returns), forecasts_of(returns * 0 + 0.01))
    assert outputs["metrics"].read()["r2_t"].iloc[0] > 5
    assert not verdict_on(outputs).loc["close to close", "has_skill"]


def test_skill_in_only_one_half_of_the_span_is_not_enough(evaluated, verdict_on):
    returns = random_returns(121, 30)
    view = pd.concat([noisy_view(returns, 0.8)[:60], -noisy_view(returns, 0.1)[60:]])
    outputs = evaluated(panel_of(returns), forecasts_of(view))
    assert outputs["metrics"].read()["rank_ic_t"].iloc[0] > 5
    assert not verdict_on(outputs).loc["close to close", "has_skill"]


def test_the_basis_is_the_live_record_from_60_sessions_then_a_backtest_then_nothing(backtest, verdict_on):
    good = backtest(0.3)
    live = verdict_on(good, live=backtest(0.001, sessions=60))
    assert (live["basis"].iloc[0], live.loc["close to close", "has_skill"]) == ("live", False)
    assert "in the backtest" in live.loc["warning", "text"]
    assert verdict_on(good, live=backtest(0.3, sessions=59))["basis"].iloc[0] == "backtest"
    for untested in (verdict_on(), verdict_on(backtest(0.9, sessions=59))):
        assert untested["basis"].tolist() == ["none"]
        assert "not yet tested" in untested.loc["basis", "text"]
        assert untested.loc["basis", "text"].endswith(COMMAND)


def test_a_live_record_of_another_method_can_show_no_skill_but_never_skill(backtest, verdict_on):
    good, bad = backtest(0.3), backtest(0.001)
    assert verdict_on(live=good).loc["close to close", "has_skill"]
    assert verdict_on(live=good, own_from="2023-06-01")["basis"].iloc[0] == "none"
    assert verdict_on(good, live=bad, own_from="2023-06-01")["basis"].iloc[0] == "live"
    assert "from 2023-03-01" in verdict_on(live=good, own_from="2023-03-01").loc["basis", "text"]


def test_the_bar_rises_with_the_number_of_other_settings_tried(backtest, verdict_on, as_ref):
    outputs = backtest(0.08)
    assert 3.2 < outputs["metrics"].read()["rank_ic_t"].iloc[0] < 4.1
    assert verdict_on(outputs).loc["close to close", "has_skill"]
    verdict = verdict_on(outputs | {"tries": as_ref(pd.DataFrame({"settings": [40], "spans": 0}), OTHER_TRIES)})
    assert not verdict.loc["close to close", "has_skill"]
    assert "40 other settings tried on this span" in verdict.loc["basis", "text"]


def test_the_verdict_counts_the_doubtful_moves_in_held_positions(evaluated, verdict_on):
    returns = random_returns(70, 10)
    panel = panel_of(returns)
    is_doubtful = panel["date"].isin(returns.index[[20, 40]]) & panel["ticker"].isin(["T00", "T09"])
    panel.loc[is_doubtful, "doubtful_return"] = 0.5
    verdict = verdict_on(evaluated(panel, forecasts_of(returns * 0 + np.arange(10))))
    assert "Held positions had 2 doubtful moves" in verdict.loc["after costs", "text"]


def test_the_verdict_owns_up_to_narrow_intervals_a_better_baseline_and_lost_tickers(evaluated, verdict_on):
    returns = random_returns(100, 30)
    models = forecasts_of(noisy_view(returns, 0.2), sigma=0.01), forecasts_of(noisy_view(returns, 0.5), "reversal")
    text = verdict_on(evaluated(panel_of(returns.iloc[:, :24]), *models))["text"]
    assert "too narrow" in text["intervals"]
    assert "the reversal baseline did as well or better" in text["close to close"]
    assert "20% of the forecasts can't be scored" in text["warning"]
    assert "only 99 sessions" in text["warning"]


def test_an_old_backtest_is_warned_of(backtest, verdict_on):
    assert "over a year ago" in verdict_on(backtest(0.3), as_of=pd.Timestamp("2024-08-01")).loc["warning", "text"]


def test_ablation_tells_what_adds_what_costs_and_what_does_nothing(backtest, cache):
    default = backtest(0.3)["days"]
    without = {"text": backtest(0.1, sessions=130)["days"], "clusters": backtest(0.5)["days"], "idle": default}
    without["alike"] = backtest(0.3, seed=1)["days"]
    table = ablate.execute(cache, default, without, DEFAULTS)[0]["ablation"].read()
    assert table.groupby("group")["finding"].agg(set).to_dict() == {
        "text": {"adds"},
        "clusters": {"costs"},
        "idle": {"not used"},
        "alike": {"no detectable effect"},
    }
    text = table.set_index(["group", "metric"]).loc["text", "rank_ic"]
    # Ranks miss the market's part of a return, which leaves about three quarters of the planted correlation.
    assert text[["sessions", "with_group", "without_group"]].tolist() == pytest.approx([130, 0.23, 0.08], abs=0.04)
