"""Small markets whose every return is known, and forecasts of them."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from storage.schemas.account import ACCOUNT_DAYS
from storage.schemas.common import NOTES
from storage.schemas.evaluation import DAY_SCORES, LIVE_NIGHTS, OTHER_TRIES
from storage.schemas.forecasts import QUANTILES
from storage.schemas.market import PANEL
from storage.tables import conform
from tasks.account.settings import AccountSettings
from tasks.account.task import run_account
from tasks.evaluate.task import evaluate, judge, summarise_days

SIGMA = 0.02


def random_returns(sessions, tickers, seed=0, dates=None):
    """Sessions by tickers, with a market factor, and a deviation of SIGMA."""
    rng = np.random.default_rng(seed)
    noise = 0.8 * rng.normal(size=(sessions, tickers)) + 0.6 * rng.normal(size=(sessions, 1))
    index = pd.bdate_range("2023-01-02", periods=sessions) if dates is None else dates[:sessions]
    return pd.DataFrame((SIGMA * noise).astype("float32"), index, [f"T{n:02}" for n in range(tickers)]).astype(float)


def long_form(cells, day):
    return pd.DataFrame(
        {day: cells.index.repeat(cells.shape[1]), "ticker": np.tile(cells.columns.to_numpy(), len(cells))}
    )


def panel_of(returns, overnight=0.0):
    """NaN is a halt. `overnight` is the share of each return that comes before the open."""
    bars = long_form(returns, "date").assign(settled_return=returns.to_numpy().ravel()).dropna()
    bars = bars.assign(log_open=(overnight - 1) * bars["settled_return"], log_high=0.5, log_low=-0.5)
    bars = bars.assign(close=100 * np.exp(bars.groupby("ticker")["settled_return"].cumsum()), traded_value=1e9)
    return bars.assign(known_on=bars["date"], is_suspect=False).reindex(columns=PANEL.names)


def future(returns, horizon=1):
    return sum(returns.shift(-step) for step in range(1, horizon + 1))


def forecasts_of(expected, model="ensemble", horizon=1, sigma=SIGMA):
    """Gaussian forecasts, scored by their mean. NaN is no forecast."""
    rows = long_form(expected, "as_of").assign(expected_return=expected.to_numpy(float).ravel()).dropna()
    mean, deviation = rows["expected_return"], sigma * horizon**0.5
    return rows.assign(
        target_date=rows["as_of"] + pd.offsets.BDay(horizon),
        horizon=horizon,
        model=model,
        close=100.0,
        predicted_close=100 * np.exp(mean),
        volatility=deviation,
        prob_up=np.clip(0.5 + 0.4 * mean / deviation, 0, 1),
        score=mean,
        expected_excess=mean,
        cluster=0,
        is_outlier=False,
        trained_through=pd.Timestamp("2022-12-30"),
        **{name: mean + deviation * NormalDist().inv_cdf(level) for name, level in QUANTILES.items()},
    )


def noisy_view(returns, strength, horizon=1, seed=99):
    """A forecast that sees the future through noise, with correlation of about `strength`."""
    noise = np.random.default_rng(seed).normal(size=returns.shape) * SIGMA * horizon**0.5
    return strength * (strength * future(returns, horizon).fillna(0) + (1 - strength**2) ** 0.5 * noise)


def score_and_trade(cache, periods, panel, cost_bps=15, portfolio_share=0.1, **account):
    """A backtest's scores and metrics, with its account's days and metrics."""
    scored = evaluate.execute(cache, periods, panel, portfolio_share)[0]
    return scored | summarise_days.execute(cache, scored["days"], cost_bps)[0] | traded(cache, scored, **account)


def traded(cache, tables, **account):
    found = run_account.execute(cache, tables["signals"], tables["realised"], AccountSettings(**account))[0]
    return {"account": found["days"], "account_metrics": found["metrics"]}


def judge_on(cache, backtest=None, live=None, command="afterbell backtest us", own_from="2000", **options):
    """The verdict on the outputs of evaluate or track record. Live nights before `own_from` had another method."""
    options = {"as_of": pd.Timestamp("2024-01-02"), "account": AccountSettings()} | options
    blank = {"days": DAY_SCORES, "account": ACCOUNT_DAYS, "cautions": NOTES, "tries": OTHER_TRIES}
    backtests = cache.put("input", None, {name: schema.empty_table() for name, schema in blank.items()})[0]
    if live:
        nights = live["days"].read(["date"]).drop_duplicates().assign(is_same_data=True)
        nights["method"] = np.where(nights["date"] >= own_from, "abc", "old")
        live = {name: live[name] for name in ("days", "account")} | cache.put(
            "input", None, {"nights": conform(nights, LIVE_NIGHTS)}
        )[0]
    return judge.execute(cache, live or {}, backtests | (backtest or {}), "abc", command, **options)[0]["verdict"]
