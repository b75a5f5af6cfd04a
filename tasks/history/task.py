"""Cuts the panel and the text at the cutoff. Nothing that is fitted sees anything else."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.fit import HISTORY, HISTORY_BARS
from storage.schemas.text import DAILY_TEXT
from storage.tables import Ref
from tasks.arrays.grid import Grid
from tasks.history.cutoff import warm_up_start, without_hindsight
from tasks.history.levels import has_honest_levels
from tasks.history.membership import read_members
from tasks.stage import stage

MAX_YEARS = 7
MIN_SESSIONS = 120
# The next session, and the one after it, which tells whether the next ends a month.
SESSIONS_AHEAD = 2
TEXT_PIECE_ROWS = 4096
RETURNS = ["date", "ticker", "log_return", "traded_value"]


@stage("history")
def cut_history(panel: Ref, members: Ref, sessions: Ref, cutoff: pd.Timestamp, top: int) -> Outputs:
    """Returns and ratios of each day's members, the departed included, as they were known on the cutoff.

    It reads no later row of the panel, so later bars need not be in its key.
    """
    first = _first_day(cutoff)
    rows, _ = read_members(panel, members, top, [*HISTORY_BARS, "known_on"], warm_up_start(first), cutoff, cutoff)
    rows = without_hindsight(rows, pc.less_equal(rows["known_on"], cutoff)).select(HISTORY.names).cast(HISTORY)
    if not (len(rows) and has_honest_levels(Grid.of(rows))):
        rows = rows.set_column(HISTORY.get_field_index("close"), "close", pa.nulls(len(rows), pa.float64()))

    span = (pc.field("date") >= first) & (pc.field("date") <= cutoff)
    was_member = pc.field("ticker").isin(pc.unique(rows.filter(span & pc.field("is_member"))["ticker"]))
    history = rows.filter(span & was_member)
    count = pc.count_distinct(history["date"]).as_py()
    if count < MIN_SESSIONS:
        raise DataError(
            f"A fit needs {MIN_SESSIONS} sessions up to its cutoff, {cutoff:%Y-%m-%d}, and its members' prices have "
            f"{count}: give a longer history or a later date."
        )
    beginning = pd.Timestamp(pc.min(panel.arrow(["date"])["date"]).as_py())
    calendar = sessions.arrow(["date"])
    return {
        "history": history,
        # From the prices' start, or the clusters' numbers would change whenever the history's start moved.
        "returns": read_members(panel, members, top, RETURNS, beginning, cutoff, cutoff)[0].drop_columns(
            "traded_value"
        ),
        "warm_up": rows.filter(pc.field("date") < first),
        # No more than the features read, so that a calendar that has grown by a year leaves the fit cached.
        "calendar": calendar.slice(0, len(calendar.filter(pc.field("date") <= cutoff)) + SESSIONS_AHEAD),
    }


@stage("text history")
def cut_text(text: Ref | None, history: Ref, cutoff: pd.Timestamp) -> Outputs:
    """The text about the history's tickers and the market, over its years."""
    span = (pc.field("date") >= _first_day(cutoff)) & (pc.field("date") <= cutoff)
    tickers = pc.unique(history.arrow(["ticker"])["ticker"]) if text else []
    is_wanted = span & (pc.field("ticker").isin(pa.array(tickers, pa.string())) | pc.field("ticker").is_null())
    return {"text": _in_even_pieces(text.pieces(is_wanted) if text else ())}


def _first_day(cutoff: pd.Timestamp) -> pd.Timestamp:
    return cutoff - pd.DateOffset(years=MAX_YEARS) + pd.Timedelta(days=1)


def _in_even_pieces(text: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Cuts the text evenly, so that the file's bytes, and the fit, don't depend on what was left out."""
    held = DAILY_TEXT.empty_table()
    for piece in text:
        held = pa.concat_tables([held, piece])
        while len(held) > TEXT_PIECE_ROWS:
            yield held[:TEXT_PIECE_ROWS]
            held = held[TEXT_PIECE_ROWS:]
    yield held
