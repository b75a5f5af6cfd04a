"""What was left out or repaired, in groups that open to their rows."""

from dataclasses import dataclass

import pandas as pd

from storage.tables import Ref
from tasks.messages import quality_in_words, skip_reasons

ROWS_LISTED = 200


@dataclass(frozen=True)
class Group:
    title: str
    action: str
    count: int
    tickers: int
    # The latest, as (ticker, day, detail).
    rows: list[tuple[str, str, str]]


def group_findings(skipped: Ref, quality: Ref, missed: Ref | None) -> list[Group]:
    """Tonight's gaps first, then the nights missed, then the repairs, each by size."""
    gaps = skipped.read()
    groups = _groups(gaps.assign(kind=gaps["reason"], action="no forecast", detail=list(skip_reasons(gaps).values())))
    if missed:
        nights = missed.read()
        groups += _groups(nights.assign(kind="missed night", action="not scored", detail=nights["reason"]))
    return groups + _groups(quality_in_words(quality.arrow()).to_pandas())


def _groups(rows: pd.DataFrame) -> list[Group]:
    rows = rows.reindex(columns=["kind", "action", "ticker", "date", "detail"])
    rows = rows.assign(date=pd.to_datetime(rows["date"])).sort_values("date", ascending=False, kind="stable")
    groups = []
    for (kind, action), found in rows.groupby(["kind", "action"]):
        latest = found.head(ROWS_LISTED)
        cells = latest.assign(date=latest["date"].dt.strftime("%Y-%m-%d"))[["ticker", "date", "detail"]]
        listed = list(cells.astype(object).fillna("").itertuples(index=False, name=None))
        groups.append(Group(str(kind), str(action), len(found), found["ticker"].nunique(), listed))
    return sorted(groups, key=lambda group: -group.count)
