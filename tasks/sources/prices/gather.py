"""The store's files as one table of bars, and that table as it was before recent corrections."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import StoreError
from storage.prices import PriceStore
from storage.schemas.market import BAR_VALUES, STEADY_BARS
from storage.schemas.stores import CORRECTIONS
from storage.tables import conform

TICKERS_AT_ONCE = 100


class BarReader:
    """Streams the bars, and fills `corrections` and `problems` on the way."""

    def __init__(self, store: PriceStore, tickers: list[str]) -> None:
        self._store, self._tickers = store, tickers
        self.corrections = [CORRECTIONS.empty_table()]
        self.problems: list[str] = []

    def bars(self) -> Iterator[pa.Table]:
        for first in range(0, max(len(self._tickers), 1), TICKERS_AT_ONCE):
            tables = [STEADY_BARS.empty_table()]
            with self._store.locked():
                for ticker in self._tickers[first : first + TICKERS_AT_ONCE]:
                    try:
                        bars, corrections = self._store.steady_bars(ticker), self._store.corrections(ticker)
                    except StoreError as error:
                        self.problems.append(str(error))
                        continue
                    tables.append(bars)
                    self.corrections.append(corrections)
            yield pa.concat_tables(tables)


def late_corrections(corrections: pd.DataFrame, cutoff: pd.Timestamp) -> pd.DataFrame:
    """For each bar up to the cutoff that was corrected after it, the values it had on the cutoff."""
    late = corrections[(corrections["date"] <= cutoff) & (corrections["found_on"] > cutoff)]
    return late.drop_duplicates(["ticker", "date"])


def undo(bars: pa.Table, corrections: pd.DataFrame) -> pa.Table:
    is_touched = pc.and_(
        pc.is_in(bars["ticker"], pa.array(corrections["ticker"].unique(), pa.string())),
        pc.is_in(bars["date"], pa.array(corrections["date"].unique(), bars["date"].type)),
    )
    touched = bars.filter(is_touched).to_pandas().set_index(["ticker", "date"])
    former = corrections.set_index(["ticker", "date"])
    rows = touched.index.intersection(former.index)
    touched.loc[rows, "quoted_close"] *= former.loc[rows, "close"] / touched.loc[rows, "close"]
    touched.loc[rows, BAR_VALUES] = former.loc[rows, BAR_VALUES]
    touched = touched.reset_index().dropna(subset="close")

    # Back into their own places, which is far cheaper than sorting millions of rows.
    mask = is_touched.to_numpy()
    places = np.concatenate([np.flatnonzero(~mask), np.flatnonzero(mask)[touched.index]])
    joined = pa.concat_tables([bars.filter(pc.invert(is_touched)), conform(touched, STEADY_BARS)])
    return joined.take(np.argsort(places, kind="stable"))
