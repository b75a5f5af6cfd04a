from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from storage.forecasts import ForecastStore, Publication
from storage.outcomes import OutcomeStore
from storage.schemas.forecasts import FORECASTS
from storage.schemas.market import PANEL
from storage.tables import conform
from tasks.evaluate.cautions import drift_warnings
from tasks.evaluate.metrics import with_daily_figures
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.task import keep_outcomes, published_signals, track_record
from tasks.messages import in_words
from tests.notes import worded
from tests.tasks.evaluate.markets import forecasts_of, future, noisy_view, panel_of, random_returns, traded


class Pipeline:
    def __init__(self, folder, cache, as_ref, sessions):
        self.store, self.cache, self.as_ref, self.sessions = ForecastStore(folder), cache, as_ref, sessions
        self.schedule = sessions.read().set_index("date").loc["2023-01-03":]
        self.returns = random_returns(70, 12, dates=self.schedule.index)

    def publish(self, forecasts, after_open=timedelta(hours=-1), settings_hash="abc"):
        for night, rows in forecasts.groupby("as_of"):
            now = self.schedule["open"].shift(-1)[night] + after_open
            self.store.publish(conform(rows, FORECASTS), "run", settings_hash, now)

    def record(self, night, returns=None, is_trial=False, panel=None):
        panel = self.as_ref(panel_of(self.returns if returns is None else returns) if panel is None else panel, PANEL)
        outcomes, _ = keep_outcomes.execute(self.cache, self.store, panel, self.returns.index[night], is_trial)
        outcomes |= published_signals.execute(self.cache, self.store, self.sessions, self.cache.root)[0]
        arguments = self.store, outcomes, self.sessions, EvaluateSettings(), self.cache.root
        self.outcomes = outcomes
        return track_record.execute(self.cache, *arguments)[0] | traded(self.cache, outcomes)


@pytest.fixture
def live(tmp_path, cache, as_ref, sessions_of):
    return Pipeline(tmp_path / "us", cache, as_ref, sessions_of())


def test_the_live_record_equals_a_backtest_of_the_same_forecasts(live, evaluated):
    live.returns.iloc[17:24, 3] = float("nan")
    views = {horizon: noisy_view(live.returns, 0.3, horizon)[:45].where(live.returns.notna()) for horizon in (1, 5)}
    forecasts = pd.concat(forecasts_of(view, horizon=horizon) for horizon, view in views.items())
    live.publish(forecasts)
    record, backtest = live.record(44), evaluated(panel_of(live.returns[:45]), forecasts)
    for name in ("metrics", "daily", "calibration", "bins", "recent", "account"):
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
    live.record(9)
    assert {name: ref.digest for name, ref in live.record(5, is_trial=True).items()} == {
        n: ref.digest for n, ref in before.items()
    }


def test_a_closed_month_is_scored_again_only_if_its_prices_are_corrected(live, monkeypatch):
    live.publish(forecasts_of(future(live.returns).iloc[[0, 1, 50]]))
    live.record(51)
    scored, read = set(), Publication.read

    def spy(publication, columns=None):
        if "prob_up" in (columns or []):
            scored.add(publication.as_of.month)
        return read(publication, columns)

    monkeypatch.setattr(Publication, "read", spy)
    live.record(52, live.returns.assign(NEW=live.returns["T00"][52:]))
    assert scored == {3}
    live.returns.iloc[1] *= -1
    assert live.record(52)["daily"].read()["rank_ic"].dropna().tolist() == pytest.approx([-1, 1, 1])


@pytest.fixture
def scored(live):
    """A record of 65 nights, in which the favourite ticker crashes."""
    live.returns.iloc[30, 11] = -0.3
    live.publish(forecasts_of(noisy_view(live.returns, 0.1).assign(T11=1)[:65]))
    record = live.record(66)
    live.account = record["account"].read()
    return record["daily"].read()


@pytest.mark.parametrize("loss", ["a ticker", "a day", "the first days", "a ticker's worst days", "the last weeks"])
def test_what_has_been_scored_stays_scored_when_the_files_lose(live, scored, loss):
    levels = live.returns.cumsum()[:67]
    if loss == "a ticker's worst days":
        levels.iloc[30:32, 11] = None
    levels = {
        "a ticker": levels.drop(columns="T11"),
        "a day": levels.drop(levels.index[30]),
        "the first days": levels[40:],
        "the last weeks": levels[:25],
    }.get(loss, levels)
    # As the panel has them: each since the last bar that is left.
    returns = levels - levels.ffill().shift(fill_value=0)
    spanning = panel_of(returns)[["date", "ticker", "settled_return"]]
    panel = panel_of(live.returns).drop(columns="settled_return").merge(spanning)
    record = live.record(live.returns.index.get_loc(levels.index[-1]), panel=panel)
    pd.testing.assert_frame_equal(record["daily"].read(), scored)
    pd.testing.assert_frame_equal(record["account"].read(), live.account)
    assert "the live record keeps them" in worded(record["notes"])["message"].str.cat()
    assert not OutcomeStore.of(live.store.folder).corrections().num_rows


def test_a_correction_changes_the_record_and_is_listed_and_an_older_copy_does_not_undo_it(live, scored):
    corrected = live.returns.copy()
    corrected.iloc[30, 11] = -0.03
    record = live.record(67, corrected)
    gain = record["daily"].read()["long_only_net"] - scored["long_only_net"]
    assert gain[:60].sum() == pytest.approx(np.exp(-0.03) - np.exp(-0.3), abs=1e-3)
    assert (
        "Corrected prices changed 1 of the live record's scored bars, of T11"
        in worded(record["notes"])["message"].str.cat()
    )

    assert live.record(66)["daily"].digest == record["daily"].digest
    [row] = OutcomeStore.of(live.store.folder).corrections().to_pylist()
    assert (row["ticker"], row["date"], row["found_on"]) == ("T11", *live.returns.index[[30, 67]])
    assert [row["old_return"], row["new_return"]] == pytest.approx([-0.3, -0.03])


def test_a_trial_stores_no_outcome(live, scored):
    live.record(66, live.returns.mask(live.returns < -0.2, 0), is_trial=True)
    assert not OutcomeStore.of(live.store.folder).corrections().num_rows


@pytest.mark.parametrize("names", ["the same", "others"])
def test_other_prices_neither_rescore_the_record_nor_inherit_it(live, scored, names):
    others = random_returns(70, 12, seed=5, dates=live.returns.index)
    record = live.record(66, others if names == "the same" else others.add_prefix("X"))
    pd.testing.assert_frame_equal(record["daily"].read(), scored)
    assert not record["nights"].read()["is_same_data"].any()
    assert live.record(66)["nights"].read()["is_same_data"].all()


def test_an_empty_store_and_a_first_night_have_an_empty_record(live):
    assert not any(ref.rows for ref in live.record(0, is_trial=True).values())
    live.publish(forecasts_of(live.returns[:1]))
    assert {name for name, ref in live.record(0).items() if ref.rows} == {"recent", "nights"}


def test_a_change_of_settings_keeps_the_record_and_says_so(live):
    live.publish(forecasts_of(live.returns[:2]), settings_hash="old")
    live.publish(forecasts_of(live.returns[2:3]))
    record = live.record(3)
    assert record["metrics"].read()["sessions"].iloc[0] == 3
    assert "2 of the last 3" in worded(record["notes"])["message"].item()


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
    assert [warning in in_words(found) for found in drift_warnings(with_daily_figures(days, 0))] == (
        [True] if warning else []
    )
