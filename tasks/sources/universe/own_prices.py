"""Applies a listing to the tickers in the user's price files, in such a way that it can't plant survivorship."""

from dataclasses import dataclass, field

import pandas as pd
import pyarrow.compute as pc

from storage.errors import DataError
from storage.members import history_of_spans, listing_on
from storage.notes import Finding, Note, note, warning
from storage.schemas.market import LISTED_FACTS, UNDATED_LISTING
from storage.tables import Ref
from tasks.sources.files.tickers import TickerIndex
from tasks.wording import name_some

NOT_LISTED, NO_PRICES = "not listed", "member without prices"
# A list that was saved this soon after the prices end describes the same market as their last bars.
SAME_TIME = pd.Timedelta(days=7)
# Bars that show no trading for this long are filler.
FILLER_AFTER = pd.Timedelta(days=14)


@dataclass
class Membership:
    members: pd.DataFrame
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class MatchedListing:
    """A listing beside the prices, with the tickers that both have spelled as in the prices."""

    file_name: str
    listing: pd.DataFrame
    priced: pd.DataFrame  # `ticker`, `name` and `industry` of all that the prices have; the listing's name wins

    @classmethod
    def of(cls, file_name: str, listing: pd.DataFrame, priced: pd.DataFrame) -> MatchedListing:
        spelled = listing["ticker"].map(TickerIndex(priced["ticker"]).find).astype("str")
        listing = listing.assign(ticker=spelled.fillna(listing["ticker"]))
        listed = listing.groupby("ticker").last()
        facts = {fact: priced["ticker"].map(listed[fact]).astype("str").fillna(priced[fact]) for fact in LISTED_FACTS}
        return cls(file_name, listing, priced[["ticker"]].assign(**facts))

    def names_only(self) -> Membership:
        return Membership(self.priced.assign(date=UNDATED_LISTING))

    def narrow(self, bars: Ref, saved_on: pd.Timestamp) -> Membership:
        """Who is a member when. `saved_on` is the latest day that the listing can describe."""
        spans = self.listing.drop(columns=LISTED_FACTS).merge(self.priced)
        if spans.empty:
            raise DataError(
                f"universe.members: {self.file_name} lists {name_some(self.listing['ticker'].unique().tolist())}, and "
                f"the prices have none of them, but {name_some(self.priced['ticker'].tolist())}: "
                "check that both are of one market."
            )
        extent = pc.min_max(bars.arrow(["date"])["date"]).as_py()
        start, end = pd.Timestamp(extent["min"]), pd.Timestamp(extent["max"])
        if "last_date" in spans:
            membership = self._by_spans(spans, start, end)
        else:
            membership = self._by_survivors(spans, bars, end, saved_on)
        if listing_on(membership.members, end).empty:
            membership.notes.append(warning("listing ends early", end, file=self.file_name, end=end))
        return membership

    def _by_spans(self, spans: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> Membership:
        """The members by a listing that records who left, which is believed as it stands."""
        dates = self.listing.reindex(columns=["first_date", "last_date"]).astype("datetime64[us]")
        listed = self.listing.loc[~(dates["first_date"] > end) & ~(dates["last_date"] < start), "ticker"]
        spans = spans[spans["ticker"].isin(listed)]
        if spans.empty:
            raise DataError(
                f"universe.members: {self.file_name} has none of the prices' tickers as a member from "
                f"{start:%Y-%m-%d} to {end:%Y-%m-%d}: check its dates."
            )
        membership = Membership(history_of_spans(spans, start, end))
        self._leave_out(membership, self._tickers_not_in(listed))
        if absent := sorted(set(listed) - set(self.priced["ticker"])):
            detail = f"{self.file_name} has it as a member within the prices' span, and no price file has it"
            membership.findings += [Finding(ticker, NO_PRICES, "left out", detail) for ticker in absent]
            joined = dates.loc[listed.index[listed.isin(absent)], "first_date"].fillna(start).max()
            membership.notes.append(note("listed without prices", joined, file=self.file_name, tickers=absent))
        return membership

    def _by_survivors(self, spans: pd.DataFrame, bars: Ref, end: pd.Timestamp, saved_on: pd.Timestamp) -> Membership:
        """The members by a list of one day. It can't say who else was one earlier, so it removes no one who failed."""
        last_day, trading = _still_trading(bars, end)
        unlisted = self._tickers_not_in(spans["ticker"])
        stopped = [ticker for ticker in unlisted if ticker not in trading]
        others = [ticker for ticker in unlisted if ticker in trading]
        kept = [spans, self.priced[self.priced["ticker"].isin(stopped)]]
        is_later = saved_on > end + SAME_TIME
        if is_later:
            # They may have failed since. Narrowing the last day flatters nothing, since it has no outcome yet.
            kept.append(self.priced[self.priced["ticker"].isin(others)].assign(last_date=last_day - pd.Timedelta("1D")))
        all_spans = pd.concat(kept, ignore_index=True)
        membership = Membership(history_of_spans(all_spans, pd.Timestamp(UNDATED_LISTING), end))
        if stopped:
            membership.notes.append(note("unlisted kept", last_day, file=self.file_name, tickers=stopped))
        if is_later and others:
            detail = f"{self.file_name} doesn't list it, but is newer than the prices, so it is a member until this day"
            membership.findings += [Finding(ticker, NOT_LISTED, "left out", detail, last_day) for ticker in others]
            membership.notes.append(note("listing newer", last_day, file=self.file_name, tickers=others))
        else:
            self._leave_out(membership, others)
        return membership

    def _tickers_not_in(self, listed: pd.Series) -> list[str]:
        return list(self.priced.loc[~self.priced["ticker"].isin(listed), "ticker"])

    def _leave_out(self, membership: Membership, tickers: list[str]) -> None:
        if tickers:
            detail = f"{self.file_name} doesn't list it"
            membership.findings += [Finding(ticker, NOT_LISTED, "left out", detail) for ticker in tickers]
            membership.notes.append(note("unlisted left out", file=self.file_name, tickers=tickers))


def _still_trading(bars: Ref, end: pd.Timestamp) -> tuple[pd.Timestamp, set[str]]:
    """The last day that most tickers' files reach, and the tickers that had not stopped trading by then."""
    recent = bars.read(["date", "ticker", "close", "volume"], [("date", ">", end - FILLER_AFTER), ("close", ">", 0)])
    counts = recent["date"].value_counts()
    last_day = counts.index[counts > counts.max() / 2].max() if len(counts) else end
    tickers = recent.groupby("ticker").agg(last=("date", "max"), closes=("close", "nunique"), volume=("volume", "max"))
    is_trading = (tickers["last"] >= last_day) & ((tickers["closes"] > 1) | (tickers["volume"] > 0))
    return last_day, set(tickers.index[is_trading])
