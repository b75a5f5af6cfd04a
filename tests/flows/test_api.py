"""Research from Python: no server, and the commands' stages and cache."""

import asyncio
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from rich.console import Console

import afterbell
from flows.cli.compare import print_comparison
from flows.cli.show import show
from flows.cli.summary import print_summary
from flows.nightly import run_night
from tests.flows.desk import Desk, ran, said, small_market

START = "2023-10-02"
QUICK = {"train.models": ["mlp"], "train.steps": 40, "train.batch_size": 256, "train.baselines": ["ewma"]}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("research")


@pytest.fixture(scope="module")
def bars():
    return small_market()[0]


@pytest.fixture(scope="module")
def returns(bars):
    return np.log(bars.pivot(index="date", columns="ticker", values="close")).diff()


@pytest.fixture(scope="module")
def result(home, bars):
    async def in_a_notebook():
        return afterbell.backtest("us", START, prices=bars, fit_once=True, settings=QUICK, label="first", home=home)

    return asyncio.run(in_a_notebook())


def printed(write):
    console = Console(file=io.StringIO(), width=80)
    write(console)
    return " ".join(console.file.getvalue().split())


def test_a_backtest_of_a_frame_runs_inside_an_event_loop_and_shows_as_a_short_summary(result):
    assert repr(result).startswith("Backtest of us 'first', to 2024-03-28\nOver 123 sessions of a backtest, ")
    assert len(repr(result).splitlines()) < 15 and result.report.exists()
    assert result.settings["train.steps"] == 40
    assert list(result.returns) == ["net", "gross", "benchmark"] and result.returns.index[0] == pd.Timestamp(
        "2023-10-03"
    )
    assert len(result.positions) and len(result.trades) and set(result.metrics["model"]) == {"ensemble", "mlp", "ewma"}


def test_forecasts_come_with_their_rank_their_range_in_prices_and_what_happened(result, returns):
    rows = result.forecasts.query("horizon == 5").set_index(["as_of", "ticker"])
    expected = returns.rolling(5).sum().shift(-5).stack().reindex(rows.index)
    np.testing.assert_allclose(rows["realised_return"], expected, atol=1e-5)
    assert rows["realised_return"].isna().sum() == 5 * returns.shape[1]
    assert rows.loc[START].sort_values("rank")["score"].is_monotonic_decreasing
    np.testing.assert_allclose(np.log(rows["high_close"] / rows["close"]), rows["q90"], atol=1e-6)
    factors = result.factor_data()
    assert list(factors) == ["1D", "5D", "factor", "factor_quantile"] and factors.index.names == ["date", "asset"]


@pytest.mark.parametrize("shape", ["indexed", "file"])
def test_the_same_prices_in_another_shape_share_the_fit(result, home, bars, tmp_path, shape):
    bars.to_csv(tmp_path / "bars.csv", index=False)
    prices = {"indexed": bars.set_index(["date", "ticker"]), "file": tmp_path / "bars.csv"}[shape]
    again = afterbell.backtest("us", START, prices=prices, fit_once=True, settings=QUICK, home=home)
    assert "train" not in ran(again._run)
    pd.testing.assert_frame_equal(again.forecasts, result.forecasts)


def test_a_dated_run_gives_that_night_of_the_backtest(result, home, bars):
    night = afterbell.run("us", START, prices=bars, settings=QUICK, home=home)
    assert repr(night).startswith("Trial forecasts of us, to 2023-10-02")
    np.testing.assert_allclose(night.forecasts["q10"], result.forecasts.set_index("as_of")["q10"][START], atol=1e-5)


def test_features_are_named_and_stand_beside_their_labels(home, bars, returns):
    frame = afterbell.features("us", "2023-06-01", "2023-12-29", prices=bars, home=home).set_index(["as_of", "ticker"])
    assert {"momentum.past_20", "cluster.mean_1", "return_1", "return_5"} <= set(frame)
    expected = returns[:"2023-12-29"].shift(-1).stack().reindex(frame.index)
    np.testing.assert_allclose(frame["return_1"], expected, atol=1e-5)


def test_any_signal_gets_the_same_scores_and_account(home, bars, returns):
    result = afterbell.evaluate("us", -returns.stack().dropna(), START, prices=bars, home=home)
    expected = (-returns).corrwith(returns.shift(-1), axis=1, method="spearman")[START:].mean()
    assert result.metrics.query("period == 'all' and horizon == 1")["rank_ic"].item() == pytest.approx(
        expected, abs=1e-4
    )
    assert len(result.trades) and result.verdict.basis == "backtest" and result.report is None


