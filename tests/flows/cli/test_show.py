import io
import shutil
import subprocess
import sys
from datetime import datetime

import pandas as pd
import pytest
from rich.console import Console

from flows.cli.show import show
from storage.errors import DataError
from storage.schemas.forecasts import SKIPPED
from storage.schemas.market import MEMBERS
from tasks.publish.task import keep_record
from tests.tasks.evaluate.markets import forecasts_of, judge_on, noisy_view
from tests.tasks.evaluate.test_live import Pipeline


def shown(folder, tickers=(), now="2023-01-14T12:00Z"):
    console = Console(file=io.StringIO(), width=80)
    show(folder, list(tickers), console, datetime.fromisoformat(now))
    return " ".join(console.file.getvalue().split())


@pytest.fixture
def folder(tmp_path, cache, as_ref, sessions_of):
    """Published up to Friday 13 January 2023, but for the 10th. Monday was a holiday. The cache is gone."""
    live = Pipeline(tmp_path / "us", cache, as_ref, sessions_of())
    live.publish(forecasts_of(noisy_view(live.returns, 0.3).iloc[[4, 6, 7, 8]]))
    record = live.record(8)
    members = as_ref(
        pd.DataFrame({"date": [pd.Timestamp(1900, 1, 1)], "ticker": "T03", "name": "Third", "industry": None}), MEMBERS
    )
    skipped = as_ref(pd.DataFrame({"ticker": ["NEW"], "reason": "only 5 bars", "last_bar_on": None}), SKIPPED)
    verdict = judge_on(cache, live=record)
    keep_record.execute(cache, live.store.folder, record | live.outcomes, verdict, skipped, members, live.sessions)
    shutil.rmtree(cache.root)
    return live.store.folder


def test_show_gives_forecasts_record_verdict_and_missed_nights_without_the_cache(folder):
    text = shown(folder)
    for part in ("close of 2023-01-13", "T03 Third", "Scores of 3 sessions", "not yet tested", "The paper account"):
        assert part in text
    assert "Missed nights (nothing was published): 2023-01-10." in text


def test_a_forecast_goes_stale_at_the_next_close_and_not_over_a_long_weekend(folder):
    assert "stale" not in shown(folder, now="2023-01-17T20:59Z")
    assert "1 session has closed since" in shown(folder, now="2023-01-17T21:00Z")
    assert "4 sessions have closed since" in shown(folder, now="2023-01-21T00:00Z")


def test_named_tickers_show_their_outcomes_or_why_they_have_no_forecast(folder):
    text = shown(folder, ["t03", "NEW"])
    assert "T03 2023-01-12" in text
    assert "T04" not in text
    assert "NEW has no forecast: only 5 bars." in text
    with pytest.raises(DataError, match="XYZ has no forecast: it is not in the universe"):
        shown(folder, ["XYZ"])


def test_corrected_outcomes_are_listed(folder, cache, as_ref, sessions_of):
    live = Pipeline(folder, cache, as_ref, sessions_of())
    old, live.returns.iloc[7, 3] = live.returns.iloc[7, 3], 0.0525
    live.record(8)
    assert f"T03 2023-01-12 2023-01-13 +5.25% {old:+.2%}" in shown(folder)


def test_forecasts_show_even_if_the_run_stopped_after_publishing(folder):
    shutil.rmtree(folder / "record")
    assert "T03" in shown(folder, ["T03"])
    assert "Live track record No outcomes are in yet." in shown(folder)
    assert "No run has scored these forecasts" in shown(folder)


def test_nothing_published_is_one_clear_line(tmp_path):
    assert shown(tmp_path / "kr") == "Nothing is published for kr yet. Run: afterbell run kr"


def test_show_loads_no_heavy_library():
    code = "import sys, flows.cli.show; print({'prefect', 'torch', 'scipy', 'exchange_calendars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
