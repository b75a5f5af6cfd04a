"""Whether a period's models can start from the year's first fit. The data and the date alone decide."""

import pandas as pd
import pyarrow.compute as pc

from storage.tables import Ref
from tasks.history.cutoff import last_session_before, period_start
from tasks.history.membership import trading_members

# With less, the months since the year began are too large a part of all that there is to learn from.
MIN_HISTORY = pd.DateOffset(months=30)
MIN_SHARED_MEMBERS = 0.7


def full_fit_cutoff(
    panel: Ref, members: Ref, news: Ref | None, days: pd.DatetimeIndex, start: pd.Timestamp
) -> pd.Timestamp:
    """The full fit's cutoff: the last session of the year before `start`, or else the last before `start`."""
    cutoff, year = last_session_before(days, start), period_start(start, "yearly")
    # Only a full fit can admit text, so each period gets one while the news is young.
    if days[0] > year - MIN_HISTORY or (news and year - MIN_HISTORY < _first_day(news) <= cutoff):
        return cutoff
    earlier = last_session_before(days, year)
    then, now = (trading_members(panel, members, days, day) for day in (earlier, cutoff))
    return earlier if len(then & now) >= MIN_SHARED_MEMBERS * max(len(then), len(now)) else cutoff


def _first_day(news: Ref) -> pd.Timestamp:
    times = news.arrow(["first_seen", "published_at"])
    return pd.Timestamp(pc.min(pc.coalesce(*times.columns)).as_py()).tz_localize(None)
