import shutil

import pandas as pd
import pytest

from tests.flows.desk import Desk, output, ran, rows_of, said, small_market
from tests.notes import worded
from tests.tasks.embed.tiny_bert import save_tiny_bert

FIT = {"history", "outliers", "cluster", "features", "train"}
GRAPH = FIT | {"calendar", "read prices", "read news", "panel", "embed", "recent features", "forecast"}


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("warm")).put(*small_market())
    return desk, rows_of(desk.night())


@pytest.fixture
def desk(warm, tmp_path):
    shutil.copytree(warm[0].folder, tmp_path / "us")
    return Desk(tmp_path)


def test_a_second_run_finds_every_stage_cached_and_publishes_nothing_new(warm):
    run = warm[0].night()
    assert {step.stage for step in run.runner.completed} >= FIT | {"publish", "verdict", "report"}
    assert ran(run) == set()
    assert len(list((warm[0].folder / "forecasts").glob("*.parquet"))) == 1


def test_the_same_inputs_and_seed_give_the_same_forecasts_and_another_seed_does_not(warm, tmp_path):
    fresh = Desk(tmp_path / "fresh").put(*small_market())
    again = rows_of(fresh.night("seed=0"))
    pd.testing.assert_frame_equal(again, warm[1][again.columns], check_exact=True)
    assert not rows_of(fresh.night("seed=1"))["score"].equals(again["score"])


@pytest.mark.parametrize(
    ("setting", "stages"),
    [
        ("train.width=8", {"train", "forecast"}),
        ("features.inputs=return,bar", {"features", "train", "recent features", "forecast"}),
        ("evaluate.cost_bps=5", set()),
    ],
)
def test_a_setting_reruns_its_stage_and_those_after_it(desk, setting, stages):
    assert ran(desk.night(setting)) & GRAPH == stages


def test_a_cluster_setting_leaves_the_stages_before_it_cached(desk):
    stages = ran(desk.night("cluster.n_clusters=3")) & GRAPH
    assert {"cluster", "features", "forecast"} <= stages
    assert not stages & {"read prices", "panel", "history", "outliers"}


def test_adding_a_model_trains_only_that_one(desk):
    run = desk.night("train.models=mlp,lstm,gru")
    assert [step.label for step in run.runner.completed if step.stage == "train" and not step.is_cached] == ["gru"]


def test_an_edited_old_bar_refits_at_once_and_adds_a_revision(desk):
    bars, news = small_market()
    bars.loc[1000, ["open", "high", "low", "close"]] *= 1.01
    assert ran(desk.put(bars, news).night()) >= FIT | {"read prices", "panel", "forecast", "publish"}
    assert len(list((desk.folder / "forecasts").glob("*.parquet"))) == 2


def test_the_next_session_reuses_the_fit_until_the_month_ends(tmp_path):
    (bars, news), desk = small_market(), Desk(tmp_path)

    def night(day):
        return ran(desk.put(bars[bars["date"] <= day], news[news["published"] < f"{day} 16:00"]).night(desk.news))

    night("2024-02-28")
    assert night("2024-02-29") & FIT == set()
    assert night("2024-03-01") >= FIT


@pytest.mark.parametrize(
    ("module", "stages"),
    [("tasks.outliers.task", {"outliers"}), ("tasks.train.networks", {"train", "forecast"})],
)
def test_a_change_to_a_stages_code_reruns_it(desk, edit_module, module, stages):
    edit_module(module)
    assert ran(desk.night("seed=0")) & GRAPH == stages


def test_deleted_truncated_and_altered_files_are_rebuilt(desk, warm):
    run = desk.night("seed=0")
    output(run, "panel", "panel").path.unlink()
    features, weights = output(run, "features", "features").path, output(run, "outliers", "zscores").path
    features.write_bytes(features.read_bytes()[:-100])
    content = bytearray(weights.read_bytes())
    content[len(content) // 2] ^= 1
    weights.write_bytes(content)

    again = desk.night("seed=0")
    assert ran(again) == {"panel", "features", "outliers"}
    pd.testing.assert_frame_equal(rows_of(again), warm[1][rows_of(again).columns], check_exact=True)


def test_a_text_model_that_is_gone_keeps_the_fit_and_is_used_again_when_it_is_back(desk, tmp_path):
    words = ["profit", "losses", "strong", "weak", "lawsuit", "record"]
    settings = desk.news, f"text.model={save_tiny_bert(tmp_path / 'bert', words)}", "features.select=false"
    with_text = rows_of(desk.night(*settings))

    (tmp_path / "bert").rename(tmp_path / "away")
    run = desk.night(*settings)
    assert not ran(run) & FIT
    assert "bert" in worded(run.notes()).query("is_warning")["message"].str.cat()

    shutil.rmtree(desk.folder / "cache")
    run = desk.night(*settings)
    assert "prices alone" in said(run)
    assert "text" not in set(output(run, "features", "groups").read()["group"])

    (tmp_path / "away").rename(tmp_path / "bert")
    pd.testing.assert_frame_equal(rows_of(desk.night(*settings)), with_text)
