"""The pytest plugin that keeps every test, and every Python process it starts, away from the providers.

A subprocess is covered as long as it inherits PYTHONPATH, and uses the stand-in that ran when it started.
"""

import os
from pathlib import Path

import pytest

from tests.standin import routing

SITE = str(Path(__file__).parent / "site")

routing.install()
if SITE not in (inherited := os.environ.get("PYTHONPATH", "")):
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SITE, inherited]))


@pytest.fixture
def standin():
    from tests.standin.server import StandIn

    with StandIn() as server:
        yield server


@pytest.fixture
def nights(standin, tmp_path, cache, sessions_of):
    from tests.standin.nights import Nights

    return Nights(standin, tmp_path / "pipeline", cache, sessions_of())
