"""The live record: what was published in time to be traded, scored on today's prices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import StageCache
from storage.forecasts import ForecastStore, Publication
from storage.schemas.evaluation import BINS, DAY_SCORES, MISSED
from storage.schemas.forecasts import FORECASTS
from storage.tables import Ref, Refs, conform
from tasks.evaluate.claims import MIN_SESSIONS
from tasks.evaluate.scoring import RECENT_SESSIONS, SCORED_COLUMNS, attach_outcomes, score_span
from tasks.evaluate.truth import Truth
from tasks.keys import stage_key

MONTH_FOLDER = "track-record-month"
NOT_PUBLISHED = "nothing was published"
TOO_LATE = "published after the next open"


@dataclass(frozen=True)
class LiveRecord:
    published: list[Publication]
    counted: list[Publication]  # each night's last revision before the next open
    truth: Truth

    @classmethod
    def of(cls, store: ForecastStore, panel: Ref, sessions: Ref, as_of: pd.Timestamp) -> "LiveRecord":
        published = [found for found in store.publications() if found.as_of <= as_of]
        schedule = sessions.read()
        following = schedule["date"].searchsorted([found.as_of for found in published], side="right")
        opens = schedule["open"].reindex(following)
        timely = {found.as_of: found for found, at in zip(published, opens, strict=True) if found.published_at < at}
        return cls(published, list(timely.values()), Truth.of(panel, published[0].as_of if published else as_of, as_of))

    def missed(self) -> pa.Table:
        """Tonight is not missed until the next open, so a trial run does not list it."""
        nights = self.truth.dates
        is_late = nights.isin([found.as_of for found in self.published])
        is_missed = ~nights.isin([found.as_of for found in self.counted]) & (is_late | (nights < nights.max()))
        missed = pd.DataFrame({"date": nights, "reason": np.where(is_late, TOO_LATE, NOT_PUBLISHED)})
        return conform(missed[is_missed], MISSED)

    def recent(self) -> pa.Table:
        nights = [found.read_ensemble().select(FORECASTS.names) for found in self.counted[-RECENT_SESSIONS:]]
        return attach_outcomes(pa.concat_tables([FORECASTS.empty_table(), *nights]), self.truth)

    def settings_warnings(self) -> list[str]:
        """The record runs on through a change of settings, or a bad one could be wiped by editing a file."""
        hashes = [found.read(["settings_hash"])[0][0].as_py() for found in self.counted[-MIN_SESSIONS:]]
        others = sum(other != hashes[-1] for other in hashes)
        if not others:
            return []
        return [f"The settings have changed: {others} of the last {len(hashes)} live forecasts were made with others."]

    def score(self, cache: StageCache, share: float) -> tuple[pa.Table, pa.Table]:
        """The day scores and the fine bins, at the horizons that are forecast today."""
        if not self.counted or self.truth.dates.empty:
            return DAY_SCORES.empty_table(), BINS.empty_table()
        horizons = pc.unique(self.counted[-1].read(["horizon"])["horizon"]).sort().to_pylist()
        starts = np.unique(self.truth.dates.to_period("M"), return_index=True)[1].tolist()
        stops = [*starts[1:], len(self.truth.dates)]
        months = [self._score_month(cache, *span, horizons, share) for span in zip(starts, stops, strict=True)]
        days, bins = (pa.concat_tables(month[name].arrow() for month in months) for name in ("days", "bins"))
        return days, bins

    def _score_month(self, cache: StageCache, start: int, stop: int, horizons: list[int], share: float) -> Refs:
        """Cached by its forecasts and outcomes: a night scores the open month, and any that a correction touched."""
        first = max(start - max(horizons), 0)
        truth = self.truth.during(slice(first, stop + max(horizons) + 1))
        nights = [found for found in self.counted if truth.dates[0] <= found.as_of <= self.truth.dates[stop - 1]]
        key = stage_key(__name__, (), [nights, truth, start - first, stop - first, horizons, share])
        if refs := cache.get(MONTH_FOLDER, key):
            return refs
        columns = ["model", *SCORED_COLUMNS]
        rows = pa.concat_tables([FORECASTS.empty_table().select(columns), *(found.read(columns) for found in nights)])
        days, bins = score_span(
            lambda model: rows.filter(pc.equal(rows["model"], model)),
            pc.unique(rows["model"]).sort().to_pylist(),
            horizons,
            truth,
            slice(start - first, stop - first),
            share,
        )
        return cache.put(MONTH_FOLDER, key, {"days": days, "bins": bins})[0]
