"""A verdict belongs to a method and its data."""

import shlex
import shutil

import pandas as pd
import pytest

from tasks.evaluate.wording import VerdictText
from tests.flows.desk import Desk, ran, small_market

SETTINGS = 'prices = "prices"\nrefit = "yearly"\n[train]\nmodels = ["mlp"]\nsteps = 20\nbaselines = ["ewma"]\n'


def verdict(run):
    return VerdictText.of(run.results.verdict.arrow())


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("tested"), SETTINGS).put(*small_market())
    assert "afterbell backtest us --start 2023-" in verdict(desk.night()).paragraphs()[0]
    desk.backtest("2023-10-02", fit_once=True)
    return desk.home


@pytest.fixture
def desk(tested, tmp_path):
    """In another home than the backtest's."""
    return Desk(shutil.copytree(tested, tmp_path / "moved"), SETTINGS)


def test_a_verdict_outlives_other_paths_devices_and_costs(desk):
    assert verdict(desk.night()).basis == verdict(desk.night("train.device=cpu")).basis == "backtest"
    usual, dear = (verdict(desk.night(f"account.buy_bps={cost}")).claims[0].sentences for cost in (5, 90))
    assert "90 bps to buy" in " ".join(dear) and usual[1] != dear[1]


def test_another_account_or_cost_trades_a_backtest_again_without_scoring_it_and_saves_its_tables(desk):
    run = desk.backtest("2023-10-02", "account.holdings=3", "evaluate.cost_bps=40", fit_once=True)
    assert {"account", "metrics"} <= ran(run) and not ran(run) & {"train", "forecast", "evaluate"}
    files = run.results.files
    positions, trades, returns = map(pd.read_parquet, (files.positions, files.trades, files.returns))
    assert list(positions) == ["as_of", "ticker", "weight", "shares"] and positions.groupby("as_of").size().max() == 3
    assert list(trades) == ["date", "ticker", "side", "shares", "price", "cost"]
    assert list(returns) == ["date", "net", "gross", "benchmark"]
    assert returns["date"].iloc[0] == trades["date"].iloc[0] == pd.Timestamp("2023-10-03")


def test_other_settings_and_an_earlier_date_are_not_yet_tested(desk):
    assert verdict(desk.night("seed=1")).basis == verdict(desk.night(as_of="2024-01-10")).basis == "none"


def test_other_prices_in_the_same_folder_are_not_yet_tested(desk):
    assert verdict(desk.put(*small_market(seed=1)).night()).basis == "none"


@pytest.mark.parametrize(("module", "basis"), [("tasks.train.networks", "none"), ("tasks.report.page", "backtest")])
def test_a_change_to_the_forecasting_code_voids_a_backtest(desk, edit_module, module, basis):
    edit_module(module)
    assert verdict(desk.night()).basis == basis


def test_the_backtest_that_a_dated_run_asks_for_is_accepted_and_allows_for_other_settings(desk):
    words = shlex.split(verdict(desk.night("seed=1", as_of="2024-01-10")).command.figures["command"])
    flags = dict(zip(words[3::2], words[4::2], strict=True))
    assert flags["--home"] == str(desk.home)
    desk.backtest(flags["--start"], flags["--set"], end=flags["--end"])
    found = verdict(desk.night("seed=1", as_of="2024-01-10"))
    assert found.basis == "backtest" and "It allows for 1 other setting tried on this span." in found.grounds
