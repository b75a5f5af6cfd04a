from types import SimpleNamespace

import pytest

from storage.schemas.market import STEADY_BARS
from tasks.panel.task import build_panel
from tests.notes import worded


@pytest.fixture
def build(cache, as_ref, sessions_of):
    def run(bars, calendar="XNYS", exclude=()):
        refs, _ = build_panel.execute(cache, as_ref(bars, STEADY_BARS), sessions_of(calendar), list(exclude))
        built = SimpleNamespace(**{name: ref.read() for name, ref in refs.items()})
        built.notes = worded(refs["notes"])
        built.kinds = built.quality["kind"].tolist()
        return built

    return run
