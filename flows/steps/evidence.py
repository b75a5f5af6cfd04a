"""The evaluate step: a night's live record, a backtest's scores, and the verdict that they support."""

import json
import shlex
from pathlib import Path

import pandas as pd
import xxhash

from flows.config import Config
from flows.config.layers import as_overrides, find_home
from flows.engine.results import Forecasts, Inputs, Scores
from flows.engine.run import Run, step
from flows.steps import fit
from storage.backtests import BacktestStore, StoredBacktest
from storage.forecasts import ForecastStore
from storage.schemas.evaluation import MIN_SESSIONS
from storage.tables import Ref, Refs
from tasks.embed.spec import describe_encoder
from tasks.evaluate.backtests import Data
from tasks.evaluate.task import evaluate as score_forecasts
from tasks.evaluate.task import judge, keep_backtest, keep_outcomes, recall_backtests, track_record
from tasks.keys import code_digest
from tasks.publish.task import keep_record

SUGGESTED_BACKTEST = pd.DateOffset(years=1)
# A suggested backtest leaves at least this share of the sessions to fit on.
MIN_FITTED_SHARE = 0.75


def method_of(config: Config) -> str:
    """A digest of the code and the settings that decide the forecasts. Evidence belongs to it."""
    settings = config.method_settings()
    if "text" in settings and Path(config.text.model).is_dir():
        settings["text"]["model"] = describe_encoder(config.text, pd.Timestamp.min).version
    code = code_digest(fit.__name__, ("tasks.", "storage."))
    return xxhash.xxh3_64_hexdigest(json.dumps([code, settings]).encode())


@step
def evaluate(run: Run, inputs: Inputs, made: Forecasts, as_of: pd.Timestamp) -> None:
    """A night's: the live record, if this run belongs to it, the backtests that bear on it, and the verdict."""
    record, backtests = _live_record(run, inputs, as_of), _recall(run, inputs, as_of)
    run.results.live, run.results.backtest = Scores.of(record) if record else None, Scores.of(backtests)
    verdict = _judge(run, inputs, record, backtests, as_of)
    if not run.is_trial:
        run.runner.run(keep_record, run.pipeline.folder, record, verdict, made.skipped, inputs.members, inputs.sessions)


def score_backtest(run: Run, inputs: Inputs, periods: list[Forecasts]) -> tuple[Scores, StoredBacktest]:
    """Scores the periods, and keeps them as evidence."""
    config, store = run.config, BacktestStore(run.pipeline.folder)
    scored = run.runner.run(
        score_forecasts, [made.rows for made in periods if made.rows.rows], inputs.panel, config.evaluate
    )
    text_model = config.text.model if any(made.fit.uses_text() for made in periods) else ""
    kept = run.runner.run(
        keep_backtest, scored, store, method_of(config), _data(inputs), inputs.prices.bars, text_model, config.evaluate
    )
    path = Path(kept["receipt"].read()["path"].item())
    return Scores.of(scored), next(found for found in store.backtests() if found.path == path)


def judge_backtest(run: Run, inputs: Inputs, stored: StoredBacktest) -> None:
    _judge(run, inputs, {}, _recall(run, inputs, stored.last, stored), stored.last)


def _live_record(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> Refs:
    """Empty for a trial of another method, or on other data."""
    store, is_own = ForecastStore(run.pipeline.folder), not run.pipeline.overrides
    if not (is_own or method_of(run.config) == store.last_method()):
        return {}
    outcomes = run.runner.run(keep_outcomes, store, inputs.panel, as_of, run.is_trial)
    if not (is_own or outcomes["same_data"].rows):
        return {}
    return run.runner.run(track_record, store, outcomes, inputs.sessions, run.config.evaluate, run.runner.cache.root)


def _recall(run: Run, inputs: Inputs, as_of: pd.Timestamp, own: StoredBacktest | None = None) -> Refs:
    stored, method = BacktestStore(run.pipeline.folder).backtests(), method_of(run.config)
    return run.runner.run(recall_backtests, stored, method, _data(inputs), as_of, run.config.evaluate, own)


def _data(inputs: Inputs) -> Data:
    return Data(inputs.panel, inputs.members, inputs.news)


def _judge(run: Run, inputs: Inputs, live: Refs, backtests: Refs, as_of: pd.Timestamp) -> Ref:
    method, command = method_of(run.config), _backtest_command(run, inputs, as_of)
    run.results.verdict = run.runner.run(judge, live, backtests, method, command, as_of, run.config.evaluate)["verdict"]
    return run.results.verdict


def _backtest_command(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> str:
    days = inputs.days[inputs.days <= as_of]
    shortest = days[-(MIN_SESSIONS + max(run.config.horizons) + 2) :]
    start = min(max(as_of - SUGGESTED_BACKTEST, days[int(len(days) * MIN_FITTED_SHARE)]), shortest[0])
    words = ["afterbell", "backtest", run.pipeline.name, "--start", f"{start:%Y-%m-%d}"]
    if as_of < inputs.days[-1]:
        words += ["--end", f"{as_of:%Y-%m-%d}"]
    if (home := run.pipeline.folder.parent) != find_home():
        words += ["--home", str(home)]
    return shlex.join([*words, *(word for line in as_overrides(run.pipeline.overrides) for word in ("--set", line))])
