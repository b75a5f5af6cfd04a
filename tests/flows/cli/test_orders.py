import io
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from flows.cli.orders import give_orders
from flows.config.layers import load_pipeline
from flows.steps.orders import next_orders
from storage.errors import AfterbellError
from storage.schemas.forecasts import SKIPPED
from storage.schemas.market import MEMBERS
from tasks.account.settings import AccountSettings
from tasks.account.task import run_account
from tasks.publish.task import keep_record
from tests.tasks.evaluate.markets import forecasts_of, judge_on
from tests.tasks.evaluate.test_live import Pipeline

# Monday was a holiday, so the next session is Tuesday's, from 14:30 to 21:00 UTC.
FRIDAY, WEEKEND = pd.Timestamp("2023-01-13"), datetime.fromisoformat("2023-01-14T12:00Z")
SETTINGS = {"account": {"holdings": 2, "capital": 10_000}}


@pytest.fixture
def live(tmp_path, cache, as_ref, sessions_of):
    """Published on Friday: every close is 100, and over 5 sessions the nth ticker is expected to gain n percent."""
    live = Pipeline(tmp_path / "us", cache, as_ref, sessions_of())
    live.returns *= 0
    view = pd.DataFrame([np.arange(12) / 100], [FRIDAY], live.returns.columns)
    live.forecasts = pd.concat([forecasts_of(-view), forecasts_of(view, horizon=5)])
    live.publish(live.forecasts, timedelta(days=-3))
    record = live.record(8)
    members = as_ref(
        pd.DataFrame({"date": [pd.Timestamp(1900, 1, 1)], "ticker": "T11", "name": "=Best", "industry": None}), MEMBERS
    )
    tables = judge_on(cache, live=record), as_ref(pd.DataFrame(), SKIPPED), members, live.sessions
    keep_record.execute(cache, live.store.folder, record | live.outcomes, *tables)
    live.pipeline = load_pipeline("us", tmp_path, SETTINGS)
    return live


def given(live, holdings=None, cash=None, output=None, now=WEEKEND):
    console = Console(file=io.StringIO(), width=200)
    give_orders(live.pipeline, holdings, cash, output, console, now)
    return " ".join(console.file.getvalue().split())


def test_orders_come_after_the_verdict_and_name_what_is_kept_without_the_cache(live, tmp_path, cache):
    shutil.rmtree(cache.root)
    (holdings := tmp_path / "mine.csv").write_text("Symbol,Quantity\nt00,50\nT10,50.5\nSPY,7\n")
    text = given(live, holdings, "100", output := tmp_path / "orders.xlsx")
    assert text.index("not yet tested") < text.index("sell T00 50 5,000 2.50 Makes way for T11")
    assert "Kept as they are, with no forecast: SPY." in text
    assert pd.read_excel(output, engine="calamine").fillna("").to_numpy().tolist() == [
        ["T00", "", "sell", 50, 100, 5000, 2.5, "Makes way for T11; no view of its return"],
        ["T11", "=Best", "buy", 50, 100, 5000, 2.5, "Replaces T00; expected +11.00% by session 5"],
    ]


def test_with_the_paper_account_s_holdings_the_orders_are_the_paper_account_s(live, cache):
    account = AccountSettings(**SETTINGS["account"])
    paper = run_account.execute(cache, live.outcomes["signals"], live.outcomes["realised"], account)[0]["decisions"]
    columns = ["ticker", "side", "shares", "value", "cost"]
    assert paper.rows == 2 and next_orders(live.pipeline, now=WEEKEND).table.select(columns) == paper.arrow(columns)


def test_stale_forecasts_get_no_orders_and_an_earlier_day_s_file_is_emptied(live, tmp_path):
    output = tmp_path / "orders.csv"
    assert "has passed" in given(live, output=output, now=datetime.fromisoformat("2023-01-17T20:59Z"))
    assert len(pd.read_csv(output)) == 2
    with pytest.raises(AfterbellError, match="No orders: the forecasts are from the close of 2023-01-13"):
        given(live, output=output, now=datetime.fromisoformat("2023-01-17T21:00Z"))
    assert pd.read_csv(output).empty


def test_no_orders_and_idle_cash_are_explained(live, tmp_path):
    (holdings := tmp_path / "mine.csv").write_text("ticker,shares\nT10,50\nT11,50\n")
    assert "Nothing to trade" in given(live, holdings)
    assert "100% of the account stays in cash" in given(live, cash="50")


@pytest.mark.parametrize(("cash", "cause"), [("-5", "cash can't be -5"), ("plenty", "--cash can't be 'plenty'")])
def test_bad_cash_is_refused(live, cash, cause):
    with pytest.raises(AfterbellError, match=cause):
        given(live, cash=cash)


def test_forecasts_with_no_expected_excess_or_none_at_all_say_what_to_run(live):
    live.publish(live.forecasts.assign(expected_excess=np.nan))
    with pytest.raises(AfterbellError, match=r"earlier release.*Run: afterbell run us"):
        given(live)
    shutil.rmtree(live.store.folder)
    with pytest.raises(AfterbellError, match="Nothing is published for us yet"):
        given(live)


def test_orders_loads_no_heavy_library():
    code = "import sys, flows.cli.orders; print({'prefect', 'torch', 'scipy', 'exchange_calendars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
