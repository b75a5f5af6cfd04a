import os
import time
from pathlib import Path
from uuid import uuid4

import pytest
from filelock import FileLock

from flows.config.model import CacheSettings
from flows.engine.housekeeping import marked_alive, tidy
from storage.atomic import is_held, partial_path

DAY = 86_400


def aged(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


@pytest.fixture
def entry(cache):
    def make(name, days):
        (cache.root / name).mkdir(parents=True)
        (cache.root / name / "data").write_bytes(bytes(1000))
        return aged(cache.root / name, days)

    return make


def test_a_year_of_nights_leaves_the_cache_within_its_size(tmp_path, cache, entry):
    nights = [entry(f"panel/{days}", days) for days in range(1, 366)]
    tidy(tmp_path, cache, CacheSettings(max_gb=10_500e-9), time.time())
    assert [night for night in nights if night.exists()] == nights[:10]


def test_each_text_models_latest_embeddings_outlive_any_pruning(tmp_path, cache, entry):
    stores = [entry(".vectors/bert-new", 200), entry(".vectors/other-v1", 300), entry(".vectors/bert-old", 400)]
    tidy(tmp_path, cache, CacheSettings(max_gb=1e-9, max_days=1), time.time())
    assert [store.exists() for store in stores] == [True, True, False]


def test_what_a_long_backtest_is_using_is_spared_until_it_ends(tmp_path, cache, entry):
    used, limits = entry("train/a", 1), CacheSettings(max_gb=1e-9)
    with marked_alive(tmp_path, uuid4(), time.time() - 2 * DAY):
        tidy(tmp_path, cache, limits, time.time())
        assert used.exists()
    tidy(tmp_path, cache, limits, time.time())
    assert not used.exists()


def test_the_scratch_files_of_killed_writers_go_and_nothing_else_does(tmp_path, cache):
    (tmp_path / "forecasts").mkdir()
    old, new = (partial_path(tmp_path / "forecasts" / "night") for _ in range(2))
    users = tmp_path / ".notes.partial"
    for path, days in ((old, 1), (new, 0), (users, 1)):
        path.touch()
        aged(path, days)
    tidy(tmp_path, cache, CacheSettings(), time.time())
    assert (old.exists(), new.exists(), users.exists()) == (False, True, True)


def test_a_run_ends_cleanly_where_an_open_file_cant_be_deleted(tmp_path, monkeypatch):
    unlink = Path.unlink

    def unlink_as_on_windows(path, missing_ok=False):
        if path.suffix == ".lock" and path.exists() and is_held(FileLock(path)):
            raise PermissionError(path)
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", unlink_as_on_windows)
    with marked_alive(tmp_path, uuid4(), time.time()):
        assert len(list(tmp_path.glob(".runs/*"))) == 2
    assert list(tmp_path.glob(".runs/*")) == []
