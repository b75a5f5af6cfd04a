"""What is planted is found, and what is not there is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from flows.cli.simulation import HEADLINES
from tests.flows.desk import Desk, output, rows_of, sessions, small_market

DAYS = sessions("2020-01-02")
START = "2023-06-01"
NOTHING = {
    "tickers_per_cluster": 12,
    "reversal": 0,
    "cluster_momentum": 0,
    "news_effect": 0,
    "trend": 0,
    "has_outlier": False,
}
TRAINING = "train.steps=300", "train.batch_size=512"


def outcomes(run, bars, horizon=1):
    """The ensemble's rows beside the returns in the user's own table."""
    closes = np.log(bars.pivot(index="date", columns="ticker", values="close"))
    ahead = (closes.shift(-horizon) - closes).stack().rename("realized").rename_axis(["as_of", "ticker"])
    return (
        rows_of(run, "ensemble")
        .query("horizon == @horizon")
        .join(ahead, on=["as_of", "ticker"])
        .dropna(subset="realized")
    )


def rank_ic(rows):
    daily = pd.Series([spearmanr(day["score"], day["realized"])[0] for _, day in rows.groupby("as_of")])
    return daily.mean(), daily.mean() / daily.sem()


def has_skill(run):
    return run.results.verdict.read().query("topic == 'close to close'")["has_skill"].iloc[0]


def test_random_walks_show_no_skill_and_the_right_coverage(tmp_path):
    markets = []
    for seed in range(3):
        bars, news = small_market(DAYS, **NOTHING, seed=seed)
        desk = Desk(tmp_path / str(seed)).put(bars, news)
        markets.append((desk.backtest(START, desk.news, *TRAINING, fit_once=True), bars))
    assert abs(sum(rank_ic(outcomes(*market))[1] for market in markets)) < 2.5 * np.sqrt(len(markets))
    assert not any(has_skill(run) or run.results.forecasts.fit.uses_text() for run, _ in markets)
    for horizon, tolerance in ((1, 0.015), (5, 0.025)):
        rows = pd.concat(outcomes(*market, horizon) for market in markets)
        assert rows["realized"].between(rows["q10"], rows["q90"]).mean() == pytest.approx(0.8, abs=tolerance)
        assert rows["realized"].between(rows["q05"], rows["q95"]).mean() == pytest.approx(0.9, abs=tolerance)
        assert (rows["realized"] / rows["volatility"]).std() == pytest.approx(1, abs=0.07)
        assert ((rows["realized"] - rows["expected_return"]) ** 2).sum() < 1.002 * (rows["realized"] ** 2).sum()


def test_price_clusters_of_random_walks_say_nothing_of_the_returns_that_they_are_trained_on(desk):
    bars, news = small_market(DAYS, **NOTHING)
    run = desk.put(bars, news).night("features.select=false", "cluster.on=prices")
    table = output(run, "features", "features").read().sort_values(["ticker", "date"])
    names = [name for name in table if name.startswith("summary.cluster.")]
    ahead = table.groupby("ticker")["log_return"].shift(-1)
    is_inside = table["date"] <= output(run, "outliers", "screen").read()["split_date"].iloc[0]
    assert len(names) == 8 and not table.loc[is_inside, names].any().any()
    correlations = table.loc[~is_inside, names].astype(float).corrwith(ahead)
    assert correlations.abs().max() < 3.5 / np.sqrt((~is_inside).sum())


def test_a_signal_in_prices_is_found(desk):
    bars, news = small_market(DAYS, **NOTHING | {"reversal": 0.15})
    run = desk.put(bars, news).backtest(START, *TRAINING, fit_once=True)
    rows = outcomes(run, bars)
    assert rank_ic(rows)[0] > 0.1 and has_skill(run)
    assert ((rows["realized"] - rows["expected_return"]) ** 2).sum() < 0.995 * (rows["realized"] ** 2).sum()


@pytest.mark.parametrize("encoder", ["cbow", "char-rnn"])
def test_a_signal_in_text_alone_is_found_unless_its_dates_are_shuffled(tmp_path, encoder):
    bars, news = small_market(DAYS, **NOTHING | {"news_effect": 0.6})
    settings = f"text.model={encoder}", *TRAINING
    desk = Desk(tmp_path).put(bars, news)
    run = desk.backtest(START, desk.news, *settings, fit_once=True, ablate=encoder == "cbow")
    assert rank_ic(outcomes(run, bars))[0] > 0.12
    if encoder == "cbow":
        findings = run.results.ablation.read().query("horizon == 1 and metric == 'rank_ic'")
        assert dict(findings[["group", "finding"]].to_numpy()) == {"text": "adds", "clusters": "not used"}

    shuffled = news.assign(published=np.random.default_rng(0).permutation(news["published"]))
    run = desk.put(bars, shuffled).backtest(START, desk.news, *settings, fit_once=True)
    assert abs(rank_ic(outcomes(run, bars))[1]) < 2.5


def test_market_wide_text_that_foretells_the_market_moves_the_expected_return(desk):
    bars, _ = small_market(DAYS, **NOTHING | {"tickers_per_cluster": 3})
    tones = np.random.default_rng(2).choice([-1, 1], len(DAYS))
    drift = pd.Series(0.006 * tones, DAYS).shift(fill_value=0).cumsum()
    for column in ("open", "high", "low", "close"):
        bars[column] *= np.exp(bars["date"].map(drift))
    lines = [f"{HEADLINES[tone][number % 3]} in week {number // 3 % 7}" for number, tone in enumerate(tones)]
    news = pd.DataFrame({"published": DAYS + pd.Timedelta(hours=11), "headline": lines})
    rows = outcomes(desk.put(bars, news).backtest(START, desk.news, *TRAINING, fit_once=True), bars)
    assert rows["expected_return"].corr(rows["realized"]) > 0.25
