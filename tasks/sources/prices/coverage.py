"""Which members need fetching, and whether enough of them are up to date to forecast."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from storage.members import listing_on
from storage.notes import Note, warning
from storage.tables import Ref
from tasks.sources.prices.replies import BLANK_CLOSE, INVALID_SYMBOL, OTHER_COMPANY, UNKNOWN_SYMBOL

# A ticker that leaves the universe is followed a while longer, so that its last forecasts can be scored.
FOLLOW_LEAVERS = pd.Timedelta(days=45)
# One that left earlier, and of which the provider had nothing, is asked for this seldom.
ASK_AGAIN_AFTER = pd.Timedelta(days=30)
CAUSES_NAMED = 3
NOT_ASKED = "not asked for after other failures"


@dataclass(frozen=True)
class Coverage:
    holdings: pd.DataFrame  # by ticker
    members: pd.DataFrame
    problems: dict[str, str]
    as_of: pd.Timestamp

    @classmethod
    def of(cls, holdings: Ref, members: Ref, outcomes: list[Ref], as_of: pd.Timestamp) -> Coverage:
        held = holdings.read().set_index("ticker")
        problems = {row["ticker"]: row["problem"] for ref in outcomes for row in ref.arrow().to_pylist()}
        return cls(held, members.read(), problems | held["problem"].dropna().to_dict(), as_of)

    @cached_property
    def current(self) -> pd.DataFrame:
        return self.holdings.loc[listing_on(self.members, self.as_of)["ticker"]]

    def to_fetch(self, start: pd.Timestamp) -> list[str]:
        """The members that are behind, least stale first, so that dead tickers can't end a batch early."""
        held = self.current
        is_done = (held["last_date"] >= self.as_of) & (held["asked_from"] <= start) & ~held.index.isin(self.missing)
        return list(held[~is_done].sort_values("last_date", ascending=False, kind="stable").index)

    def former(self, start: pd.Timestamp) -> pd.DataFrame:
        """The holdings of those that were members after `start` and are none now, with the day they `left_on`."""
        dates = pd.Series(self.members["date"].unique()).sort_values()
        last_lists = self.members.groupby("ticker")["date"].max().drop(self.current.index)
        # One that joins only after `as_of` is in the last list, which has no end.
        left_on = last_lists.map(dates.shift(-1).fillna(self.as_of).set_axis(dates)).astype(dates.dtype)
        held = self.holdings.loc[left_on.index].assign(left_on=left_on)
        return held[held["left_on"] > start]

    def former_to_fetch(self, start: pd.Timestamp, unavailable: Ref) -> list[str]:
        """The former members to ask for: those that left lately, then those whose time as members the store lacks."""
        held = self.former(start).sort_values("left_on", ascending=False, kind="stable")
        is_followed = held["left_on"] > self.as_of - FOLLOW_LEAVERS
        # The bars of one that was delisted end before it left, however often it is asked for.
        is_covered = held[["last_date", "checked_on"]].max(axis="columns") >= held["left_on"]
        is_done = is_covered.mask(is_followed, held["last_date"] >= self.as_of) & (held["asked_from"] <= start)
        asked_lately = unavailable.read(filters=[("unavailable_on", ">", self.as_of - ASK_AGAIN_AFTER)])["ticker"]
        is_unavailable = ~is_followed & held.index.isin(asked_lately)
        return list(held.index[~is_done & ~is_unavailable])

    @property
    def halted(self) -> pd.Index:
        """The members whose last bar shows a halt. When that is most of them, it is the provider's filler instead."""
        current = self.current
        halted = current.index[_shows_halt(current, self.as_of)]
        return halted if len(halted) <= len(current) / 2 else halted[:0]

    @property
    def missing(self) -> pd.Index:
        current = self.current
        has_traded = (current["last_date"] >= self.as_of) & ~_shows_halt(current, self.as_of)
        return current.index[~has_traded].difference(self.halted)

    @property
    def expected_count(self) -> int:
        return len(self.current) - len(self.halted)

    def is_enough(self, max_missing_share: float) -> bool:
        return len(self.missing) / self.expected_count <= max_missing_share

    def is_hopeless(self, max_missing_share: float) -> bool:
        """Whether too many are misspelt, taken over or unreadable for a retry to help."""
        is_lasting = self.causes().isin([INVALID_SYMBOL, OTHER_COMPANY, *self.holdings["problem"].dropna()])
        is_lasting |= self.causes().eq(UNKNOWN_SYMBOL) & self.holdings.loc[self.missing, "revision"].isna()
        return bool(is_lasting.sum() / self.expected_count > max_missing_share)

    def causes(self) -> pd.Series:
        """Why each missing member is missing."""
        missing = self.missing
        is_filler = self.holdings.loc[missing, "last_date"] == self.as_of
        defaults = is_filler.map({True: "a bar with no trades", False: NOT_ASKED})
        return pd.Series([self.problems.get(ticker) or cause for ticker, cause in defaults.items()], missing, str)

    def shortfall(self) -> Note:
        """How many members have no price, for which commonest causes, and whose symbols another company has taken."""
        causes = self.causes()
        tickers = {cause: list(causes.index[causes == cause]) for cause in causes.value_counts().index}
        return warning(
            "members not fetched",
            self.as_of,
            count=len(causes),
            members=self.expected_count,
            day=self.as_of,
            causes=list(tickers.items())[:CAUSES_NAMED],
            taken_over=tickers.get(OTHER_COMPANY, []),
        )

    def advice_on_delay(self) -> str:
        if self.causes().eq(BLANK_CLOSE).any():
            return "The provider has the session but not yet its closes: run again later."
        return "Run again later or, if the exchange was closed that day, add it to extra_closures."


def _shows_halt(holdings: pd.DataFrame, as_of: pd.Timestamp) -> pd.Series:
    return holdings["is_halted"].eq(True) & (holdings["last_date"] <= as_of)
