import shutil
from types import SimpleNamespace

import exchange_calendars
import pandas as pd
import pytest

from tests.flows.service.harness import QUICK, Shell, Up, finish, inbox, set_up, set_up_simulated
from tests.standin.market import random_bars
from tests.standin.server import StandIn

SOURCE = "[source]\nrequests_per_second = 1000\nyears = 2\nretries = 0\nbackoff_seconds = 0\ntimeout_seconds = 120\n"
# With no network, a run doesn't wait for torch to load.
LIVE = f"{QUICK.replace('mlp', 'ar')}{SOURCE}[feeds]\nyahoo = false\nurls = []\n"


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    """A home with `sim` on files, `us` and `stuck` on the stand-in, and `broken` on a file with no prices."""
    home = tmp_path_factory.mktemp("operation") / "home"
    today = pd.Timestamp.now().normalize()
    days = exchange_calendars.get_calendar("XNYS", today - pd.Timedelta(days=600), today).sessions
    with StandIn() as standin, inbox() as (url, told):
        for seed, ticker in enumerate(["AAA", "BBB", "CCC", "DDD", "EEE", "STUCK"]):
            standin.add(ticker, random_bars(days, seed))
        standin.fail("STUCK", "hang")
        notify = f'[notify]\nwebhook = "{url}"\n'
        set_up_simulated(home, "sim", "seed = 1")
        set_up(home, "us", f'tickers = ["AAA", "BBB", "CCC", "DDD", "EEE"]\n{LIVE}')
        set_up(home, "stuck", f'tickers = ["STUCK"]\n{LIVE}{notify}')
        (set_up(home, "broken", f'prices = "empty.csv"\n{QUICK}{notify}') / "empty.csv").write_text("hello\n")
        yield SimpleNamespace(home=home, shell=Shell(home, {}), standin=standin, told=told)


@pytest.fixture(scope="package")
def first_runs(world):
    """Three commands at once, each with a temporary server, on a home that has no database yet."""
    started = [world.shell.start("afterbell", "run", name) for name in ("sim", "sim", "broken")]
    *twins, broken = map(finish, started)
    shutil.copytree(world.home, world.home.with_name("spare"))
    return SimpleNamespace(twins=twins, broken=broken)


@pytest.fixture(scope="package")
def spare(world, first_runs):
    """A shell on a copy of that home, for which no `up` runs."""
    return Shell(world.home.with_name("spare"), {})


@pytest.fixture(scope="package")
def _ups():
    started = []
    yield started
    for up in started:
        up.stop()


@pytest.fixture
def up(world, first_runs, _ups):
    """One for all tests, unless one of them has stopped it."""
    if not _ups or _ups[-1].process.poll() is not None:
        _ups.append(Up(world.shell, "sim"))
    return _ups[-1]
