"""Each session's deadline for text, and the first session whose forecast may read a text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from storage.tables import Ref
from tasks.arrays.grid import Array
from tasks.embed.settings import AT_CLOSE
from tasks.sources.calendar import exchange_timezone

# Stories that are first seen this far apart came with different runs.
PAUSE_BETWEEN_RUNS = pd.Timedelta(minutes=15)


@dataclass(frozen=True)
class Deadline:
    """`text.deadline`, and the days with trading that the calendar lacks, whose opens it must not pass either."""

    time: str
    unlisted_days: tuple[pd.Timestamp, ...] = ()

    @property
    def digest(self) -> str:
        return repr(self)

    def schedule(self, sessions: Ref) -> pd.DataFrame:
        """The sessions, each with its `deadline`: no earlier than its close, and no later than the next open."""
        schedule = sessions.read()
        if self.time == AT_CLOSE:
            return schedule.assign(deadline=schedule["close"])
        zone, dates, next_open = exchange_timezone(sessions), schedule["date"], schedule["open"].shift(-1)

        def on(days: pd.Series) -> pd.Series:
            clock = days + pd.Timedelta(f"{self.time}:00")
            return clock.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward").dt.tz_convert("UTC")

        days = pd.DatetimeIndex(sorted({*dates, *self.unlisted_days})).to_series()
        is_morning = on(dates.shift(-1)) <= next_open
        deadlines = on(dates.map(days.shift(-1)).where(is_morning, dates))
        deadlines = deadlines.mask(deadlines > next_open, next_open).clip(lower=schedule["close"])
        return schedule.assign(deadline=deadlines.dt.as_unit("us"))


def first_sessions(published_at: pd.Series, first_seen: pd.Series, schedule: pd.DataFrame) -> Array:
    """For each text, the position in `schedule` of the first session whose forecast reads it.

    A run starts at the deadline and collects for some minutes, so a story need not have been seen by then. It counts if
    it came before the next open, and no later than with the first run past the deadline. That run's forecast is final.
    """
    due = schedule["deadline"].searchsorted(published_at, side="right")
    seen = schedule["open"].searchsorted(first_seen.fillna(published_at), side="right") - 1
    passed = schedule["deadline"].searchsorted(first_seen, side="right") - 1
    is_overdue = first_seen.notna().to_numpy() & (due <= seen) & (passed == seen)

    overdue = pd.DataFrame({"session": seen, "time": first_seen.array})[is_overdue].sort_values("time")
    starts_run = overdue.groupby("session")["time"].diff() >= PAUSE_BETWEEN_RUNS
    seen[overdue.index[starts_run.groupby(overdue["session"]).cummax()]] += 1
    positions: Array = np.maximum(due, seen)
    return positions
