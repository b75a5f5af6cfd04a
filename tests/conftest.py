import gc
from pathlib import Path

import pytest
from hypothesis import settings

import flows.engine.on_prefect  # noqa: F401 (switches telemetry off)
from storage.cache import StageCache
from storage.tables import conform
from tasks import keys

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Their fixtures start real processes. They go first, so that no worker is left with one of them at the end.
LONGEST = ("tests/flows/service/", "tests/flows/test_scheduled_night.py", "tests/test_manual.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, a file's tests share a worker and its fixtures, as do all that need a server."""
    for item in items:
        group = next((path for path in LONGEST if item.nodeid.startswith(path)), item.nodeid.partition("::")[0])
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
    # Or every full collection would walk all that torch, transformers and Prefect have imported.
    gc.freeze()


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
