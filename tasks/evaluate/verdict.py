"""Chooses the evidence that the verdict rests on, and finds what it supports.

Only the ensemble is on trial, never the luckiest of many models.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.notes import Note, note, warning
from storage.schemas.evaluation import MIN_SESSIONS, VERDICT
from storage.schemas.forecasts import BASELINES, ENSEMBLE
from tasks.account.metrics import daily_alpha, daily_excess, measure_account, summarise_account
from tasks.account.rule import MIN_TRADABLE
from tasks.account.settings import AccountSettings
from tasks.arrays.grid import Array
from tasks.arrays.significance import FALSE_ALARM_RATE, critical_t
from tasks.evaluate.cautions import coverage_gap, skill_drift, span_cautions
from tasks.evaluate.metrics import measure

MAX_UNSCORED_SHARE = 0.05


@dataclass(frozen=True)
class Record:
    """The day scores with their daily figures, and the days of the account that traded on them. It may be empty."""

    days: pd.DataFrame
    account: pd.DataFrame

    def on(self, nights: Collection[pd.Timestamp]) -> Record:
        """The account's days go with the last night that had forecasts, so a missed night drops no loss."""
        return Record(self.days[self.days["date"].isin(nights)], self.account[self.account["as_of"].isin(nights)])

    @property
    def scored(self) -> pd.DataFrame:
        return self.days[(self.days["model"] == ENSEMBLE) & (self.days["rows"] > 0)]

    @property
    def nights(self) -> pd.Series:
        return self.scored["date"].drop_duplicates()


@dataclass(frozen=True)
class Evidence:
    live: Record
    # The part of the live record that was made with today's method, from today's data.
    own_live: Record
    backtest: Record
    cautions: list[Note]
    other_settings: int
    other_spans: int
    # The user's own columns that foretell too well to have been known.
    suspicions: list[Note]


@dataclass(frozen=True)
class Claim:
    topic: str
    notes: list[Note]
    has_skill: bool | None = None


def reach_verdict(evidence: Evidence, command: str, as_of: pd.Timestamp, account: AccountSettings) -> pa.Table:
    """`command` is the backtest to run if there is no evidence yet."""
    live, own, tested = evidence.live.nights, evidence.own_live.nights, evidence.backtest.nights
    warnings = evidence.suspicions + _shortfalls(evidence.live.scored, evidence.backtest.scored)
    if len(own) >= MIN_SESSIONS:
        basis, record, grounds = "live", evidence.own_live, [_span("live basis", own)]
        claims = _claims(record, account, tries=1)
    elif len(live) >= MIN_SESSIONS and not _shows_skill(claims := _claims(evidence.live, account, tries=1)):
        # Another method's record earns this one nothing, but editing a file must not wipe a bad record.
        basis, record, grounds = "live", evidence.live, [_span("live basis", live)]
    elif len(tested) >= MIN_SESSIONS:
        basis, record, grounds = "backtest", evidence.backtest, [_span("backtest basis", tested)]
        claims = _claims(record, account, tries=1 + evidence.other_settings + evidence.other_spans)
        grounds.append(note("other tries", settings=evidence.other_settings, spans=evidence.other_spans))
        if len(live):
            grounds.append(note("live record short", needed=MIN_SESSIONS, sessions=len(own)))
        warnings += evidence.cautions + span_cautions(tested, as_of)
    else:
        untested = note("untested", needed=MIN_SESSIONS, live=len(own), backtest=len(tested))
        advice = [note("command", command=command)] if command else []
        return _table("none", [Claim("basis", [untested, *advice])], warnings)
    if evidence.suspicions:
        claims = [*map(_withdrawn, claims)]
    return _table(basis, [Claim("basis", grounds), *claims], warnings + _lost_outcomes(record.days))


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
        daily = self.days[column].dropna().to_numpy()
        return len(daily) >= MIN_SESSIONS // 2 and _is_beyond_luck(daily, self.figures[t_name], self.horizon, tests)

    def note(self, kind: str, *names: str, **more: Any) -> Note:
        return Note(kind, {"horizon": self.horizon, **{name: self.figures[name] for name in names}, **more})


