"""Refuses a last day that the user's files hold only a part of, as the live path refuses one that a provider does."""

from datetime import datetime

import pandas as pd

from storage.errors import DataError
from storage.members import listing_on
from storage.tables import Ref
from tasks.wording import name_some

RECENT_SESSIONS = 5
MAX_STRAY_SHARE = 0.02
VOLUME_SESSIONS = 60
# The quietest real sessions, half days among them, have about a third of the usual volume.
MIN_VOLUME_SHARE = 0.25
# A thin stock has such days too, so the day must also fall to this share of the quietest before it.
MIN_SHARE_OF_QUIETEST = 0.5


def last_shared_day(panel: Ref, days: pd.DatetimeIndex) -> pd.Timestamp:
    """The last of `days`, but for any that only a stray file or two, saved later than the rest, reach."""
    recent = days[-RECENT_SESSIONS - 1 :]
    counts = panel.read(["date"], [("date", ">=", recent[0]), ("date", "<=", recent[-1])])["date"].value_counts()
    return pd.Timestamp(counts.index[counts > MAX_STRAY_SHARE * counts.max()].max())


def check_last_day(
    bars: Ref, panel: Ref, members: Ref, sessions: Ref, days: pd.DatetimeIndex, now: datetime, max_missing_share: float
) -> None:
    days = days[-VOLUME_SESSIONS - 1 :]
    if len(days) <= RECENT_SESSIONS:
        return
    day, instead = f"{days[-1]:%Y-%m-%d}", f"or forecast from the session before with --as-of {days[-2]:%Y-%m-%d}."
    if sessions.arrow(filters=[("date", "==", days[-1]), ("close", ">", now)]).num_rows:
        raise DataError(f"The session of {day} has not closed: wait for it, {instead}")

    rows = panel.read(["date", "ticker", "traded_value"], [("date", ">=", days[0]), ("date", "<=", days[-1])])
    rows = rows[rows["ticker"].isin(listing_on(members.read(), days[-1])["ticker"])]
    if len(missing := _missing(rows, bars, days, max_missing_share)):
        raise DataError(
            f"{len(missing):,} tickers that were trading have no bar for {day} ({name_some(missing.tolist())}), "
            f"more than source.max_missing_share allows: complete the files, {instead}"
        )
    values = rows.pivot(index="date", columns="ticker", values="traded_value").reindex(days)
    shares = (values / values[:-1].median()).median(axis=1)
    if shares.iloc[-1] < min(MIN_VOLUME_SHARE, MIN_SHARE_OF_QUIETEST * shares[:-1].min()):
        raise DataError(
            f"The bars of {day} have {shares.iloc[-1]:.0%} of the usual volume, so they seem to be from before the "
            f"close: save the files again, {instead}"
        )


def _missing(rows: pd.DataFrame, bars: Ref, days: pd.DatetimeIndex, max_share: float) -> pd.Index:
    """The tickers that lack the last bar, if they are too many. A recorded halt is a bar, and one may be missing."""
    recent = rows[rows["date"] >= days[-RECENT_SESSIONS - 1]].groupby("date")["ticker"]
    fullest = pd.Index(max((tickers for _, tickers in recent), key=len, default=[]))
    given = pd.Index(bars.read(["ticker"], [("date", "==", days[-1])])["ticker"]).intersection(rows["ticker"])
    present = given.union(rows.loc[rows["date"] == days[-1], "ticker"])
    # Thin stocks take turns to trade, so the counts are compared.
    is_short = len(fullest) - len(present) > max(max_share * len(fullest), 1)
    return fullest.difference(present) if is_short else fullest[:0]
