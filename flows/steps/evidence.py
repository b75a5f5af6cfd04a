"""The account and evaluate steps: a night's live record, a backtest's scores, and the verdict that they support."""

import json
import shlex
from pathlib import Path

import pandas as pd
import xxhash

from flows.config.layers import Pipeline, as_overrides, find_home
from flows.engine.results import Account, Forecasts, Inputs, Scores
from flows.engine.run import Run, step
from flows.steps import fit
from storage.backtests import BacktestStore, StoredBacktest
from storage.forecasts import ForecastStore
from storage.schemas.evaluation import MIN_SESSIONS
from storage.tables import Ref, Refs
from tasks.account.task import run_account
from tasks.embed.spec import describe_encoder
from tasks.evaluate.backtests import Data
from tasks.evaluate.task import evaluate as score_forecasts
from tasks.evaluate.task import (
    judge,
    keep_backtest,
    keep_outcomes,
    published_signals,
    recall_backtests,
    summarise_days,
    track_record,
)
from tasks.keys import code_digest
from tasks.publish.task import keep_record

SUGGESTED_BACKTEST = pd.DateOffset(years=1)
# A suggested backtest leaves at least this share of the sessions to fit on.
MIN_FITTED_SHARE = 0.75


def code_of(pipeline: Pipeline) -> dict[str, str]:
    """Digests of what makes the forecasts: afterbell's code and each plug-in, or else an outside signal."""
    if pipeline.signal:
        return {"signal": pipeline.signal}
    plugins = {f"{kind} {name}": plugin.digest for (kind, name), plugin in pipeline.plugins.items()}
    return {"afterbell": code_digest(fit.__name__, ("tasks.", "storage.")), **plugins}


def method_of(pipeline: Pipeline) -> str:
    """A digest of the code and the settings that decide the forecasts. Evidence belongs to it."""
    settings, text = pipeline.config.method_settings(), pipeline.config.text
    if "text" in settings and Path(text.model).is_dir():
        settings["text"]["model"] = describe_encoder(text, pd.Timestamp.min).version
    return xxhash.xxh3_64_hexdigest(json.dumps([code_of(pipeline), settings]).encode())


@step
def account(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> Refs:
    """Trades the published forecasts on paper. Gives the live outcomes, unless it tries another method or data."""
    store, is_own = ForecastStore(run.pipeline.folder), not run.pipeline.overrides
    if not (is_own or method_of(run.pipeline) == store.last_method()):
        return {}
    outcomes = run.runner.run(keep_outcomes, store, inputs.panel, as_of, run.is_trial)
    if not (is_own or outcomes["same_data"].rows):
        return {}
    signals = run.runner.run(published_signals, store, inputs.sessions, run.runner.cache.root)
    run.results.paper_account = trade(run, outcomes | signals)
    return outcomes


@step
def evaluate(run: Run, inputs: Inputs, made: Forecasts, outcomes: Refs, as_of: pd.Timestamp) -> None:
    """Scores the live record, if this night belongs to it, and reaches a verdict from that and the backtests."""
    folder, runner, paper, record = run.pipeline.folder, run.runner, run.results.paper_account, {}
    if paper:
        store = ForecastStore(folder)
        record = runner.run(track_record, store, outcomes, inputs.sessions, run.config.evaluate, runner.cache.root)
        record |= {"account": paper.days, "account_metrics": paper.metrics, "liquidity": outcomes["liquidity"]}
        run.results.live = Scores.of(record)
    verdict = _judge(run, inputs, record, _recall(run, inputs, as_of), as_of)
    if not run.is_trial:
        assert run.results.reasons
        runner.run(
            keep_record,
            folder,
            record | {"reasons": run.results.reasons},
            verdict,
            made.skipped,
            inputs.members,
            inputs.sessions,
        )


def score_backtest(run: Run, inputs: Inputs, forecasts: list[Ref], uses_text: bool) -> tuple[Scores, StoredBacktest]:
    """Scores the periods, and keeps them as evidence."""
    config, store, share = run.config, BacktestStore(run.pipeline.folder), run.config.evaluate.portfolio_share
    scored = run.runner.run(score_forecasts, [rows for rows in forecasts if rows.rows], inputs.panel, share)
    method, text_model = method_of(run.pipeline), config.text.model if uses_text else ""
    kept = run.runner.run(keep_backtest, scored, store, method, _data(inputs), inputs.prices.bars, text_model, share)
    path = Path(kept["receipt"].read()["path"].item())
    return summarise(run, scored), next(found for found in store.backtests() if found.path == path)


def judge_backtest(run: Run, inputs: Inputs, stored: StoredBacktest) -> None:
    """Trades its forecasts, and reaches the verdict on its own span."""
    _judge(run, inputs, {}, _recall(run, inputs, stored.last, stored), stored.last)


def summarise(run: Run, scored: Refs) -> Scores:
    return Scores.of(scored | run.runner.run(summarise_days, scored["days"], run.config.evaluate.cost_bps))


def trade(run: Run, tables: Refs) -> Account:
    return Account(**run.runner.run(run_account, tables["signals"], tables["realised"], run.config.account))


def _recall(run: Run, inputs: Inputs, as_of: pd.Timestamp, own: StoredBacktest | None = None) -> Refs:
    """The stored backtests that are evidence, traded again by today's account."""
    stored, method = BacktestStore(run.pipeline.folder).backtests(), method_of(run.pipeline)
    share = run.config.evaluate.portfolio_share
    pooled = run.runner.run(recall_backtests, stored, method, _data(inputs), as_of, share, own)
    run.results.backtest, run.results.backtest_account = summarise(run, pooled), trade(run, pooled)
    return pooled | {"days": run.results.backtest.days, "account": run.results.backtest_account.days}


def _data(inputs: Inputs) -> Data:
    return Data(
        inputs.panel, inputs.members, inputs.news, [own["sample"] for own in inputs.own.values() if "sample" in own]
    )


def _judge(run: Run, inputs: Inputs, live: Refs, backtests: Refs, as_of: pd.Timestamp) -> Ref:
    method, command = method_of(run.pipeline), _backtest_command(run, inputs, as_of)
    remarks = [own["notes"] for own in inputs.own.values()]
    judged = run.runner.run(judge, live, backtests, method, command, as_of, run.config.account, remarks)
    run.results.verdict = judged["verdict"]
    return run.results.verdict


def _backtest_command(run: Run, inputs: Inputs, as_of: pd.Timestamp) -> str:
    """The command that would test this run. There is none for a signal, or for a plug-in that is in no file."""
    if run.pipeline.signal or not all(plugin.file for plugin in run.pipeline.plugins.values()):
        return ""
    days = inputs.days[inputs.days <= as_of]
    shortest = days[-(MIN_SESSIONS + max(run.config.horizons) + 2) :]
    start = min(max(as_of - SUGGESTED_BACKTEST, days[int(len(days) * MIN_FITTED_SHARE)]), shortest[0])
    words = ["afterbell", "backtest", run.pipeline.name, "--start", f"{start:%Y-%m-%d}"]
    if as_of < inputs.days[-1]:
        words += ["--end", f"{as_of:%Y-%m-%d}"]
    if (home := run.pipeline.folder.parent) != find_home():
        words += ["--home", str(home)]
    return shlex.join([*words, *(word for line in as_overrides(run.pipeline.overrides) for word in ("--set", line))])
