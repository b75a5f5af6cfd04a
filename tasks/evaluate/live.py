"""The live record: what was published in time to be traded, scored on outcomes that are stored once they are in."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import StageCache
from storage.forecasts import ForecastStore, Publication
from storage.notes import Note, warning
from storage.outcomes import OutcomeStore
from storage.schemas.account import SIGNALS
from storage.schemas.evaluation import BINS, DAY_SCORES, LIVE_NIGHTS, MIN_SESSIONS, MISSED
from storage.schemas.forecasts import FORECASTS
from storage.tables import Ref, Refs, conform
from tasks.evaluate.outcomes import Outcomes, as_known_on
from tasks.evaluate.reconcile import Reconciled, reconcile
from tasks.evaluate.scoring import RECENT_SESSIONS, SCORED_COLUMNS, at_horizon, attach_outcomes, score_span
from tasks.keys import stage_key

MONTH_FOLDER = "track-record-month"
SIGNALS_FOLDER = "signals-month"
NOT_PUBLISHED = "nothing was published"
TOO_LATE = "published after the next open"
# How long before a month a position may have been stuck at a price limit, and still be known to be.
STUCK_SESSIONS = 10


def update_outcomes(store: ForecastStore, fresh: pa.Table, as_of: pd.Timestamp, is_trial: bool) -> Reconciled:
    """A trial stores nothing and sees nothing after its date. A night keeps all, however old its files are."""
    outcomes = OutcomeStore.of(store.folder)
    if is_trial:
        return reconcile(as_known_on(outcomes.read(), as_of), fresh)
    with outcomes.locked():
        reconciled = reconcile(outcomes.read(), fresh)
        outcomes.write(reconciled.realised, reconciled.changed_days, reconciled.corrected)
    return reconciled


def outcome_warnings(reconciled: Reconciled) -> list[Note]:
    found = {"outcomes kept": reconciled.lost, "prices replaced": reconciled.replaced}
    warnings = [warning(kind, tickers=tickers) for kind, tickers in found.items() if tickers]
    if count := reconciled.corrected.num_rows:
        tickers = reconciled.corrected["ticker"].unique().to_pylist()
        warnings.append(warning("outcomes corrected", count=count, tickers=tickers))
    return warnings


def in_time(published: list[Publication], sessions: Ref) -> list[Publication]:
    """Each night's last revision before the next open."""
    schedule = sessions.read()
    opens = schedule["open"].reindex(schedule["date"].searchsorted([found.as_of for found in published], side="right"))
    timely = {found.as_of: found for found, at in zip(published, opens, strict=True) if found.published_at < at}
    return list(timely.values())


def read_signals(counted: list[Publication], cache: StageCache) -> pa.Table:
    """Cached by month, so that a night opens only the latest publications."""
    months = [SIGNALS.empty_table()]
    for _, month in groupby(counted, lambda found: found.as_of.to_period("M")):
        key = stage_key(__name__, (), nights := list(month))
        if not (refs := cache.get(SIGNALS_FOLDER, key)):
            refs, _ = cache.put(SIGNALS_FOLDER, key, {"signals": pa.concat_tables(map(signals_of, nights))})
        months.append(refs["signals"].arrow())
    return pa.concat_tables(months)


def signals_of(publication: Publication) -> pa.Table:
    rows = publication.read_ensemble().select(SIGNALS.names).replace_schema_metadata()
    return at_horizon(rows, pc.max(rows["horizon"]).as_py())


@dataclass(frozen=True)
class LiveRecord:
    published: list[Publication]
    counted: list[Publication]
    outcomes: Outcomes

    @classmethod
    def of(cls, store: ForecastStore, realised: Ref, sessions: Ref) -> LiveRecord:
        outcomes = Outcomes.of(realised.arrow())
        published = [found for found in store.publications() if found.as_of <= outcomes.dates.max()]
        return cls(published, in_time(published, sessions), outcomes)

    def missed(self) -> pa.Table:
        """Tonight is not missed until the next open, so a trial run does not list it."""
        nights = self.outcomes.dates
        is_late = nights.isin([found.as_of for found in self.published])
        is_missed = ~nights.isin([found.as_of for found in self.counted]) & (is_late | (nights < nights.max()))
        missed = pd.DataFrame({"date": nights, "reason": np.where(is_late, TOO_LATE, NOT_PUBLISHED)})
        return conform(missed[is_missed], MISSED)

    def recent(self) -> pa.Table:
        nights = [found.read_ensemble().select(FORECASTS.names) for found in self.counted[-RECENT_SESSIONS:]]
        return attach_outcomes(pa.concat_tables([FORECASTS.empty_table(), *nights]), self.outcomes)

    def score(self, cache: StageCache, share: float) -> dict[str, pa.Table]:
        """The day scores and the fine bins, at the horizons that are forecast today, and each night's method."""
        schemas = {"days": DAY_SCORES, "bins": BINS, "nights": LIVE_NIGHTS}
        months = []
        if self.counted:
            horizons = pc.unique(self.counted[-1].read(["horizon"])["horizon"]).sort().to_pylist()
            starts = np.unique(self.outcomes.dates.to_period("M"), return_index=True)[1].tolist()
            stops = [*starts[1:], len(self.outcomes.dates)]
            months = [self._score_month(cache, *span, horizons, share) for span in zip(starts, stops, strict=True)]
        return {
            name: pa.concat_tables([schema.empty_table(), *(month[name].arrow() for month in months)])
            for name, schema in schemas.items()
        }

    def _score_month(self, cache: StageCache, start: int, stop: int, horizons: list[int], share: float) -> Refs:
        """Cached by its forecasts and outcomes: a night scores the open month, and any that a correction touched."""
        first, dates = max(start - max(horizons) - STUCK_SESSIONS, 0), self.outcomes.dates
        outcomes = self.outcomes.during(slice(first, stop + max(horizons) + 1))
        nights = [found for found in self.counted if dates[first] <= found.as_of <= dates[stop - 1]]
        key = stage_key(__name__, (), [nights, outcomes, start - first, stop - first, horizons, share])
        if refs := cache.get(MONTH_FOLDER, key):
            return refs
        columns = ["model", *SCORED_COLUMNS]
        rows = pa.concat_tables([FORECASTS.empty_table().select(columns), *(found.read(columns) for found in nights)])
        days, bins = score_span(
            lambda model: rows.filter(pc.equal(rows["model"], model)),
            pc.unique(rows["model"]).sort().to_pylist(),
            horizons,
            outcomes,
            slice(start - first, stop - first),
            share,
        )
        methods = [
            {"date": found.as_of, "method": found.read_method()} for found in nights if found.as_of >= dates[start]
        ]
        tables = {"days": days, "bins": bins, "nights": pa.Table.from_pylist(methods, LIVE_NIGHTS)}
        return cache.put(MONTH_FOLDER, key, tables)[0]


def method_warnings(nights: pa.Table) -> list[Note]:
    """The record runs on through a change of method, or a bad one could be wiped by editing a file."""
    methods = nights["method"].to_pylist()[-MIN_SESSIONS:]
    others = sum(method != methods[-1] for method in methods)
    return [warning("method changed", others=others, nights=len(methods))] if others else []
