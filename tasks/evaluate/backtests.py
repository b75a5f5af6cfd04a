"""Which stored backtests are evidence for today's forecasts: those of this method and this data, in one span."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from storage.backtests import DAYS, StoredBacktest
from storage.schemas.account import SIGNALS
from storage.schemas.common import NOTES
from storage.schemas.evaluation import BACKTEST_DATA, BINS, DAY_BOOKS, DAY_SCORES, MOVES, OTHER_TRIES, REALISED, RECENT
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Ref, conform
from tasks.arrays.grid import distinct_days
from tasks.evaluate.outcomes import Outcomes, as_known_on
from tasks.evaluate.ranking import trade
from tasks.evaluate.reconcile import MIN_AGREEMENT, overlap, price_agreement
from tasks.evaluate.scoring import at_horizon
from tasks.history.membership import trading_members

# Prices and stories are compared on this many days of a span, evenly spread.
SAMPLED_DAYS = 40
KEY = ["model", "horizon", "date"]


@dataclass(frozen=True)
class Data:
    """What forecasts are made from."""

    panel: Ref
    members: Ref
    news: Ref | None
    # Samples of the user's columns that features have read.
    own: Sequence[Ref] = ()

    @property
    def digest(self) -> str:
        return " ".join(ref.digest for ref in (self.panel, self.members, self.news, *self.own) if ref)

    @cached_property
    def sessions(self) -> pd.DatetimeIndex:
        return distinct_days(self.panel.arrow(["date"])["date"])

    def describe(self, first: pd.Timestamp, last: pd.Timestamp, portfolio_share: float, digest: str) -> pa.Table:
        row = {
            "tickers": self.tickers_on(last),
            "stories": self.stories(first, last),
            "figures": self.figures(first, last),
            "portfolio_share": portfolio_share,
            "digest": digest,
        }
        return pa.Table.from_pylist([row], BACKTEST_DATA)

    def tickers_on(self, day: pd.Timestamp) -> list[str]:
        return sorted(trading_members(self.panel, self.members, self.sessions, day))

    def stories(self, first: pd.Timestamp, last: pd.Timestamp) -> list[int]:
        """Digests of the stories of some days of the span. Its last is left out, since more may follow that day."""
        if not self.news:
            return []
        news = self.news.arrow()
        days = pc.floor_temporal(pc.coalesce(news["first_seen"], news["published_at"]), unit="day")
        sampled = pa.array(_sample(pd.date_range(first, last, inclusive="left", tz="UTC")), days.type)
        chosen = news.select(["ticker", "text"]).append_column("day", days).filter(pc.is_in(days, sampled))
        lines = (f"{row['day']:%F} {row['ticker']} {row['text']}" for row in chosen.to_pylist())
        return sorted({xxhash.xxh3_64_intdigest(line.encode()) for line in lines})

    def figures(self, first: pd.Timestamp, last: pd.Timestamp) -> list[int]:
        span = [("date", ">=", first), ("date", "<=", last)]
        return sorted({digest for ref in self.own for digest in ref.arrow(filters=span)["digest"].to_pylist()})

    def was_tested_by(self, backtest: StoredBacktest) -> bool:
        """Whether it still has that backtest's prices, stories and own figures, but for a few."""
        stored = backtest.read("realised", MOVES.names).replace_schema_metadata()
        days = _sample(distinct_days(stored["date"]).intersection(self.sessions))
        is_sampled = pc.field("date").isin(pa.array(days, REALISED.field("date").type))
        prices = price_agreement(stored.filter(is_sampled), self.panel.arrow(MOVES.names, is_sampled))
        stories = overlap({*_described(backtest, "stories")}, {*self.stories(backtest.first, backtest.last)})
        figures = overlap({*_described(backtest, "figures")}, {*self.figures(backtest.first, backtest.last)})
        return min(prices, stories, figures) >= MIN_AGREEMENT


def pool_backtests(
    stored: list[StoredBacktest], method: str, data: Data, as_of: pd.Timestamp, share: float, own: StoredBacktest | None
) -> dict[str, pa.Table]:
    """The longest unbroken span that backtests of this method and data cover up to `as_of`, or else `own` alone.

    Where spans overlap, the day's fullest score counts, and of equals the last one run, which saw the latest prices.
    """
    matching = [found for found in stored if found.method == method and (found == own or data.was_tested_by(found))]
    span = [own] if own else _longest_span([found for found in matching if found.last <= as_of], data, as_of)
    if not span:
        empty = {DAYS: DAY_SCORES, "bins": BINS, "recent": RECENT, "cautions": NOTES, "tries": OTHER_TRIES}
        empty |= {"signals": SIGNALS, "realised": REALISED}
        return {name: schema.empty_table() for name, schema in empty.items()}

    days = pd.concat([_read_days(found, share) for found in span]).sort_values("rows", kind="stable")
    latest = max(span, key=lambda found: (found.last, found.last - found.first))
    details = {name: latest.read(name).replace_schema_metadata() for name in ("bins", "recent")}
    if not own and days["scored_on"].max() > as_of:
        days = days[_is_settled_by(days["date"], days["horizon"] + 1, data.sessions, as_of)]
        recent = details["recent"].to_pandas()
        is_known = _is_settled_by(recent["as_of"], recent["horizon"], data.sessions, as_of)
        details = {"bins": BINS.empty_table(), "recent": conform(recent[is_known], RECENT)}
    # Of each kind, that of the span's earliest part.
    cautions = pd.concat(found.read("cautions").to_pandas() for found in sorted(span, key=lambda found: found.first))
    return details | {
        **_to_trade(span, None if own else as_of),
        DAYS: conform(days.drop_duplicates(KEY, keep="last").sort_values(KEY), DAY_SCORES),
        "cautions": conform(cautions.drop_duplicates("kind"), NOTES),
        "tries": _other_tries(stored, matching, min(found.first for found in span), latest.last),
    }


