"""Keeps later dates out of a report's messages: the stages that wrote them saw all of the user's data."""

from datetime import datetime

import pandas as pd

ISO_DAY = r"\b\d{4}-\d\d-\d\d\b"
CLOSING_BRACKET = r"\s*\([^()]*\)$"


def notes_known_by(notes: pd.DataFrame, day: datetime) -> pd.DataFrame:
    return notes[~_names_later_day(notes["message"], day)]


def quality_known_by(quality: pd.DataFrame, day: datetime) -> pd.DataFrame:
    """A run of bad bars that began by `day` is listed, but not when it would end."""
    detail = quality["detail"].fillna("")
    detail = detail.mask(_names_later_day(detail, day), detail.str.replace(CLOSING_BRACKET, "", regex=True))
    return quality.assign(detail=detail.mask(_names_later_day(detail, day), ""))


def _names_later_day(texts: pd.Series, day: datetime) -> pd.Series:
    last = f"{day:%Y-%m-%d}"
    return texts.str.findall(ISO_DAY).map(lambda days: max(days, default="") > last).astype(bool)
