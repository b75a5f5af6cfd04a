"""The panel: one clean row for each ticker and session on which it traded."""

import pandas as pd

from storage.cache import Outputs
from storage.schemas.common import notes_table
from storage.tables import Ref
from tasks.panel.bars import Bars
from tasks.panel.clean import clean_bars
from tasks.panel.quality import EXTRA_SESSION
from tasks.stage import stage

# An exchange holds the odd special session; more than this many suggest another exchange's calendar.
MAX_EXTRA_SESSIONS = 5


@stage("panel")
def build_panel(bars: Ref, sessions: Ref, exclude: list[str]) -> Outputs:
    """Returns and bar shapes, cleaned with no knowledge of later days, and a record of every repair."""
    read = Bars.of(bars.arrow())
    panel, quality = clean_bars(read, pd.DatetimeIndex(sessions.read(["date"])["date"]), exclude)
    notes, warnings = [], []
    if unknown := sorted(set(exclude) - set(read.tickers)):
        notes.append(f"exclude names tickers that have no bars: {', '.join(unknown)}.")
    if (extra := quality["kind"].to_pylist().count(EXTRA_SESSION.kind)) > MAX_EXTRA_SESSIONS:
        warnings.append(
            f"The prices show trading on {extra} of the calendar's holidays, so target dates may be wrong: "
            "set calendar to these tickers' exchange, such as XNYS, XKRX, XTKS or XBOM."
        )
    return {"panel": panel, "quality": quality, "notes": notes_table(notes, warnings)}
