from datetime import timedelta

import pandas as pd
import pytest

from storage.forecasts import ForecastStore, Publication
from storage.schemas.forecasts import FORECASTS
from storage.schemas.market import PANEL
from storage.tables import conform
from tasks.evaluate.drift import drift_warnings
from tasks.evaluate.metrics import with_daily_figures
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.task import track_record
from tests.tasks.evaluate.markets import forecasts_of, future, noisy_view, panel_of, random_returns


class Pipeline:
    def __init__(self, folder, cache, as_ref, sessions):
        self.store, self.cache, self.as_ref, self.sessions = ForecastStore(folder), cache, as_ref, sessions
        self.schedule = sessions.read().set_index("date").loc["2023-01-03":]
        self.returns = random_returns(70, 12, dates=self.schedule.index)

    def publish(self, forecasts, after_open=timedelta(hours=-1), settings_hash="abc"):
        for night, rows in forecasts.groupby("as_of"):
            now = self.schedule["open"].shift(-1)[night] + after_open
            self.store.publish(conform(rows, FORECASTS), "run", settings_hash, now)

    def record(self, night, returns=None):
        panel = self.as_ref(panel_of(self.returns if returns is None else returns), PANEL)
        inputs = self.store, panel, self.sessions, self.returns.index[night].date(), EvaluateSettings()
        return track_record.execute(self.cache, *inputs, self.cache.root)[0]


@pytest.fixture
def live(tmp_path, cache, as_ref, sessions_of):
    return Pipeline(tmp_path / "us", cache, as_ref, sessions_of())


def test_the_live_record_equals_a_backtest_of_the_same_forecasts(live, evaluated):
    live.returns.iloc[17:24, 3] = float("nan")
    views = {horizon: noisy_view(live.returns, 0.3, horizon)[:45].where(live.returns.notna()) for horizon in (1, 5)}
    forecasts = pd.concat(forecasts_of(view, horizon=horizon) for horizon, view in views.items())
    live.publish(forecasts)
    record, backtest = live.record(44), evaluated(panel_of(live.returns[:45]), forecasts)
    for name in ("metrics", "daily", "calibration", "bins", "recent"):
        pd.testing.assert_frame_equal(record[name].read(), backtest[name].read())


def test_the_last_revision_before_the_next_open_counts(live):
    oracle = future(live.returns)[:1]
    live.publish(forecasts_of(noisy_view(live.returns, 0.1)[:1]), timedelta(hours=-9))
    live.publish(forecasts_of(-oracle), timedelta(milliseconds=-1))
    live.publish(forecasts_of(oracle), timedelta(0))
    assert live.record(1)["daily"].read()["rank_ic"].tolist() == pytest.approx([-1])


def test_missed_and_late_nights_are_listed_and_not_scored(live):
    view = noisy_view(live.returns, 0.3)
    live.publish(forecasts_of(view.iloc[[1, 4]]))
    live.publish(forecasts_of(view.iloc[[3]]), timedelta(minutes=1))
    record = live.record(5)
    assert record["missed"].read().to_numpy().tolist() == [
        [pd.Timestamp("2023-01-05"), "nothing was published"],
        [pd.Timestamp("2023-01-06"), "published after the next open"],
    ]
    assert record["metrics"].read()["sessions"].iloc[0] == 2


def test_a_record_dated_d_sees_nothing_after_d(live):
    view = noisy_view(live.returns, 0.3)
    live.publish(forecasts_of(view[:6]))
    before = live.record(5, live.returns[:6])
    live.publish(forecasts_of(view[6:9]))
    assert {name: ref.digest for name, ref in live.record(5).items()} == {n: ref.digest for n, ref in before.items()}


def test_a_closed_month_is_scored_again_only_if_its_prices_are_corrected(live, monkeypatch):
    live.publish(forecasts_of(future(live.returns).iloc[[0, 1, 50]]))
    live.record(51)
    scored, read = set(), Publication.read

    def spy(publication, columns=None):
        if "score" in (columns or []):
            scored.add(publication.as_of.month)
        return read(publication, columns)

    monkeypatch.setattr(Publication, "read", spy)
    live.record(52, live.returns.assign(NEW=live.returns["T00"][52:]))
    assert scored == {3}
    live.returns.iloc[1] *= -1
    assert live.record(52)["daily"].read()["rank_ic"].dropna().tolist() == pytest.approx([-1, 1, 1])


def test_an_empty_store_and_a_first_night_have_an_empty_record(live):
    assert not any(ref.rows for ref in live.record(0).values())
    live.publish(forecasts_of(live.returns[:1]))
    assert {name for name, ref in live.record(0).items() if ref.rows} == {"recent"}


def test_a_change_of_settings_keeps_the_record_and_says_so(live):
    live.publish(forecasts_of(live.returns[:2]), settings_hash="old")
    live.publish(forecasts_of(live.returns[2:3]))
    record = live.record(3)
    assert record["metrics"].read()["sessions"].iloc[0] == 3
    assert "2 of the last 3" in record["notes"].read()["message"].item()


@pytest.mark.parametrize(
    ("strength", "scale", "warning"),
    [(0.4, 1, None), (-0.1, 1, "Skill has drifted"), (0.4, 2, "too narrow"), (0.4, 0.4, "too wide")],
)
def test_drift_in_the_last_month_is_warned_of(evaluated, strength, scale, warning):
    returns = random_returns(121, 30)
    recent = abs(strength) / strength * noisy_view(returns, abs(strength))[100:]
    view = pd.concat([noisy_view(returns, 0.4)[:100], recent])
    returns[101:] *= scale
    days = evaluated(panel_of(returns), forecasts_of(view, sigma=0.0185))["days"].arrow()
    assert [warning in text for text in drift_warnings(with_daily_figures(days, 0))] == ([True] if warning else [])
