"""A verdict belongs to a method and its data."""

import shlex
import shutil

import pytest

from tasks.messages import VerdictText
from tests.flows.desk import Desk, small_market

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
    usual, dear = (verdict(desk.night(f"evaluate.cost_bps={cost}")).claims[1].sentences for cost in (15, 90))
    assert "paying 90 bps" in dear[1] and usual[2] != dear[2]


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
