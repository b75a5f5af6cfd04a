import re
import tomllib

import pytest

from flows.config import Config
from flows.config.layers import as_overrides, compose, load_pipeline
from flows.config.template import init_pipeline
from storage.errors import SettingsError


def saved(home, text, name="kr", encoding="utf-8"):
    (home / name).mkdir(exist_ok=True)
    (home / name / "afterbell.toml").write_bytes(text.encode(encoding))
    return home


def test_the_preset_yields_to_the_file_and_the_file_to_the_run(tmp_path):
    home = saved(tmp_path, 'seed = 4\n[cluster]\nmetric = "dtw"\nn_clusters = 6\n[source]\nyears = 3')
    config = load_pipeline("kr", home, overrides=["cluster.metric=euclidean"]).config
    assert (config.calendar, config.source.provider, config.source.years) == ("XKRX", "fdr", 3)
    assert (config.seed, config.cluster.n_clusters, config.cluster.metric) == (4, 6, "euclidean")


def test_a_value_set_to_its_built_in_default_counts(tmp_path):
    home = saved(tmp_path, "seed = 4\n[train]\nsteps = 7\nwidth = 5")
    for given in ({"settings": {"seed": 0, "train": {"width": 32}}}, {"overrides": ["seed=0", "train.width=32"]}):
        pipeline = load_pipeline("kr", home, **given)
        assert (pipeline.config.seed, pipeline.config.train.width, pipeline.config.train.steps) == (0, 32, 7)
        assert as_overrides(pipeline.overrides) == ["seed=0", "train.width=32"]


def test_tickers_stay_text_in_the_file_and_on_the_command_line(tmp_path):
    home = saved(tmp_path, 'tickers = ["005930", "NA", 7203]')
    assert load_pipeline("kr", home).config.tickers == ["005930", "7203", "NA"]
    for written in ("005930,NA, true", '["005930", "NA", "true"]'):
        assert load_pipeline("kr", home, overrides=[f"tickers={written}"]).config.tickers == ["005930", "NA", "true"]


def test_every_setting_survives_being_written_as_an_override(tmp_path):
    config = Config(feeds={"urls": ["https://feeds.example/?s=A,B"]}, extra_closures=["2027-01-05"], horizons=[2])
    assert load_pipeline("us", tmp_path, overrides=as_overrides(config.model_dump())).config == config


def test_paths_are_relative_to_where_they_are_written(tmp_path, monkeypatch):
    home = saved(tmp_path, 'prices = "../bars"')
    monkeypatch.chdir(tmp_path / "kr")
    config = load_pipeline("kr", home, overrides=["news=texts"]).config
    assert (config.prices, config.news) == (str(tmp_path / "bars"), str(tmp_path / "kr" / "texts"))


def test_prices_from_files_switch_the_presets_feeds_off_but_not_the_users(tmp_path):
    assert load_pipeline("us", tmp_path).config.feeds.is_on
    assert not load_pipeline("us", tmp_path, overrides=["prices=bars"]).config.feeds.is_on
    assert load_pipeline("us", tmp_path, overrides=["prices=bars", "feeds.yahoo=true"]).config.feeds.is_on


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_by_notepad_reads_the_same(tmp_path, encoding):
    home = saved(tmp_path, 'description = "코스피 대형주"\r\nseed = 2\r\n', encoding=encoding)
    assert load_pipeline("kr", home).config.description == "코스피 대형주"


@pytest.mark.parametrize("encoding", ["cp949", "utf-16"])
def test_a_settings_file_that_is_not_utf8_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(SettingsError, match=r"afterbell\.toml is not in UTF-8.*save it again"):
        load_pipeline("kr", saved(tmp_path, 'description = "코스피 대형주"', encoding=encoding))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("cluster.metrc=dtw", "cluster.metrc is not a setting: did you mean cluster.metric?"),
        ("metric=dtw", "did you mean cluster.metric?"),
        ("cluster=dtw", "cluster is a section"),
        ("train.models=lstm,transformer", "train.models can't be 'transformer'"),
        ("horizons=0", "horizons can't be '0'"),
        ("market=uk", "market can't be 'uk'"),
        ("seed", "has no value"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, override, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load_pipeline("us", tmp_path, overrides=[override])


@pytest.mark.parametrize(
    ("text", "message"), [("tickers = [005930]", "Put tickers in quotes"), ("price = 'x'", "did you mean prices")]
)
def test_a_wrong_file_is_named(tmp_path, text, message):
    with pytest.raises(SettingsError, match=f"afterbell.toml.*{message}"):
        load_pipeline("kr", saved(tmp_path, text))


@pytest.mark.parametrize(("name", "message"), [("mine", "afterbell init mine"), ("../up", "can't name a pipeline")])
def test_an_unknown_pipeline_is_refused(tmp_path, name, message):
    with pytest.raises(SettingsError, match=message):
        load_pipeline(name, tmp_path)


def test_init_shows_the_presets_values_and_never_overwrites(tmp_path):
    path = init_pipeline("tokyo", tmp_path, "jp")
    preset = load_pipeline("jp", tmp_path).config
    assert tomllib.loads(path.read_text())["market"] == "jp"
    assert load_pipeline("tokyo", tmp_path).config == preset
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    assert load_pipeline("tokyo", tmp_path).config == preset
    with pytest.raises(SettingsError, match="already exists"):
        init_pipeline("tokyo", tmp_path, "us")


@pytest.mark.parametrize("market", ["us", "kr", "jp"])
def test_the_deadline_for_text_is_the_presets_scheduled_time_whatever_the_schedule_becomes(market):
    minute, hour, *_ = compose(market, {}, {}).schedule.cron.split()
    assert compose(market, {"schedule": {"cron": "0 23 * * *"}}, {}).text.deadline == f"{hour}:{minute:0>2}"


@pytest.mark.parametrize("written", ['"9:00"', '"09:00"', "09:00:00"])
def test_a_deadline_may_be_written_in_any_usual_way(written):
    assert compose("us", tomllib.loads(f"text.deadline = {written}"), {}).text.deadline == "09:00"


@pytest.mark.parametrize("line", ["text.deadline=24:00", "text.deadline=5pm", "features.text_dimensions=-1"])
def test_a_bad_text_setting_says_what_to_write(tmp_path, line):
    with pytest.raises(SettingsError, match=f"^{line.partition('=')[0]} can't be .*: write "):
        load_pipeline("us", tmp_path, overrides=[line])


def test_the_settings_hash_follows_the_forecasts_and_not_the_schedule():
    assert Config(schedule={"cron": "0 1 * * *"}, source={"retries": 0}).settings_hash() == Config().settings_hash()
    assert Config(train={"width": 9}).settings_hash() != Config().settings_hash()


def test_a_settings_file_that_is_new_or_holds_a_webhook_is_for_its_owner_alone(tmp_path):
    path = init_pipeline("us", tmp_path, None)
    assert path.stat().st_mode & 0o777 == 0o600
    for text, mode in [("seed = 1", 0o644), ('notify.webhook = "https://example.com/secret"', 0o600)]:
        path.write_text(text)
        path.chmod(0o644)
        load_pipeline("us", tmp_path)
        assert path.stat().st_mode & 0o777 == mode
