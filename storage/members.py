"""The membership store: a universe's whole list, on each session on which it changed."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from storage.errors import DataError
from storage.schemas.market import LISTED_FACTS, MEMBERS
from storage.tables import conform
from storage.versioned import read_versioned, write_versioned

FORMAT = 1
CHECKED_KEY = b"afterbell.checked_on"
REFUSED_KEY = b"afterbell.refused"
ONE_DAY = pd.Timedelta(days=1)
# Thirty years of daily changes among 4,000 members make 30 million.
MAX_HISTORY_ROWS = 40_000_000


def members_table(history: pd.DataFrame) -> pa.Table:
    """The rows of MEMBERS. Many listings give no industry, and nor did the first stores."""
    return conform(history if "industry" in history else history.assign(industry=None), MEMBERS)


def listing_on(history: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """The list in force on `day`. The first list also stands for the time before it."""
    dates = history["date"]
    listed_on = dates[dates <= day].max() if (dates <= day).any() else dates.min()
    return history[(dates == listed_on) & history["ticker"].notna()]


def names_on(history: pd.DataFrame, day: pd.Timestamp) -> dict[str, str]:
    """Each ticker's latest name up to `day`, where it has one. The first list also stands for the time before it."""
    known = history[history["date"] <= max(day, history["date"].min())].sort_values("date", kind="stable")
    named = known[known["name"].notna() & (known["name"] != "") & (known["name"] != known["ticker"])]
    return dict(zip(named["ticker"], named["name"], strict=True))


def history_of_spans(spans: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """The lists in force from `start` to `end`.

    `spans` has `ticker`, `name`, `industry`, `first_date` and `last_date`. Both dates count; an absent one is open.
    """
    bounds = spans.reindex(columns=["first_date", "last_date"]).astype("datetime64[us]")
    joins, leaves = bounds["first_date"].fillna(start), bounds["last_date"].fillna(end) + ONE_DAY
    dates = pd.DatetimeIndex([start, *joins, *leaves]).unique().sort_values()
    dates = dates[(dates >= start) & (dates <= end)]
    firsts, stops = dates.searchsorted(joins), dates.searchsorted(leaves)
    if (rows := np.maximum(stops - firsts, 0).sum()) > MAX_HISTORY_ROWS:
        raise DataError(
            f"universe.members: its lists come to {rows:,} rows, and the limit is {MAX_HISTORY_ROWS:,}: "
            "keep fewer tickers or years."
        )
    names = spans.reindex(columns=["ticker", *LISTED_FACTS]).groupby("ticker").last()
    is_member = np.zeros((len(dates), len(names) + 1), bool)
    for column, first, stop in zip(names.index.get_indexer(spans["ticker"]), firsts, stops, strict=True):
        is_member[first:stop, column] = True
    # The extra column stands for the null ticker of an empty list.
    is_member[:, -1] = ~is_member.any(axis=1)
    has_changed = np.append(True, (is_member[1:] != is_member[:-1]).any(axis=1))
    days, columns = np.nonzero(is_member[has_changed])
    members = names.reset_index().reindex(columns).reset_index(drop=True)
    return members.assign(date=dates[has_changed][days])[MEMBERS.names]


def with_listing(history: pd.DataFrame, listing: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """`history` with `listing` in force from `day`, in place of any other list of that day."""
    day = max([day, *history["date"].tail(1)])
    earlier = history[history["date"] < day]
    listed = members_table(listing.assign(date=day).sort_values("ticker")).to_pandas()
    previous = listing_on(earlier, day).assign(date=day)
    if members_table(previous).equals(members_table(listed)):
        return earlier
    return pd.concat([earlier, listed], ignore_index=True)


@dataclass(frozen=True)
class MemberStore:
    path: Path

    @classmethod
    def of(cls, pipeline_folder: Path, provider: str, origin: str) -> MemberStore:
        """Providers spell tickers differently, and one universe's past is not another's."""
        return cls(pipeline_folder / "members" / f"{origin}.{provider}.parquet")

    def read(self) -> pd.DataFrame:
        table = read_versioned(self.path, FORMAT) if self.path.exists() else MEMBERS.empty_table()
        history: pd.DataFrame = members_table(table.to_pandas()).to_pandas()
        return history

    def was_checked_on(self, day: pd.Timestamp) -> bool:
        if not self.path.exists():
            return False
        return bool(read_versioned(self.path, FORMAT, []).schema.metadata.get(CHECKED_KEY) == str(day.date()).encode())

    def record(self, listing: pd.DataFrame, day: pd.Timestamp, is_final: bool = True) -> pd.DataFrame:
        """The history with `listing` stored in it. Unless `is_final`, the day does not count as checked."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            history = with_listing(self.read(), listing, day)
            table = members_table(history).replace_schema_metadata({CHECKED_KEY: str(day.date())} if is_final else {})
            write_versioned(self.path, table, FORMAT)
        return history

    def note_refusal(self, length: int, day: pd.Timestamp) -> list[int]:
        """The length of the list that was refused on each session since one was last recorded, ending with this."""
        with FileLock(self.path.with_name(".lock")):
            table = read_versioned(self.path, FORMAT)
            lengths = json.loads(table.schema.metadata.get(REFUSED_KEY, "{}")) | {str(day.date()): length}
            write_versioned(self.path, table.replace_schema_metadata({REFUSED_KEY: json.dumps(lengths)}), FORMAT)
        return list(lengths.values())