def test_a_signal_that_is_tomorrows_return_gets_no_claim_of_skill(home, bars, returns):
    verdict = afterbell.evaluate("us", returns.shift(-1).stack().dropna(), START, prices=bars, home=home).verdict
    assert "suspected look-ahead" in str(verdict) and not any(claim.has_skill for claim in verdict.claims)


def test_trials_are_listed_and_compared_on_the_sessions_that_they_share(result, home, bars):
    settings = QUICK | {"train.steps": 20}
    short = afterbell.backtest("us", START, prices=bars, fit_once=True, settings=settings, label="short", home=home)
    assert {"first", "short"} <= set(afterbell.compare("us", home=home).trials.index)
    compared = afterbell.compare("us", "short", "first", home=home)
    assert compared.settings.to_dict("index") == {"train.steps": {"short": 20, "first": 40}}
    differences = compared.differences.drop_duplicates("metric").set_index("metric")["difference"]
    ics = [each.metrics.query("period == 'all' and model == 'ensemble'")["rank_ic"].iloc[0] for each in (short, result)]
    assert differences["rank_ic"] == pytest.approx(ics[0] - ics[1], abs=1e-6)
    assert differences["account_return"] == pytest.approx((short.returns - result.returns)["net"].mean())
    assert "train.steps 20 40" in printed(lambda console: print_comparison(compared, console))
    with pytest.raises(afterbell.DataError, match=r"no trial called 'long'.*short"):
        afterbell.compare("us", "long", "first", home=home)


def test_any_group_can_be_ablated_and_one_that_the_run_lacks_is_refused_at_once(result, home, bars):
    options = {"prices": bars, "fit_once": True, "settings": QUICK, "home": home}
    assert set(afterbell.backtest("us", START, ablate="momentum", **options).ablation["group"]) == {"momentum"}
    with pytest.raises(afterbell.SettingsError, match="'peers' can't be ablated"):
        afterbell.backtest("us", START, ablate=["peers"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prices": [1, 2]}, "prices must be a DataFrame or a path"),
        ({"settings": {"train.step": 3}}, "did you mean train.steps"),
        ({"settings": {"train.models": ["lightgbm"]}}, "declare it with @afterbell.model"),
        ({"label": "../up"}, "can't be a label"),
        ({"end": "March"}, "end can't be 'March'"),
    ],
)
def test_a_mistake_names_its_cause(home, options, message):
    with pytest.raises(afterbell.SettingsError, match=message):
        afterbell.backtest("us", START, home=home, **options)


def test_a_users_own_tasks_module_is_named_as_shadowing_ours(tmp_path):
    (tmp_path / "tasks.py").touch()
    done = subprocess.run([sys.executable, "-c", "import afterbell"], cwd=tmp_path, capture_output=True, text=True)
    assert "tasks.py shadows afterbell's own `tasks` package" in done.stderr


def test_a_watchlist_comes_first_with_its_ranks_among_all_and_a_short_list_of_tickers_points_to_it(tmp_path):
    desk = Desk(tmp_path).put(*small_market())
    night = desk.night()
    scores = (
        night.results.forecasts.rows.read().query("model == 'ensemble' and horizon == 1").set_index("ticker")["score"]
    )
    second = scores.nlargest(2).index[1]
    watched = desk.night(f"watchlist={second.lower()},NOPE")
    assert not ran(watched) & {"train", "forecast"}
    text = printed(lambda console: print_summary(watched, console))
    assert f"Watchlist, ranked among {len(scores)} tickers" in text.partition("Forecasts after")[0]
    assert f" {second} 2 " in text and "On the watchlist, with no forecast: NOPE." in text
    text = printed(lambda console: show(desk.folder, [second], console))
    assert f"{second} ranks 2 of {len(scores)}. Its score was " in text and text.count("ed by ") == 3
    assert "a fit on your 5 ticker(s) alone" in said(desk.night(f"tickers={','.join(scores.index[:5])}"))


def test_an_export_to_a_workbook_keeps_a_korean_code_as_text(tmp_path):
    bars, news = small_market()
    codes = {ticker: f"{5930 + 10 * number:06}" for number, ticker in enumerate(bars["ticker"].unique())}
    desk = Desk(tmp_path).put(bars.assign(ticker=bars["ticker"].map(codes)), news)
    run_night(desk.start([], "trial"), output=str(tmp_path / "out.xlsx"))
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert header[-4:] == ("name", "rank", "low_close", "high_close")
    assert {row[header.index("ticker")] for row in rows} == set(codes.values())
