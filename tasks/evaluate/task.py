"""Keeping score: of a backtest, of the published forecasts, and what the two allow us to say."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.backtests import BacktestStore, StoredBacktest
from storage.cache import Outputs, StageCache
from storage.forecasts import ForecastStore
from storage.notes import note_rows, read_notes
from storage.schemas.account import ACCOUNT_DAYS
from storage.schemas.common import DAY
from storage.schemas.evaluation import DAY_SCORES, LIQUIDITY, LIVE_NIGHTS
from storage.tables import Ref, Refs
from tasks.account.settings import AccountSettings
from tasks.arrays.grid import distinct_days
from tasks.evaluate.ablation import compare_runs
from tasks.evaluate.backtests import Data, pool_backtests
from tasks.evaluate.cautions import drift_warnings, survivorship, text_hindsight
from tasks.evaluate.live import LiveRecord, in_time, method_warnings, outcome_warnings, read_signals, update_outcomes
from tasks.evaluate.losses import merge_bins
from tasks.evaluate.metrics import summarise, with_daily_figures
from tasks.evaluate.outcomes import read_realised
from tasks.evaluate.scoring import score_backtest
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.verdict import Evidence, Record, reach_verdict
from tasks.stage import stage


@stage("evaluate")
def evaluate(forecasts: list[Ref], panel: Ref, portfolio_share: float) -> Outputs:
    """Score a backtest's periods against what happened, for every model, horizon and day."""
    return score_backtest(forecasts, panel, portfolio_share)


@stage("metrics")
def summarise_days(days: Ref, cost_bps: float) -> Outputs:
    """A backtest's figures for the whole span, and for each year and month."""
    return summarise(days.arrow(), cost_bps)


@stage("keep backtest", is_volatile=True)
def keep_backtest(
    scored: Refs, store: BacktestStore, method: str, data: Data, bars: Ref, text_model: str, portfolio_share: float
) -> Outputs:
    """Leave a backtest's scores where later nights will find them, with what it was run on and what may flatter it."""
    tables = {name: ref.arrow() for name, ref in scored.items()}
    nights, digest = distinct_days(tables["scores"]["as_of"]), " ".join(ref.digest for ref in scored.values())
    cautions = survivorship(bars, data.members, nights[0], nights[-1]) + text_hindsight(nights[0], text_model)
    tables |= {"data": data.describe(nights[0], nights[-1], portfolio_share, digest), "cautions": note_rows(cautions)}
    return {"receipt": pa.table({"path": [str(store.save(method, nights, tables).path)]})}


@stage("past backtests")
def recall_backtests(
    stored: list[StoredBacktest],
    method: str,
    data: Data,
    as_of: pd.Timestamp,
    portfolio_share: float,
    own: StoredBacktest | None = None,
) -> Outputs:
    """The backtests that are evidence for this method and data on `as_of`, as one."""
    return pool_backtests(stored, method, data, as_of, portfolio_share, own)


@stage("keep outcomes", is_volatile=True)
def keep_outcomes(store: ForecastStore, panel: Ref, as_of: pd.Timestamp, is_trial: bool) -> Outputs:
    """Store the moves by which the live record is scored. Later prices may correct one, and never remove one."""
    fresh = read_realised(panel, min([as_of, *(found.as_of for found in store.publications())]), as_of)
    reconciled = update_outcomes(store, fresh, as_of, is_trial)
    return {
        "realised": reconciled.realised,
        "liquidity": fresh.filter(pc.field("date") == as_of).select(LIQUIDITY.names),
        "same_data": pa.table({"date": pa.array(reconciled.same_data_days, DAY)}),
        "notes": note_rows(outcome_warnings(reconciled)),
    }


@stage("published signals")
def published_signals(store: ForecastStore, sessions: Ref, cache_root: Path) -> Outputs:
    """What the paper account trades on: the forecasts that were published before the next open."""
    return {"signals": read_signals(in_time(store.publications(), sessions), StageCache(cache_root))}


@stage("track record")
def track_record(
    store: ForecastStore, outcomes: Refs, sessions: Ref, settings: EvaluateSettings, cache_root: Path
) -> Outputs:
    """Score the forecasts that were published before the next open, and list the nights that have none."""
    record = LiveRecord.of(store, outcomes["realised"], sessions)
    scored = record.score(StageCache(cache_root), settings.portfolio_share)
    tables, nights = summarise(scored["days"], settings.cost_bps), scored["nights"]
    is_same_data = pc.is_in(nights["date"], outcomes["same_data"].arrow()["date"])
    warnings = drift_warnings(with_daily_figures(tables["days"], settings.cost_bps)) + method_warnings(nights)
    return tables | {
        "bins": merge_bins(scored["bins"]),
        "nights": pa.table([nights["date"], nights["method"], is_same_data], schema=LIVE_NIGHTS),
        "recent": record.recent(),
        "missed": record.missed(),
        "notes": pa.concat_tables([outcomes["notes"].arrow(), note_rows(warnings)]),
    }


@stage("verdict")
def judge(
    live: Refs,
    backtests: Refs,
    method: str,
    command: str,
    as_of: pd.Timestamp,
    account: AccountSettings,
    remarks: Sequence[Ref] = (),
) -> Outputs:
    """Find whether there is skill, from the live record, if the run has one, or else from the past backtests.

    Each has its day scores and its account's days. `command` is the backtest to run if there is no evidence yet.
    `remarks` are the notes on the user's own features.
    """
    live_record, tries = _read_record(live), backtests["tries"].read().sum()
    own = live["nights"].read().query("method == @method and is_same_data")["date"] if live else []
    evidence = Evidence(
        live_record,
        live_record.on(own),
        _read_record(backtests),
        read_notes(backtests["cautions"].arrow()),
        int(tries["settings"]),
        int(tries["spans"]),
        [found for notes in remarks for found in read_notes(notes.arrow()) if found.kind == "suspected look-ahead"],
    )
    return {"verdict": reach_verdict(evidence, command, as_of, account)}


@stage("ablation")
def ablate(default: Ref, without: dict[str, Ref], settings: EvaluateSettings) -> Outputs:
    """What each feature group adds or costs, from the day scores of backtests with it and without."""
    others = {group: _read_days(days, settings) for group, days in without.items()}
    return {"ablation": compare_runs(_read_days(default, settings), others)}


def _read_days(days: Ref, settings: EvaluateSettings) -> pd.DataFrame:
    return with_daily_figures(days.arrow(), settings.cost_bps)


def _read_record(tables: Refs) -> Record:
    days, account = (
        tables[name].arrow() if tables else schema.empty_table()
        for name, schema in {"days": DAY_SCORES, "account": ACCOUNT_DAYS}.items()
    )
    # The decile portfolios, and so their costs, play no part in a verdict.
    return Record(with_daily_figures(days, cost_bps=0), account.to_pandas())
