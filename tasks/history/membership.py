"""Which tickers belong to the universe on which day."""

import numpy as np
import pandas as pd

from storage.members import listing_on
from storage.tables import Ref
from tasks.grid import Array

TOP_SESSIONS = 60


def is_member(members: Ref, dates: pd.DatetimeIndex, tickers: pd.Index) -> Array:
    """Sessions by tickers. A day before the first stored listing uses that listing."""
    listings = members.read(["date", "ticker"])
    listed_on = pd.DatetimeIndex(listings["date"].unique()).sort_values()
    positions = np.maximum(listed_on.searchsorted(dates, side="right") - 1, 0)
    cells = np.zeros((len(dates), len(tickers)), bool)
    for position in np.unique(positions):
        cells[positions == position] = tickers.isin(listings.loc[listings["date"] == listed_on[position], "ticker"])
    return cells


def members_on(members: Ref, day: pd.Timestamp) -> pd.Index:
    return pd.Index(listing_on(members.read(["date", "ticker"]), day)["ticker"]).sort_values()


def most_traded(panel: Ref, tickers: pd.Index, cutoff: pd.Timestamp, count: int) -> pd.Index:
    """The `count` tickers with the highest median traded value over the sessions to the cutoff."""
    span = [("date", ">", cutoff - pd.DateOffset(months=6)), ("date", "<=", cutoff)]
    values = panel.read(["date", "ticker", "traded_value"], span).pivot(index="date", columns="ticker")["traded_value"]
    medians = values.reindex(columns=tickers).tail(TOP_SESSIONS).fillna(0).median()
    return medians.nlargest(count).index.sort_values()
