"""Chooses the evidence that the verdict rests on, and puts the verdict together."""

import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import VERDICT
from storage.schemas.forecasts import ENSEMBLE
from tasks.evaluate.cautions import backtest_cautions
from tasks.evaluate.claims import MIN_SESSIONS, Claim, Evidence, after_costs, close_to_close, intervals
from tasks.evaluate.drift import skill_drift

MAX_UNSCORED_SHARE = 0.05


def reach_verdict(
    live: pd.DataFrame,
    backtest: pd.DataFrame,
    listings: pd.Series,
    text_model: str,
    command: str,
    as_of: pd.Timestamp,
    cost_bps: float,
) -> pa.Table:
    """`live` and `backtest` are day scores with their daily figures, and either may be empty."""
    live_nights, backtest_nights = _scored_nights(live), _scored_nights(backtest)
    warnings = _shortfalls(_scored(live), _scored(backtest))
    if len(live_nights) >= MIN_SESSIONS:
        basis, days, opening = "live", live, f"Based on the live record: {_span(live_nights)}."
    elif len(backtest_nights) >= MIN_SESSIONS:
        basis, days, opening = "backtest", backtest, f"Based on a backtest: {_span(backtest_nights)}."
        if len(live_nights):
            opening += f" The live record takes over at {MIN_SESSIONS} sessions, and has {len(live_nights)}."
        warnings += backtest_cautions(backtest_nights, listings, text_model, as_of)
    else:
        opening = (
            f"These forecasts are not yet tested. A verdict needs {MIN_SESSIONS} scored sessions: the live record has "
            f"{len(live_nights)}, and backtests with these settings have {len(backtest_nights)}. Run: {command}"
        )
        return _table("none", {"basis": (opening, None)}, warnings)
    evidence = Evidence.by_horizon(days)
    claims = {
        "basis": (opening, None),
        "close to close": close_to_close(evidence),
        "after costs": after_costs(evidence, cost_bps),
        "intervals": intervals(evidence),
    }
    return _table(basis, claims, warnings + _lost_outcomes(days))


def _scored(days: pd.DataFrame) -> pd.DataFrame:
    return days[(days["model"] == ENSEMBLE) & (days["rows"] > 0)]


def _scored_nights(days: pd.DataFrame) -> pd.Series:
    return _scored(days)["date"].drop_duplicates()


def _span(nights: pd.Series) -> str:
    return f"{len(nights):,} sessions from {nights.min():%Y-%m-%d} to {nights.max():%Y-%m-%d}"


def _shortfalls(live: pd.DataFrame, backtest: pd.DataFrame) -> list[str]:
    texts = (
        skill_drift(backtest[backtest["horizon"] == horizon], series, "in the backtest")
        for horizon, series in live.groupby("horizon")
    )
    return [text for text in texts if text]


def _lost_outcomes(days: pd.DataFrame) -> list[str]:
    scored, unscored = days.loc[days["model"] == ENSEMBLE, ["rows", "unscored_rows"]].sum()
    share = unscored / (scored + unscored)
    if share <= MAX_UNSCORED_SHARE:
        return []
    return [
        f"{share:.0%} of the forecasts can't be scored: the ticker was halted, delisted or is gone from the prices."
    ]


def _table(basis: str, claims: dict[str, Claim], warnings: list[str]) -> pa.Table:
    rows = [
        {"basis": basis, "topic": topic, "text": text, "has_skill": has_skill, "is_warning": False}
        for topic, (text, has_skill) in claims.items()
    ]
    rows += [{"basis": basis, "topic": "warning", "text": text, "is_warning": True} for text in warnings]
    return pa.Table.from_pylist(rows, VERDICT)
