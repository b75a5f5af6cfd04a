"""Chooses the evidence that the verdict rests on, and finds what it supports.

Only the ensemble is on trial, never the luckiest of many models.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.notes import Note, note, warning
from storage.schemas.evaluation import MIN_SESSIONS, VERDICT
from storage.schemas.forecasts import BASELINES, ENSEMBLE
from tasks.arrays.significance import FALSE_ALARM_RATE, critical_t
from tasks.evaluate.cautions import coverage_gap, skill_drift, span_cautions
from tasks.evaluate.metrics import measure
from tasks.evaluate.ranking import MIN_TICKERS

MAX_UNSCORED_SHARE = 0.05
BOOKS = {"long_short": "long_short_net", "long_only": "long_only_excess"}


@dataclass(frozen=True)
class Evidence:
    """Day scores with their daily figures. Any may be empty."""

    live: pd.DataFrame
    # The part of the live record that was made with today's method, from today's data.
    own_live: pd.DataFrame
    backtest: pd.DataFrame
    cautions: list[Note]
    other_settings: int
    other_spans: int


@dataclass(frozen=True)
class Claim:
    topic: str
    notes: list[Note]
    has_skill: bool | None = None


def reach_verdict(evidence: Evidence, command: str, as_of: pd.Timestamp, cost_bps: float) -> pa.Table:
    """`command` is the backtest to run if there is no evidence yet."""
    live, own, tested = (_scored_nights(days) for days in (evidence.live, evidence.own_live, evidence.backtest))
    warnings = _shortfalls(_scored(evidence.live), _scored(evidence.backtest))
    if len(own) >= MIN_SESSIONS:
        basis, days, grounds = "live", evidence.own_live, [_span("live basis", own)]
        claims = _claims(days, cost_bps, tries=1)
    elif len(live) >= MIN_SESSIONS and not _shows_skill(claims := _claims(evidence.live, cost_bps, tries=1)):
        # Another method's record earns this one nothing, but editing a file must not wipe a bad record.
        basis, days, grounds = "live", evidence.live, [_span("live basis", live)]
    elif len(tested) >= MIN_SESSIONS:
        basis, days, grounds = "backtest", evidence.backtest, [_span("backtest basis", tested)]
        claims = _claims(days, cost_bps, tries=1 + evidence.other_settings + evidence.other_spans)
        grounds.append(note("other tries", settings=evidence.other_settings, spans=evidence.other_spans))
        if len(live):
            grounds.append(note("live record short", needed=MIN_SESSIONS, sessions=len(own)))
        warnings += evidence.cautions + span_cautions(tested, as_of)
    else:
        untested = note("untested", needed=MIN_SESSIONS, live=len(own), backtest=len(tested))
        return _table("none", [Claim("basis", [untested, note("command", command=command)])], warnings)
    return _table(basis, [Claim("basis", grounds), *claims], warnings + _lost_outcomes(days))


@dataclass(frozen=True)
class _Horizon:
    """The ensemble's scored days at one horizon."""

    horizon: int
    days: pd.DataFrame
    figures: dict[str, Any]
    baseline_ics: pd.Series

    def has(self, column: str) -> bool:
        return bool(2 * self.days[column].count() > self.figures["sessions"])

    def shows(self, t_name: str, column: str, tests: int) -> bool:
        """Whether it is beyond luck, given how many tests were on offer, and not owed to one half of the span."""
        daily = self.days[column].dropna().to_numpy()
        if len(daily) < MIN_SESSIONS // 2:
            return False
        bar = critical_t(len(daily), self.horizon, FALSE_ALARM_RATE / tests)
        return bool(self.figures[t_name] > bar) and all(half.mean() > 0 for half in np.array_split(daily, 2))

    def note(self, kind: str, *names: str, **more: Any) -> Note:
        return Note(kind, {"horizon": self.horizon, **{name: self.figures[name] for name in names}, **more})


def _claims(days: pd.DataFrame, cost_bps: float, tries: int) -> list[Claim]:
    horizons = []
    for horizon, models in days.groupby("horizon"):
        series = models[models["model"] == ENSEMBLE]
        if (series["rows"] > 0).any():
            baselines = models[models["model"].isin(BASELINES)].groupby("model")["rank_ic"].mean().dropna()
            horizons.append(_Horizon(int(horizon), series, measure(series), baselines))
    return [_close_to_close(horizons, tries), _after_costs(horizons, cost_bps, tries), _intervals(horizons)]