def _to_trade(span: list[StoredBacktest], as_of: pd.Timestamp | None) -> dict[str, pa.Table]:
    """The span's signals and prices as one, up to the session on which its last orders are filled."""
    signals, realised = (
        pa.concat_tables(_fullest_days([found.read(name).replace_schema_metadata() for found in span], day))
        for name, day in (("signals", "as_of"), ("realised", "date"))
    )
    sessions = distinct_days(realised["date"])
    end = sessions[: sessions.searchsorted(max(found.last for found in span)) + 2][-1]
    known = as_known_on(realised, as_of) if as_of else realised
    return {"signals": signals, "realised": known.filter(pc.field("date") <= end)}


def _fullest_days(tables: list[pa.Table], day: str) -> list[pa.Table]:
    """Each day's rows from the table that has most of them, and of equals from the last."""
    counts = pd.concat([table[day].to_pandas().value_counts() for table in tables], axis=1, ignore_index=True)
    chosen = counts.iloc[:, ::-1].idxmax(axis=1)
    return [
        table.filter(pc.is_in(table[day], pa.array(chosen.index[chosen == number], table[day].type)))
        for number, table in enumerate(tables)
    ]


def _longest_span(backtests: list[StoredBacktest], data: Data, as_of: pd.Timestamp) -> list[StoredBacktest]:
    """The longest unbroken run of backtests that ends on today's tickers, in the order in which they were run."""
    spans: list[list[StoredBacktest]] = []
    for found in sorted(backtests, key=lambda found: found.first):
        end = max(each.last for each in spans[-1]) if spans else None
        if end is None or ((data.sessions > end) & (data.sessions < found.first)).any():
            spans.append([])
        spans[-1].append(found)
    for span in sorted(spans, key=_length_and_end, reverse=True):
        end = max(found.last for found in span)
        tested = ({*_described(found, "tickers")} for found in span if found.last == end)
        if any(overlap(tickers, {*data.tickers_on(as_of)}) >= MIN_AGREEMENT for tickers in tested):
            return [found for found in backtests if found in span]
    return []


def _length_and_end(span: list[StoredBacktest]) -> tuple[pd.Timedelta, pd.Timestamp]:
    end = max(found.last for found in span)
    return end - min(found.first for found in span), end


def _other_tries(
    stored: list[StoredBacktest], matching: list[StoredBacktest], first: pd.Timestamp, last: pd.Timestamp
) -> pa.Table:
    """Other methods or data on any part of the span, and this method on other spans."""
    others = {found.method for found in stored if found not in matching and found.first <= last and found.last >= first}
    spans = sum(found.first < first or found.last > last for found in matching)
    return pa.Table.from_pylist([{"settings": len(others), "spans": spans}], OTHER_TRIES)


def _read_days(backtest: StoredBacktest, share: float) -> pd.DataFrame:
    """A backtest's day scores. At another portfolio share, the ensemble's ranking alone is traded again."""
    days: pd.DataFrame = backtest.read(DAYS).to_pandas()
    if _described(backtest, "portfolio_share") == share:
        return days
    scores, outcomes = backtest.read("scores"), Outcomes.of(backtest.read("realised"))
    books = [
        pd.DataFrame(
            trade(outcomes.place(at_horizon(scores, horizon)).values("score"), outcomes, horizon, share)
        ).assign(model=ENSEMBLE, horizon=horizon, date=outcomes.dates)
        for horizon in pc.unique(scores["horizon"]).to_pylist()
    ]
    return days.drop(columns=list(DAY_BOOKS)).merge(pd.concat(books), "left", KEY)


def _described(backtest: StoredBacktest, column: str) -> Any:
    return backtest.read("data", [column])[column][0].as_py()


def _is_settled_by(nights: pd.Series, ahead: pd.Series, sessions: pd.DatetimeIndex, day: pd.Timestamp) -> pd.Series:
    return ahead + sessions.searchsorted(nights) < sessions.searchsorted(day, side="right")


def _sample(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return days[np.unique(np.linspace(0, len(days) - 1, min(len(days), SAMPLED_DAYS)).astype(int))]
