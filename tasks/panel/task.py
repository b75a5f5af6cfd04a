"""The panel: one clean row for each ticker and session on which it traded."""

from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.notes import notes_table
from storage.tables import Ref
from tasks.panel.bars import Bars
from tasks.panel.clean import clean_bars
from tasks.panel.quality import (
    EXCLUDED,
    EXTRA_SESSION,
    NOT_DAILY,
    OTHER_EXCHANGE,
    SHIFTED,
    Finding,
    Findings,
)
from tasks.sources.calendar import exchange_timezone
from tasks.stage import stage
from tasks.wording import name_some

# An exchange holds the odd special session; more than this many suggest another exchange's calendar.
MAX_EXTRA_SESSIONS = 5
# Korea limits a day's move to 30%. Tokyo's limits are in yen, and let a cheap share double.
LIMITED_MARKET = "Asia/Seoul"
# Findings about whole tickers, which the user should hear of without opening the quality table.
TICKER_WARNINGS = {
    OTHER_EXCHANGE: "Left out as another exchange's, since they trade when this one is closed: {}. "
    "Give each exchange a pipeline of its own, and set calendar to it, such as XNYS, XKRX, XTKS or XBOM.",
    NOT_DAILY: "Bars that are a week or more apart were left out: {}. Export a bar a day.",
}
TICKER_NOTES = {SHIFTED: "Dates that were a day off the exchange's sessions were moved onto them: {}."}


@stage("panel")
def build_panel(bars: Ref, sessions: Ref, exclude: list[str]) -> Outputs:
    """Returns and bar shapes, as they were known on each day, and a record of every repair."""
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
    notes, warnings = _name_tickers(quality, TICKER_NOTES), _name_tickers(quality, TICKER_WARNINGS)
    if unmatched:
        notes.append(f"exclude names tickers that have no bars: {', '.join(unmatched)}.")
    if (extra := quality["kind"].to_pylist().count(EXTRA_SESSION.kind)) > MAX_EXTRA_SESSIONS:
        warnings.append(
            f"The prices show trading on {extra} of the calendar's holidays, so target dates may be wrong: "
            "set calendar to these tickers' exchange, such as XNYS, XKRX, XTKS or XBOM."
        )
    return notes_table(notes, warnings)


def _name_tickers(quality: pa.Table, messages: dict[Finding, str]) -> list[str]:
    return [
        message.format(name_some(tickers))
        for finding, message in messages.items()
        if (tickers := quality.filter(pc.field("kind") == finding.kind)["ticker"].unique().to_pylist())
    ]
