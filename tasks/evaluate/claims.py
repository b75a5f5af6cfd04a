"""What the evidence supports, in plain words. Only the ensemble is on trial, never the luckiest of many models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from storage.schemas.forecasts import BASELINES, ENSEMBLE
from tasks.evaluate.drift import coverage_fault
from tasks.evaluate.metrics import measure
from tasks.evaluate.ranking import MIN_TICKERS
from tasks.significance import FALSE_ALARM_RATE, critical_t

MIN_SESSIONS = 60
BOOKS = {"long_short": "long_short_net", "long_only": "long_only_excess"}
Claim = tuple[str, bool | None]


@dataclass(frozen=True)
class Evidence:
    """The scored days at one horizon."""

    horizon: int
    days: pd.DataFrame
    figures: dict[str, Any]
    baseline_ics: pd.Series

    @classmethod
    def by_horizon(cls, days: pd.DataFrame) -> list["Evidence"]:
        found = []
        for horizon, models in days.groupby("horizon"):
            series = models[models["model"] == ENSEMBLE]
            if (series["rows"] > 0).any():
                baselines = models[models["model"].isin(BASELINES)].groupby("model")["rank_ic"].mean().dropna()
                found.append(cls(int(horizon), series, measure(series), baselines))
        return found

    def has(self, column: str) -> bool:
        return bool(2 * self.days[column].count() > self.figures["sessions"])

    def shows(self, t_name: str, column: str, tests: int) -> bool:
        """Beyond luck, given how many tests are on offer, and not owed to one half of the span."""
        daily = self.days[column].dropna().to_numpy()
        if len(daily) < MIN_SESSIONS // 2:
            return False
        bar = critical_t(len(daily), self.horizon, FALSE_ALARM_RATE / tests)
        return bool(self.figures[t_name] > bar) and all(half.mean() > 0 for half in np.array_split(daily, 2))


def close_to_close(evidence: list[Evidence]) -> Claim:
    is_ranked = all(each.has("rank_ic") for each in evidence)
    passes, describe = (_ranks_well, _describe_ranks) if is_ranked else (_calls_well, _describe_calls)
    skilled = [each.horizon for each in evidence if passes(each, len(evidence))]
    opening = f"skill at {_horizons(skilled)}" if skilled else "no detectable skill"
    return " ".join([f"Close to close: {opening}.", *map(describe, evidence)]), bool(skilled)


def after_costs(evidence: list[Evidence], cost_bps: float) -> Claim:
    traded = [each for each in evidence if each.has("long_short_net")]
    if not traded:
        return f"After costs: not measured, since a portfolio needs a ranking of {MIN_TICKERS} tickers or more.", None
    tests = len(traded) * len(BOOKS)
    skilled = [
        each.horizon for each in traded if any(each.shows(f"{book}_t", net, tests) for book, net in BOOKS.items())
    ]
    opening = f"skill at {_horizons(skilled)}" if skilled else "no detectable skill"
    terms = f"Entered at the next open, paying {cost_bps:g} bps a trade."
    return " ".join([f"After costs: {opening}.", terms, *map(_describe_books, traded)]), bool(skilled)


def intervals(evidence: list[Evidence]) -> Claim:
    sentences = [_describe_intervals(each) for each in evidence if each.has("coverage_80")]
    return " ".join(["Intervals:", *(sentences or ["none were forecast."])]), None


def _ranks_well(evidence: Evidence, horizons: int) -> bool:
    return evidence.shows("rank_ic_t", "rank_ic", horizons)


def _calls_well(evidence: Evidence, horizons: int) -> bool:
    # A stock that simply rose gives any bullish forecast an R², so it must also beat always calling the usual way.
    figures = evidence.figures
    beats_constant = figures["direction_accuracy"] > figures["direction_base_rate"] and figures["r2_vs_zero"] > 0
    return bool(beats_constant) and any(evidence.shows(t, "error_saved", 2 * horizons) for t in ("r2_t", "direction_t"))


def _horizons(horizons: list[int]) -> str:
    return f"horizon{'s' * (len(horizons) > 1)} {' and '.join(map(str, horizons))}"


def _figure(value: float, spec: str) -> str:
    return "n/a" if np.isnan(value) else format(value, spec)


def _describe_ranks(evidence: Evidence) -> str:
    figures, rivals = evidence.figures, evidence.baseline_ics
    text = f"Horizon {evidence.horizon}: rank IC {figures['rank_ic']:.3f} (t = {_figure(figures['rank_ic_t'], '.1f')})"
    if evidence.has("rank_ic_open"):
        text += f", {figures['rank_ic_open']:.3f} from the next open"
    if rivals.max() >= max(figures["rank_ic"], 0):
        text += f"; the {rivals.idxmax()} baseline did as well or better ({rivals.max():.3f})"
    return f"{text}."


def _describe_calls(evidence: Evidence) -> str:
    figures = evidence.figures
    if np.isnan(figures["direction_accuracy"]):
        return f"Horizon {evidence.horizon}: every forecast was no change, since validation bore out no direction."
    return (
        f"Horizon {evidence.horizon}: R² against no change {_figure(figures['r2_vs_zero'], '.4f')} "
        f"(t = {_figure(figures['r2_t'], '.1f')}); direction right {_figure(figures['direction_accuracy'], '.1%')} "
        f"of the time, against a base rate of {_figure(figures['direction_base_rate'], '.1%')}."
    )


def _describe_books(evidence: Evidence) -> str:
    figures = evidence.figures
    break_even = f", break-even at {figures['break_even_bps']:.0f} bps" if figures["break_even_bps"] >= 0.5 else ""
    return (
        f"Horizon {evidence.horizon}: top minus bottom {figures['long_short_net']:+.1%} a year "
        f"(t = {_figure(figures['long_short_t'], '.1f')}{break_even}); long only {figures['long_only_excess']:+.1%} "
        f"against the average ticker (t = {_figure(figures['long_only_t'], '.1f')})."
    )


def _describe_intervals(evidence: Evidence) -> str:
    figures, fault = evidence.figures, coverage_fault(evidence.days)
    text = (
        f"At horizon {evidence.horizon}, the 80% and 90% ranges held "
        f"{figures['coverage_80']:.1%} and {figures['coverage_90']:.1%} of outcomes"
    )
    if fault:
        text += f", so they are {fault}"
    if not np.isnan(figures["pinball_vs_ewma"]):
        text += f"; pinball loss was {figures['pinball_vs_ewma']:.3f} of EWMA's"
    return f"{text}."
