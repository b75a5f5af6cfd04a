"""The membership store: a universe's whole list, on each session on which it changed."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock

from storage.schemas.market import MEMBERS
from storage.tables import conform
from storage.versioned import read_versioned, write_versioned

FORMAT = 1
CHECKED_KEY = b"afterbell.checked_on"


def listing_on(history: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """The list in force on `day`. The first list also stands for the time before it."""
    dates = history["date"]
    return history[dates == (dates[dates <= day].max() if (dates <= day).any() else dates.min())]


def with_listing(history: pd.DataFrame, listing: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """`history` with `listing` in force from `day`, in place of any other list of that day."""
    day = max([day, *history["date"].tail(1)])
    earlier = history[history["date"] < day]
    listed = conform(listing.assign(date=day).sort_values("ticker"), MEMBERS).to_pandas()
    previous = listing_on(earlier, day).assign(date=day)
    if conform(previous, MEMBERS).equals(conform(listed, MEMBERS)):
        return earlier
    return pd.concat([earlier, listed], ignore_index=True)


@dataclass(frozen=True)
class MemberStore:
    path: Path

    @classmethod
    def of(cls, pipeline_folder: Path, provider: str, origin: str) -> "MemberStore":
        """Providers spell tickers differently, and one universe's past is not another's."""
        return cls(pipeline_folder / "members" / f"{origin}.{provider}.parquet")

    def read(self) -> pd.DataFrame:
        table = read_versioned(self.path, FORMAT) if self.path.exists() else MEMBERS.empty_table()
        history: pd.DataFrame = table.to_pandas()
        return history

    def was_checked_on(self, day: pd.Timestamp) -> bool:
        if not self.path.exists():
            return False
        return bool(read_versioned(self.path, FORMAT, []).schema.metadata.get(CHECKED_KEY) == str(day.date()).encode())

    def record(self, listing: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            history = with_listing(self.read(), listing, day)
            table = conform(history, MEMBERS).replace_schema_metadata({CHECKED_KEY: str(day.date())})
            write_versioned(self.path, table, FORMAT)
        return history
