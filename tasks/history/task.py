"""Cuts the panel and the text at the cutoff. Nothing that is fitted sees anything else."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.fit import HISTORY
from storage.schemas.text import DAILY_TEXT
from storage.tables import Ref
from tasks.history.membership import members_on, most_traded
from tasks.stage import stage

MAX_YEARS = 7
MIN_SESSIONS = 120


@stage("history")
def cut_history(panel: Ref, members: Ref, text: Ref | None, cutoff: pd.Timestamp, top: int) -> Outputs:
    """Returns, ratios and text of the members on the cutoff, as they were known then."""
    tickers = members_on(members, cutoff)
    if top:
        tickers = most_traded(panel, tickers, cutoff, top)
    span = (pc.field("date") > cutoff - pd.DateOffset(years=MAX_YEARS)) & (pc.field("date") <= cutoff)
    is_chosen = pc.field("ticker").isin(pa.array(tickers, pa.string()))

    rows = panel.arrow([*HISTORY.names, "known_on"], span & is_chosen)
    sessions = pc.count_distinct(rows["date"]).as_py()
    if sessions < MIN_SESSIONS:
        raise DataError(
            f"A fit needs {MIN_SESSIONS} sessions up to its cutoff, {cutoff:%Y-%m-%d}, and the prices have {sessions}: "
            "give a longer history or a later date."
        )
    settled = pc.if_else(pc.less_equal(rows["known_on"], cutoff), rows["settled_return"], None)
    history = rows.set_column(HISTORY.get_field_index("settled_return"), "settled_return", settled)

    has_prices = pc.field("ticker").isin(pc.unique(rows["ticker"])) | pc.field("ticker").is_null()
    return {
        "history": history.select(HISTORY.names),
        "text": text.arrow(filters=span & has_prices) if text else DAILY_TEXT.empty_table(),
    }