def _claims(record: Record, account: AccountSettings, tries: int) -> list[Claim]:
    horizons = []
    for horizon, models in record.days.groupby("horizon"):
        series = models[models["model"] == ENSEMBLE]
        if (series["rows"] > 0).any():
            baselines = models[models["model"].isin(BASELINES)].groupby("model")["rank_ic"].mean().dropna()
            horizons.append(_Horizon(int(horizon), series, measure(series), baselines))
    return [_after_costs(record.account, account, tries), _close_to_close(horizons, tries), _intervals(horizons)]


def _withdrawn(claim: Claim) -> Claim:
    """Its figures stay, so that the user can see how large the leak is."""
    return claim if claim.has_skill is None else Claim(claim.topic, [note("finding suspect"), *claim.notes[1:]], False)


def _shows_skill(claims: list[Claim]) -> bool:
    return any(claim.has_skill for claim in claims)


def _close_to_close(horizons: list[_Horizon], tries: int) -> Claim:
    tests = tries * len(horizons)
    if all(each.has("rank_ic") for each in horizons):
        skilled = [each for each in horizons if each.shows("rank_ic_t", "rank_ic", tests)]
        return _finding(skilled, [*map(_rank_figures, horizons)])
    skilled = [each for each in horizons if _calls_well(each, tests)]
    calls = "r2_vs_zero", "r2_t", "direction_accuracy", "direction_base_rate"
    return _finding(skilled, [each.note("calls", *calls) for each in horizons])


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


def _after_costs(days: pd.DataFrame, account: AccountSettings, tries: int) -> Claim:
    if days.empty:
        return Claim("after costs", [note("no account", tickers=MIN_TRADABLE)])
    if len(days) < MIN_SESSIONS:
        return Claim("after costs", [note("account short", needed=MIN_SESSIONS, sessions=len(days))])
    figures = measure_account(days)
    is_ahead = _is_beyond_luck(daily_excess(days), figures["excess_t"], 1, tries)
    has_skill = is_ahead and _is_beyond_luck(daily_alpha(days), figures["alpha_t"], 1, tries)

    def quoted(kind: str, *names: str) -> Note:
        return Note(kind, {name: figures[name] for name in names})

    years = summarise_account(days).slice(1).select(["period", "total_return", "benchmark_total_return"])
    notes = [
        note("account finding", has_skill=has_skill),
        quoted("account return", "net", "benchmark", "excess", "excess_error", "excess_t"),
        *([quoted("account exposure", "alpha", "alpha_t")] if is_ahead and not has_skill else []),
        Note("account years", years.to_pydict()),
        quoted("account risk", "drawdown", "turnover", "costs", "excess_at_double_costs"),
        note("account terms", **account.model_dump(), held=figures["holdings"], invested=figures["invested"]),
        *([quoted("holdings stopped", "stopped")] if figures["stopped"] else []),
        note("doubtful moves", count=figures["doubtful_moves"]),
    ]
    return Claim("after costs", notes, has_skill)


def _is_beyond_luck(daily: Array, t: float, horizon: int, tests: int) -> bool:
    """Whether luck is ruled out, given how many tests were on offer, and the figure is not owed to half of the span."""
    bar = critical_t(len(daily), horizon, FALSE_ALARM_RATE / tests)
    return bool(t > bar) and all(half.mean() > 0 for half in np.array_split(daily, 2))


def _intervals(horizons: list[_Horizon]) -> Claim:
    notes = [
        each.note("intervals", "coverage_80", "coverage_90", "pinball_vs_ewma", gap=coverage_gap(each.days))
        for each in horizons
        if each.has("coverage_80")
    ]
    return Claim("intervals", notes or [note("no intervals")])


def _finding(skilled: list[_Horizon], details: list[Note]) -> Claim:
    finding = note("finding", horizons=[each.horizon for each in skilled])
    return Claim("close to close", [finding, *details], bool(skilled))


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
