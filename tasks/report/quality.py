"""What was left out or repaired, in groups that open to their rows."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from storage.tables import Ref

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
    reasons = skipped.read()
    kinds = [reason.partition(";")[0] for reason in reasons["reason"]]
    groups = _groups(reasons.assign(kind=kinds, action="no forecast", detail=reasons["reason"]))
    if missed:
        nights = missed.read()
        groups += _groups(nights.assign(kind="missed night", action="not scored", detail=nights["reason"]))
    return groups + _groups(quality.read())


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


ISO_DAY = r"\b\d{4}-\d\d-\d\d\b"
CLOSING_BRACKET = r"\s*\([^()]*\)$"


def quality_known_by(quality: pd.DataFrame, day: datetime) -> pd.DataFrame:
    """A run of bad bars that began by `day` is listed, but not when it would end."""
    detail = quality["detail"].fillna("")
    detail = detail.mask(_names_later_day(detail, day), detail.str.replace(CLOSING_BRACKET, "", regex=True))
    return quality.assign(detail=detail.mask(_names_later_day(detail, day), ""))


def _names_later_day(texts: pd.Series, day: datetime) -> pd.Series:
    last = f"{day:%Y-%m-%d}"
    return texts.str.findall(ISO_DAY).map(lambda days: max(days, default="") > last).astype(bool)
