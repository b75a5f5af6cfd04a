"""What a user's own feature reads: each column as a DataFrame of sessions by tickers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.schemas.common import DAY
from storage.tables import Ref, conform
from tasks.arrays.grid import Grid
from tasks.panel.quality import SHIFTED

PANEL_COLUMNS = ["date", "ticker", "close", "traded_value", "log_return", "log_open", "log_high", "log_low"]
BAR_COLUMNS = ("open", "high", "low", "close", "volume", "return")
INDUSTRY = "industry"
KEY = ["date", "ticker"]
SAMPLE = pa.schema([("date", DAY), ("digest", pa.uint64())])


@dataclass(frozen=True)
class Sources:
    panel: Ref
    quality: Ref | None
    members: Ref
    # The user's own columns: those of the price files, and those of the tables that are carried forward.
    beside_prices: Ref | None
    dated: Ref | None

    @property
    def digest(self) -> str:
        return " ".join(ref.digest if ref else "" for ref in vars(self).values())

    def own_columns(self) -> dict[str, Ref]:
        tables = (table for table in (self.dated, self.beside_prices) if table)
        return {name: table for table in tables for name in pq.read_schema(table.path).names if name not in KEY}


class Columns:
    """Every column up to the day `last`, each made when it is first asked for."""

    def __init__(self, sources: Sources, last: pd.Timestamp) -> None:
        self.sources, self.own = sources, sources.own_columns()
        self.grid = Grid.of(sources.panel.arrow(PANEL_COLUMNS, [("date", "<=", last)]))
        self.dates, self.tickers = self.grid.dates.rename("date"), self.grid.tickers.rename("ticker")
        # Those that a feature has read, so far.
        self.read: dict[str, pd.DataFrame] = {}

    @cached_property
    def names(self) -> list[str]:
        return [*BAR_COLUMNS, *([INDUSTRY] if len(self._industries) else []), *self.own]

    @cached_property
    def first_sessions(self) -> np.ndarray:
        first: np.ndarray = self.grid.has_row().argmax(axis=0)
        return first

    def get(self, name: str) -> pd.DataFrame:
        if name not in self.read:
            self.read[name] = self._make(name).rename_axis(index="date", columns="ticker")
        return self.read[name]

    def sample(self) -> pa.Table:
        """Digests of the user's values that were read, on each month's first session. Evidence is tied to them."""
        is_sampled = ~self.dates.to_period("M").duplicated()
        columns = (self.read[name][is_sampled].stack().dropna() for name in self.read if name in self.own)
        digests = [pd.util.hash_pandas_object(values).reset_index(name="digest") for values in columns]
        return conform(pd.concat(digests) if digests else pd.DataFrame(), SAMPLE)

    def _make(self, name: str) -> pd.DataFrame:
        if name in self.own:
            return self._own(name)
        if name == INDUSTRY:
            industries = self._industries.reindex(self.tickers).to_numpy(object)
            return pd.DataFrame(np.tile(industries, (len(self.dates), 1)), self.dates, self.tickers, object)
        values = self.grid.values("log_return" if name == "return" else "close")
        if name == "volume":
            values = self.grid.values("traded_value") / values
        elif name in ("open", "high", "low"):
            values *= np.exp(self.grid.values(f"log_{name}"))
        return pd.DataFrame(values, self.dates, self.tickers)

    @cached_property
    def _industries(self) -> pd.Series:
        return (
            self.sources.members.read()
            .reindex(columns=["ticker", INDUSTRY])
            .dropna()
            .groupby("ticker")[INDUSTRY]
            .last()
        )

    def _own(self, name: str) -> pd.DataFrame:
        table = self.own[name]
        rows = table.arrow([*KEY, name], pc.field(name).is_valid() & ~pc.field(name).is_nan())
        grid = Grid.of(rows.set_column(1, "ticker", pc.fill_null(rows["ticker"], "")))
        frame = pd.DataFrame(grid.values(name), grid.dates, grid.tickers)
        if table == self.sources.dated:
            known = frame.ffill().reindex(self.dates, method="ffill")
            own = known.reindex(columns=self.tickers)
            own = own.where(own.notna(), known[""], axis="index") if "" in known else own
            return own.where(np.arange(len(own))[:, None] >= self.first_sessions)
        quality = self.sources.quality
        # The panel has moved these tickers' bars by a day, and their columns may have been dated a day early.
        shifted = quality.read(["ticker"], [("kind", "==", SHIFTED.kind)])["ticker"] if quality else []
        late = frame.loc[:, frame.columns.isin(shifted)]
        later = late.shift(freq="D").ffill().reindex(self.dates, method="ffill")
        return frame.drop(columns=late.columns).reindex(self.dates).join(later).reindex(columns=self.tickers)


class Data(Mapping[str, pd.DataFrame]):
    """The columns as a night would have had them after the first `sessions` sessions."""

    def __init__(self, columns: Columns, sessions: int) -> None:
        self._columns, self._sessions = columns, sessions
        self._has_traded = columns.first_sessions < sessions

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._columns.names:
            hint = "Name a price file's column in columns.extra, or set extra to a table that has it"
            raise KeyError(f"data has {', '.join(self)}, and no {name}. {hint}")
        # A copy, since a view's base array would still hold the later rows.
        return self._columns.get(name).iloc[: self._sessions].loc[:, self._has_traded].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.names)

    def __len__(self) -> int:
        return len(self._columns.names)
