from pathlib import Path

import pytest
from hypothesis import settings

import flows.engine.on_prefect  # noqa: F401 (switches telemetry off)
from storage.cache import StageCache
from storage.tables import conform
from tasks import keys

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cache(tmp_path: Path):
    return StageCache(tmp_path / "cache")


@pytest.fixture
def as_ref(cache):
    """Save a frame in a schema, as an upstream stage would."""
    return lambda frame, schema: cache.put("input", None, {"table": conform(frame, schema)})[0]["table"]


@pytest.fixture(scope="session")
def sessions_of(tmp_path_factory):
    from tasks.sources.calendar import list_sessions

    shared = StageCache(tmp_path_factory.mktemp("calendars"))
    return lambda code="XNYS", closures=(): list_sessions.execute(shared, code, list(closures), 2027)[0]["sessions"]


@pytest.fixture
def edit_module(tmp_path, monkeypatch):
    """Has cache keys read an edited copy of a module's source."""

    def edit(module):
        find, copy = keys._find_source, tmp_path / f"{module}.py"
        copy.write_bytes(find(module).read_bytes() + b"CHANGED = True\n")
        monkeypatch.setattr(keys, "_find_source", lambda name: copy if name == module else find(name))
        keys.code_digest.cache_clear()

    yield edit
    keys.code_digest.cache_clear()
