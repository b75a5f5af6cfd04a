"""Keeping score: of a backtest, of the published forecasts, and what the two allow us to say."""

from datetime import date
from pathlib import Path

import pandas as pd

from storage.backtests import DETAILS, pool_backtests, save_backtest
from storage.cache import Outputs, StageCache
from storage.forecasts import ForecastStore
from storage.schemas.common import notes_table
from storage.schemas.evaluation import DAY_SCORES
from storage.tables import Ref, Refs
from tasks.evaluate.ablation import compare_runs
from tasks.evaluate.backtest import score_backtest
from tasks.evaluate.bins import merge_bins
from tasks.evaluate.drift import drift_warnings
from tasks.evaluate.metrics import summarise, with_daily_figures
from tasks.evaluate.record import LiveRecord
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.verdict import reach_verdict
from tasks.stage import stage


@stage("evaluate")
def evaluate(forecasts: list[Ref], panel: Ref, settings: EvaluateSettings) -> Outputs:
    """Score a backtest's periods against what happened, for every model, horizon, year and month."""
    days, bins, recent = score_backtest(forecasts, panel, settings.portfolio_share)
    return {**summarise(days, settings.cost_bps), "bins": merge_bins(bins), "recent": recent}


@stage("track record")
def track_record(
    store: ForecastStore, panel: Ref, sessions: Ref, as_of: date, settings: EvaluateSettings, cache_root: Path
) -> Outputs:
    """Score the forecasts that were published before the next open, and list the nights that have none."""
    record = LiveRecord.of(store, panel, sessions, pd.Timestamp(as_of))
    days, bins = record.score(StageCache(cache_root), settings.portfolio_share)
    tables = summarise(days, settings.cost_bps)
    drift = drift_warnings(with_daily_figures(tables["days"], settings.cost_bps))
    notes = notes_table(warnings=drift + record.settings_warnings())
    return {**tables, "bins": merge_bins(bins), "recent": record.recent(), "missed": record.missed(), "notes": notes}


@stage("keep backtest", is_volatile=True)
def keep_backtest(scores: Refs, folder: Path, settings_hash: str) -> Outputs:
    """Leave a backtest's scores where later nights with the same settings will find them."""
    days = scores["days"].arrow()
    save_backtest(folder, settings_hash, days, {name: scores[name].arrow() for name in DETAILS})
    return {"days": days}


@stage("past backtests", is_volatile=True)
def recall_backtests(folder: Path, settings_hash: str, as_of: date, settings: EvaluateSettings) -> Outputs:
    """All backtests with these settings that saw nothing after `as_of`, as one."""
    pooled = pool_backtests(folder, settings_hash, pd.Timestamp(as_of))
    return pooled | summarise(pooled["days"], settings.cost_bps)


@stage("verdict")
def judge(
    live: Ref | None,
    backtest: Ref | None,
    members: Ref,
    text_model: str,
    command: str,
    as_of: date,
    settings: EvaluateSettings,
) -> Outputs:
    """Say in plain words whether there is skill, from the day scores of the live record or else of a backtest.

    `text_model` is empty if no text was used, and `command` is the backtest to run if there is no evidence yet.
    """
    live_days, backtest_days = _read_days(live, settings), _read_days(backtest, settings)
    listings, day = members.read(["date"])["date"], pd.Timestamp(as_of)
    return {"verdict": reach_verdict(live_days, backtest_days, listings, text_model, command, day, settings.cost_bps)}


@stage("ablation")
def ablate(default: Ref, without: dict[str, Ref], settings: EvaluateSettings) -> Outputs:
    """What each feature group adds or costs, from the day scores of backtests with it and without."""
    others = {group: _read_days(days, settings) for group, days in without.items()}
    return {"ablation": compare_runs(_read_days(default, settings), others)}


def _read_days(days: Ref | None, settings: EvaluateSettings) -> pd.DataFrame:
    return with_daily_figures(days.arrow() if days else DAY_SCORES.empty_table(), settings.cost_bps)
