import pandas as pd
import pytest

from storage.prices import PriceStore
from tasks.sources import providers
from tasks.sources.prices import batch
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.prices.update import Span

DAY = pd.Timestamp("2024-03-04")
CLOSE = pd.Timestamp("2024-03-04 16:00", tz="America/New_York")


class Clock:
    def __init__(self):
        self.waits = []

    def sleep(self, seconds):
        self.waits.append(seconds)

    def monotonic(self):
        return sum(self.waits)


@pytest.fixture
def fetch(nights, monkeypatch):
    def run(tickers, lanes=1, **settings):
        clock = Clock()
        for module in (batch, providers):
            monkeypatch.setattr(module, "time", clock)
        source = SourceSettings(**settings)
        store, span = PriceStore.of(nights.folder, source.provider), Span(DAY - pd.Timedelta(days=30), DAY, DAY, CLOSE)
        pacer = providers.Pacer(source.requests_per_second / lanes)
        return batch.Batch(store, source, span, pacer).fetch(tickers), clock.waits

    return run


def test_each_lane_keeps_to_its_share_of_the_rate(nights, fetch):
    nights.list("AAA", "BBB", "CCC")
    assert fetch(nights.tickers, lanes=4, requests_per_second=2) == (dict.fromkeys(nights.tickers), [2, 2])


def test_the_wait_doubles_between_attempts(nights, standin, fetch):
    nights.list("AAA")
    standin.fail("AAA", "empty")
    assert fetch(["AAA"], attempts=4, backoff_seconds=5) == ({"AAA": "an empty reply"}, [5, 10, 20])


def test_a_rate_limit_slows_the_whole_batch_at_once(nights, standin, fetch):
    nights.list("AAA", "BBB", "CCC")
    standin.fail("prices", 429, times=4)
    problems, waits = fetch(nights.tickers, attempts=1, backoff_seconds=5)
    assert waits == [5, 10]
    assert [problem is None for problem in problems.values()] == [False, False, True]


@pytest.mark.parametrize(("provider", "replies_per_try"), [("yahoo", 2), ("fdr", 1)])
def test_each_429_halves_the_rate_down_to_an_eighth(nights, standin, fetch, provider, replies_per_try):
    nights.list(*(f"00{number}000" for number in range(7)))
    standin.fail("prices", 429, times=4 * replies_per_try)
    _, waits = fetch(nights.tickers, provider=provider, attempts=1, backoff_seconds=0, requests_per_second=1)
    assert [wait for wait in waits if wait] == [2, 4, 8, 8, 8, 8]


def test_a_run_of_dead_codes_does_not_starve_the_rest(nights, fetch):
    nights.list("005930")
    problems, _ = fetch([f"9000{number:02}" for number in range(30)] + ["005930"], provider="fdr")
    assert problems["005930"] is None


def test_a_server_that_never_answers_meets_the_deadline(nights, standin, fetch):
    nights.list("005930")
    standin.fail("005930", "hang")
    assert fetch(["005930"], provider="fdr", attempts=1, timeout_seconds=0.1)[0] == {"005930": "no reply in time"}
