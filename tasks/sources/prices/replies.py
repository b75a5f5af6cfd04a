"""What every source gives: bars in one shape, or a failure of one of a few kinds."""

import re

import numpy as np
import pandas as pd

from storage.errors import SourceError
from storage.schemas.market import BAR_VALUES

# Both libraries paste the symbol into a URL as it is.
SYMBOL = re.compile(r"\^?[A-Za-z0-9][A-Za-z0-9.=&_-]{0,39}")
INVALID_SYMBOL = "not a valid symbol"
UNKNOWN_SYMBOL = "unknown to Yahoo, or delisted"
OTHER_COMPANY = "another company's history under a stored symbol"
BLANK_CLOSE = "a bar with no close"


class UnknownSymbol(SourceError):
    """The symbol is not, or is no longer, this company's. Asking again won't help."""


class NoBars(SourceError):
    """An empty, short or stale reply, which may be about this ticker alone."""


class Outage(SourceError):
    """The provider, or the way to it, is failing."""


class RateLimited(Outage):
    """The provider asks us to slow down."""


def check_symbol(ticker: str) -> None:
    if not SYMBOL.fullmatch(ticker):
        raise UnknownSymbol(INVALID_SYMBOL)


def has_blank_close(reply: pd.DataFrame, day: pd.Timestamp) -> bool:
    return bool(reply["Close"][_local_days(reply) == day].isna().any())


def tidy(reply: pd.DataFrame, through: pd.Timestamp) -> pd.DataFrame:
    """A library's frame as BAR_VALUES by local date, without unfinished bars or rows that have no close."""
    bars = reply.rename(columns=lambda name: name.lower().replace(" ", "_")).reindex(columns=BAR_VALUES).astype(float)
    bars.index = _local_days(reply)
    bars = bars.where(np.isfinite(bars))
    bars = bars[(bars["close"] > 0) & (bars.index <= through)]
    if bars.empty:
        raise NoBars("an empty reply")
    return bars[~bars.index.duplicated(keep="last")].sort_index()


def _local_days(reply: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(reply.index, name="date").tz_localize(None).normalize().as_unit("us")
