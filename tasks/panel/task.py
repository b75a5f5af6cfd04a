"""The panel: one clean row for each ticker and session on which it traded."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.cache import Outputs
from storage.errors import DataError
from storage.notes import Note, note, note_rows, warning
from storage.schemas.market import PANEL
from storage.tables import Ref, Refs
from tasks.arrays.digests import running_digests
from tasks.arrays.grid import Array
from tasks.background import in_background, on_cores
from tasks.panel.bars import Bars
from tasks.panel.dates import align_with_calendar
from tasks.panel.jumps import NOT_YET, Returns, settle_returns
from tasks.panel.moves import Moves, measure_moves
from tasks.panel.quality import EXCLUDED, EXTRA_SESSION, NOT_DAILY, OTHER_EXCHANGE, SHIFTED, FindingKind, Findings
from tasks.panel.trading import keep_traded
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
    # Made while the panel is written.
    digests = map(Future.result, [in_background(lambda: running_digests(panel))])
    quality = findings.table()
    notes = _notes_on(quality.select(["kind", "ticker", "date"]).to_pandas())
    if unmatched := sorted(set(exclude) - excluded):
        notes.append(note("nothing to exclude", tickers=unmatched))
    return {"panel": panel, "digests": digests, "quality": quality, "notes": note_rows(notes)}


def panel_through(cleaned: Refs, day: pd.Timestamp) -> Ref:
    """The panel under a digest of its rows up to `day`, for a stage that reads no later one."""
    digests = cleaned["digests"].arrow(["digest"], [("date", "<=", day)])["digest"]
    return replace(cleaned["panel"], digest=digests[-1].as_py())


def clean_bars(bars: Bars, calendar: pd.DatetimeIndex, has_price_limit: bool, findings: Findings) -> pa.Table:
    if not len(bars):
        raise DataError("There are no bars to forecast from: check prices, tickers and exclude.")
    bars = align_with_calendar(bars, calendar, findings)
    bars = keep_traded(bars, calendar, findings)
    if not len(bars):
        raise DataError("No bar shows any trading: each has no positive close, no volume, or a date off the calendar.")
    moves = measure_moves(bars, calendar, findings)
    return _assemble(bars, moves, settle_returns(bars, moves, has_price_limit, findings))


def _assemble(bars: Bars, moves: Moves, returns: Returns) -> pa.Table:
    # The narrowest type that holds a day lets numpy sort by radix.
    order = np.argsort(bars.day.astype(np.min_scalar_type(len(bars.dates))), kind="stable")
    dates, tickers = pa.array(bars.dates), pa.array(bars.tickers.tolist(), pa.string())
    close, traded_value, volume_change = bars.in_blocks(_levels)
    traded_value[returns.is_suspect] = np.nan
    columns = {
        **vars(moves),
        **vars(returns),
        "date": bars.day,
        "ticker": bars.code,
        "known_on": returns.known_day,
        "close": close,
        "traded_value": traded_value,
        "volume_change": volume_change,
    }

    def by_date(name: str) -> pa.Array:
        values = columns[name].take(order)
        if axis := {"date": dates, "known_on": dates, "ticker": tickers}.get(name):
            return axis.take(pa.array(values, mask=values == NOT_YET))
        return pa.array(values, from_pandas=True)

    return pa.table(on_cores(by_date, PANEL.names), schema=PANEL)


def _levels(bars: Bars) -> tuple[Array, Array, Array]:
    """The quoted close, the traded value and the change in volume."""
    close, quoted, volume = bars.raw("close"), bars.positive("quoted_close"), bars.positive("volume")
    return (
        np.where(np.isnan(quoted), close, quoted),
        (close * volume).astype("f4"),
        bars.log_change(volume).astype("f4"),
    )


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
