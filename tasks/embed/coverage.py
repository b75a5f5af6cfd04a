"""How many of the tickers and sessions have any text."""

import pandas as pd

from storage.notes import Note, note
from storage.tables import Ref


def coverage_note(kind: str, text: Ref, cells: pd.DataFrame) -> Note:
    """`text` is a DAILY_TEXT table, and `cells` has a row for each `date` and `ticker` that it could cover."""
    keys = text.read(["date", "ticker"]).drop_duplicates()
    covered, sessions = cells.merge(keys), cells["date"].drop_duplicates()
    return note(
        kind,
        tickers=cells["ticker"].nunique(),
        covered_tickers=covered["ticker"].nunique(),
        sessions=len(sessions),
        covered_sessions=covered["date"].nunique(),
        share=len(covered) / max(len(cells), 1),
        market_sessions=sessions.isin(keys.loc[keys["ticker"].isna(), "date"]).sum(),
    )
