"""The panel: one clean row for each ticker and session on which it traded."""

from functools import partial

import pandas as pd

from storage.cache import Outputs
from storage.notes import Note, note, note_rows, warning
from storage.tables import Ref
from tasks.panel.bars import Bars
from tasks.panel.clean import clean_bars
from tasks.panel.quality import EXCLUDED, EXTRA_SESSION, NOT_DAILY, OTHER_EXCHANGE, SHIFTED, FindingKind, Findings
from tasks.sources.calendar import exchange_timezone
from tasks.stage import stage

# An exchange holds the odd special session; more than this many suggest another exchange's calendar.
MAX_EXTRA_SESSIONS = 5
# Korea limits a day's move to 30%. Tokyo's limits are in yen, and let a cheap share double.
LIMITED_MARKET = "Asia/Seoul"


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
    notes = _notes_on(quality.select(["kind", "ticker", "date"]).to_pandas())
    if unmatched := sorted(set(exclude) - excluded):
        notes.append(note("nothing to exclude", tickers=unmatched))
    return {"panel": panel, "quality": quality, "notes": note_rows(notes)}


def _notes_on(quality: pd.DataFrame) -> list[Note]:
    """The findings about whole tickers or the calendar, which the user should hear of without opening the table."""

    def tickers_with(finding: FindingKind) -> list[str]:
        return list(quality.loc[quality["kind"] == finding.kind, "ticker"].unique())

    notes = []
    if tickers := tickers_with(OTHER_EXCHANGE):
        notes.append(warning("other exchange", tickers=tickers))
    if tickers := tickers_with(NOT_DAILY):
        first_days = quality[quality["kind"] == NOT_DAILY.kind].groupby("ticker")["date"].min()
        notes.append(warning("not daily", first_days.max(), tickers=tickers))
    if tickers := tickers_with(SHIFTED):
        notes.append(note("shifted dates", tickers=tickers))
    if len(extra := quality.loc[quality["kind"] == EXTRA_SESSION.kind, "date"]) > MAX_EXTRA_SESSIONS:
        notes.append(warning("wrong calendar", extra.max(), count=len(extra)))
    return notes
