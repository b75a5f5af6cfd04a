"""The panel: one clean row for each ticker and session on which it traded."""

from functools import partial

import pandas as pd
import pyarrow as pa

from storage.cache import Outputs
from storage.schemas.common import notes_table
from storage.tables import Ref
from tasks.calendar.sessions import exchange_timezone
from tasks.panel.bars import Bars
from tasks.panel.clean import clean_bars
from tasks.panel.quality import EXCLUDED, EXTRA_SESSION, Findings
from tasks.stage import stage

# An exchange holds the odd special session; more than this many suggest another exchange's calendar.
MAX_EXTRA_SESSIONS = 5
# Korea limits a day's move to 30%. Tokyo's limits are in yen, and let a cheap share double.
LIMITED_MARKET = "Asia/Seoul"


@stage("panel")
def build_panel(bars: Ref, sessions: Ref, exclude: list[str]) -> Outputs:
    """Returns and bar shapes, cleaned with no knowledge of later days, and a record of every repair."""
    findings = Findings()
    excluded = set(
        bars.arrow(["ticker"], [("ticker", "in", exclude)])["ticker"].unique().to_pylist() if exclude else ()
    )
    findings.add(EXCLUDED, ticker=sorted(excluded))
    panel = clean_bars(
        Bars.of(partial(bars.arrow, filters=[("ticker", "not in", exclude)] if exclude else None)),
        pd.DatetimeIndex(sessions.read(["date"])["date"]),
        exchange_timezone(sessions) == LIMITED_MARKET,
        findings,
    )
    quality = findings.table()
    return {"panel": panel, "quality": quality, "notes": _notes(quality, sorted(set(exclude) - excluded))}


def _notes(quality: pa.Table, unmatched: list[str]) -> pa.Table:
    notes, warnings = [], []
    if unmatched:
        notes.append(f"exclude names tickers that have no bars: {', '.join(unmatched)}.")
    if (extra := quality["kind"].to_pylist().count(EXTRA_SESSION.kind)) > MAX_EXTRA_SESSIONS:
        warnings.append(
            f"The prices show trading on {extra} of the calendar's holidays, so target dates may be wrong: "
            "set calendar to these tickers' exchange, such as XNYS, XKRX, XTKS or XBOM."
        )
    return notes_table(notes, warnings)
