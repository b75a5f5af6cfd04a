import base64
import shutil

import numpy as np
import pandas as pd
import pytest

from storage.notes import note, warning
from storage.schemas.evaluation import RECENT
from tasks.report.forecasts import describe_prices
from tasks.report.page import FOLDER, SCRIPTS, STYLES, Assets
from tests.tasks.evaluate.markets import forecasts_of, panel_of
from tests.tasks.report.runs import AS_OF, HORIZONS, PANEL, data_of, finish, market_returns


def test_a_second_run_is_cached_though_the_clock_has_moved(tmp_path, sessions, returns):
    def night(age, last_session):
        finished = finish(tmp_path, sessions, returns)
        day = pd.Timestamp(last_session)
        finished.run.own_notes.append(warning("stale prices", day, as_of=AS_OF, age=age, wanted=day))
        return finished.report().read_bytes(), finished.run.runner.completed[-1]

    (first, step), (second, again) = night(4, "2024-03-11"), night(5, "2024-03-12")
    assert (step.stage, step.is_cached, again.is_cached) == ("report", False, True)
    assert first == second


@pytest.mark.parametrize("file", ["templates/quality.html", "styles/charts.css", "scripts/chart.js"])
def test_an_edit_to_a_template_style_or_script_changes_the_key(tmp_path, file):
    copy = shutil.copytree(FOLDER, tmp_path / "web")
    assert Assets.load(copy).digest == Assets.load().digest
    (copy / file).write_text((copy / file).read_text("utf-8") + " ", "utf-8")
    assert Assets.load(copy).digest != Assets.load().digest


def test_every_style_and_script_is_in_the_page():
    assert {path.stem for path in FOLDER.glob("styles/*")} == set(STYLES)
    assert {path.stem for path in FOLDER.glob("scripts/*")} == set(SCRIPTS)


def test_later_data_leaves_a_night_s_report_the_same_byte_for_byte(tmp_path, sessions, returns):
    known = [("2024-03-08", "T01", "Known", 0.5)]
    cut = finish(tmp_path / "cut", sessions, returns.loc[:AS_OF]).with_headlines(known)
    ended = ("T04", "2024-03-04", "no trades", "a halt", "2024-03-06", 3)
    cut.with_findings([ended, ("T02", "2024-03-01", "no trades", "a halt")])
    uncut = finish(tmp_path / "uncut", sessions, returns).with_headlines([*known, ("2024-03-11", "T01", "Later", 0.5)])
    uncut.with_findings(
        [ended, ("T02", "2024-03-01", "no trades", "a halt", "2024-03-13", 9), ("T03", "2024-03-12", "spike", "up")]
    )
    uncut.run.own_notes.append(note("text", pd.Timestamp("2024-03-22"), text="The files run to 2024-03-22."))
    assert "a halt (3 bars, to 2024-03-06)" in cut.report().read_text("utf-8")
    assert uncut.report().read_bytes() == cut.report().read_bytes()


def test_a_price_line_ignores_a_verdict_that_was_reached_later(as_ref):
    days = pd.bdate_range(end=AS_OF, periods=4)
    bars = panel_of(pd.DataFrame({"A": [0.01, -0.7, 0.02, 0.03]}, days))
    bars.loc[1, "known_on"] = AS_OF + pd.Timedelta(days=3)
    packed = describe_prices(as_ref(bars, PANEL), pd.Index(["A"]), AS_OF)["levels"]
    steps = np.frombuffer(base64.b64decode(packed["rows"][0]), "<i2")
    assert steps[1] == -32768
    assert steps[[0, 2, 3]] * packed["scales"][0] == pytest.approx([-0.05, -0.03, 0], abs=1e-5)


def test_3500_tickers_with_long_headlines_and_a_full_record_stay_under_15_mb(tmp_path, sessions):
    returns = market_returns(sessions, [f"{number:06}" for number in range(3500)])
    finished = finish(tmp_path, sessions, returns, dict.fromkeys(returns.columns, "株式会社" * 6))
    nights = returns.loc[:AS_OF].tail(60)
    recent = pd.concat(forecasts_of(nights, horizon=horizon) for horizon in HORIZONS).assign(realised_return=0.01)
    finished.live = {"recent": finished.save(recent, RECENT), "metrics": finished.save(pd.DataFrame(), RECENT)}
    days = nights.index[-6:]
    report = finished.with_headlines([(day, ticker, "<뉴스" * 90, 0.1) for day in days for ticker in returns]).report()

    data = data_of(report)
    assert report.stat().st_size < 15_000_000
    assert len(data["earlier"]["5"]["days"]) == 60
    assert [items[0][0] for items in data["headlines"].values()] == ["2024-03-08T16:15"] * 3500
