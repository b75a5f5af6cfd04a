import pytest
import yaml

from flows.config.layers import compose, run_layer
from flows.config.model import PRESETS
from flows.service.deployments import project_file, project_for
from flows.service.up import plan_schedules
from storage.errors import SettingsError
from tests.flows.service.harness import set_up


def scheduled(home, *names, say=print):
    entries = project_for(home, plan_schedules(home, list(names), say))["deployments"]
    return {entry["name"]: entry["schedules"][0] for entry in entries if entry.get("schedules")}


def test_prefect_yaml_and_the_presets_agree_on_the_schedules():
    entries = {entry["name"]: entry for entry in yaml.safe_load(project_file().read_bytes())["deployments"]}
    for name in PRESETS:
        assert entries[name]["parameters"] == {"name": name}
        assert entries[name]["schedules"] == [compose(name, {}, {}).schedule.model_dump()]


def test_with_no_names_what_is_set_up_is_scheduled_but_not_the_demo_or_a_bare_preset(tmp_path):
    assert scheduled(tmp_path) == {}
    set_up(tmp_path, "demo", "")
    set_up(tmp_path, "manual", '[schedule]\ncron = ""')
    set_up(tmp_path, "seoul", 'market = "kr"\n[schedule]\ncron = "5 21 * * 1-5"')
    assert scheduled(tmp_path) == {"seoul": {"cron": "5 21 * * 1-5", "timezone": "Asia/Seoul"}}
    assert list(scheduled(tmp_path, "jp")) == ["jp"]


def test_a_mistake_in_one_pipeline_stops_up_only_if_it_is_named(tmp_path):
    set_up(tmp_path, "good", "")
    set_up(tmp_path, "bad", "horizon = 3")
    said = []
    assert list(scheduled(tmp_path, say=said.append)) == ["good"]
    assert "bad is left out" in said[0]
    with pytest.raises(SettingsError, match="horizons"):
        scheduled(tmp_path, "bad")


@pytest.mark.parametrize(
    "line", ["schedule.cron=25:00", "schedule.timezone=Seoul", "dask.cluster=4", "dask.cluster=local:0"]
)
def test_a_bad_schedule_or_cluster_is_refused_when_the_settings_are_read(line):
    with pytest.raises(SettingsError, match=line.partition("=")[0]):
        run_layer(None, [line])
