"""The data-quality table: what was repaired or left out, and why."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.market import QUALITY
from storage.tables import conform
from tasks.arrays.grid import Array
from tasks.panel.bars import Bars


@dataclass(frozen=True)
class FindingKind:
    kind: str
    action: str
    detail: str

    def saying(self, **facts: object) -> FindingKind:
        """The same kind, with the blanks in its detail filled in."""
        return replace(self, detail=self.detail.format(**facts))


EXCLUDED = FindingKind("excluded", "left out", "named in exclude")
NOT_DAILY = FindingKind("not daily", "left out", "the bars are {period}")
SHIFTED = FindingKind("shifted dates", "repaired", "every bar was dated {fault}")
OTHER_EXCHANGE = FindingKind("other exchange", "left out", "it traded on {days} days when this exchange was closed")
DUPLICATE = FindingKind("duplicate", "left out", "a later bar has the same date")
NO_PRICE = FindingKind("no price", "left out", "the close is missing, zero or negative")
NO_TRADES = FindingKind("no trades", "left out", "a halt or flat filler")
STRAY_BAR = FindingKind("stray bar", "left out", "a weekend, a holiday, or a day on which too few others traded")
NO_SESSION = FindingKind("no session", "left out", "the market did not trade")
EXTRA_SESSION = FindingKind("extra session", "kept", "the market traded, although the calendar has it closed")
BAD_ADJUSTMENT = FindingKind(
    "bad adjustment", "repaired", "the adjusted close is unusable, so the return is the close's"
)
OUTSIDE_BAR = FindingKind("outside bar", "repaired", "the high and low were widened to hold the open and close")
BAD_SHAPE = FindingKind(
    "bad shape", "repaired", "the open, high or low does not fit the close, so only the close is used"
)
STALE_OPEN = FindingKind("stale open", "repaired", "the opens only repeat the last close, so they are not used")
LONG_GAP = FindingKind("long gap", "repaired", "after half a year with no bar this may be another company: no return")
SPIKE = FindingKind("spike", "left out", "and came straight back")
SPLIT_OR_UNIT = FindingKind("split or unit", "left out", "and stayed there, like a split or a change of unit")
CONFIRMED = FindingKind("confirmed move", "kept", "and the next bar confirmed it")
SUSPECT = FindingKind("suspect", "withheld", "and only the next bar can tell whether that is real")


class Findings:
    def __init__(self) -> None:
        self._tables = [QUALITY.empty_table()]

    def add(self, finding: FindingKind, **columns: object) -> None:
        """A row for each value in `columns`, which may also override the finding's own fields."""
        blank = dict.fromkeys(QUALITY.names)
        self._tables.append(conform(pd.DataFrame(blank | vars(finding) | columns), QUALITY))

    def add_bars(self, finding: FindingKind, bars: Bars, is_found: Array) -> None:
        """A row for each run of a ticker's consecutive bars."""
        first, last = _runs(is_found, bars.is_first)
        start, end, tickers = bars.dates[bars.day[first]], bars.dates[bars.day[last]], bars.tickers[bars.code[first]]
        self.add(finding, ticker=tickers, date=start, known_on=start, last_date=end, length=last - first + 1)

    def add_days(self, finding: FindingKind, days: pd.DatetimeIndex, is_found: Array) -> None:
        """A row for each run of consecutive days."""
        first, last = _runs(is_found, np.arange(len(days)) == 0)
        self.add(finding, date=days[first], known_on=days[first], last_date=days[last], length=last - first + 1)

    def table(self) -> pa.Table:
        return pa.concat_tables(self._tables).sort_by([(name, "ascending") for name in ("ticker", "date", "kind")])


def _runs(is_found: Array, is_break: Array) -> tuple[Array, Array]:
    found = np.flatnonzero(is_found)
    is_start = is_break[found] | ~is_found[found - 1]
    return found[is_start], found[np.roll(is_start, -1)]