def _shows_skill(claims: list[Claim]) -> bool:
    return any(claim.has_skill for claim in claims)


def _close_to_close(horizons: list[_Horizon], tries: int) -> Claim:
    tests = tries * len(horizons)
    if all(each.has("rank_ic") for each in horizons):
        skilled = [each for each in horizons if each.shows("rank_ic_t", "rank_ic", tests)]
        return _finding("close to close", skilled, [*map(_rank_figures, horizons)])
    skilled = [each for each in horizons if _calls_well(each, tests)]
    calls = "r2_vs_zero", "r2_t", "direction_accuracy", "direction_base_rate"
    return _finding("close to close", skilled, [each.note("calls", *calls) for each in horizons])


def _calls_well(each: _Horizon, tests: int) -> bool:
    # A stock that simply rose gives any bullish forecast an R², so it must also beat always calling the usual way.
    figures = each.figures
    beats_constant = figures["direction_accuracy"] > figures["direction_base_rate"] and figures["r2_vs_zero"] > 0
    return bool(beats_constant) and any(each.shows(t, "error_saved", 2 * tests) for t in ("r2_t", "direction_t"))


def _rank_figures(each: _Horizon) -> Note:
    rivals = each.baseline_ics
    is_beaten = rivals.max() >= max(each.figures["rank_ic"], 0)
    from_open = each.figures["rank_ic_open"] if each.has("rank_ic_open") else None
    rival = {"rival": rivals.idxmax(), "rival_ic": rivals.max()} if is_beaten else {}
    return each.note("ranks", "rank_ic", "rank_ic_t", rank_ic_open=from_open, **rival)


def _after_costs(horizons: list[_Horizon], cost_bps: float, tries: int) -> Claim:
    traded = [each for each in horizons if each.has("long_short_net") and each.figures["sessions"] >= MIN_SESSIONS]
    if not traded:
        return Claim("after costs", [note("no portfolio", tickers=MIN_TICKERS)])
    tests = tries * len(traded) * len(BOOKS)
    skilled = [each for each in traded if any(each.shows(f"{book}_t", net, tests) for book, net in BOOKS.items())]
    figures = (*BOOKS.values(), "long_short_t", "long_only_t", "break_even_bps")
    doubtful = max(int(each.days["doubtful_moves"].sum()) for each in traded)
    details = [note("costs", bps=cost_bps), *(each.note("portfolios", *figures) for each in traded)]
    return _finding("after costs", skilled, [*details, note("doubtful moves", count=doubtful)])


def _intervals(horizons: list[_Horizon]) -> Claim:
    notes = [
        each.note("intervals", "coverage_80", "coverage_90", "pinball_vs_ewma", gap=coverage_gap(each.days))
        for each in horizons
        if each.has("coverage_80")
    ]
    return Claim("intervals", notes or [note("no intervals")])


def _finding(topic: str, skilled: list[_Horizon], details: list[Note]) -> Claim:
    return Claim(topic, [note("finding", horizons=[each.horizon for each in skilled]), *details], bool(skilled))


def _scored(days: pd.DataFrame) -> pd.DataFrame:
    return days[(days["model"] == ENSEMBLE) & (days["rows"] > 0)]


def _scored_nights(days: pd.DataFrame) -> pd.Series:
    return _scored(days)["date"].drop_duplicates()


def _span(kind: str, nights: pd.Series) -> Note:
    return note(kind, sessions=len(nights), start=nights.min(), end=nights.max())


def _shortfalls(live: pd.DataFrame, backtest: pd.DataFrame) -> list[Note]:
    return [
        found
        for horizon, series in live.groupby("horizon")
        for found in skill_drift(backtest[backtest["horizon"] == horizon], series, "below backtest")
    ]


def _lost_outcomes(days: pd.DataFrame) -> list[Note]:
    scored, unscored = days.loc[days["model"] == ENSEMBLE, ["rows", "unscored_rows"]].sum()
    share = unscored / (scored + unscored)
    return [warning("unscored forecasts", share=share)] if share > MAX_UNSCORED_SHARE else []


def _table(basis: str, claims: list[Claim], warnings: list[Note]) -> pa.Table:
    rows = [
        found.row() | {"basis": basis, "topic": claim.topic, "has_skill": None if number else claim.has_skill}
        for claim in [*claims, Claim("warning", warnings)]
        for number, found in enumerate(claim.notes)
    ]
    return pa.Table.from_pylist(rows, VERDICT)
