"""One run of a pipeline: what it was asked, and what it has to say."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from flows.config import Config
from flows.pipeline import Pipeline
from flows.runner import Runner
from storage.schemas.common import NOTES, notes_table
from storage.schemas.market import QUALITY
from storage.tables import Refs

if TYPE_CHECKING:
    from flows.fitting import Fit


class Stopped(Exception):
    """The run has nothing more to do, and that is no failure."""


@dataclass
class Run:
    pipeline: Pipeline
    runner: Runner
    is_trial: bool
    until: str = ""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    own_notes: list[pa.Table] = field(default_factory=list)

    as_of: pd.Timestamp | None = None
    fit: "Fit | None" = None
    stopped: str = ""
    # The tables that the closing summary shows, and the files that it points to.
    results: Refs = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.pipeline.config

    def note(self, message: str) -> None:
        self.own_notes.append(notes_table([message]))

    def warn(self, message: str) -> None:
        self.own_notes.append(notes_table(warnings=[message]))

    def passed(self, stage: str) -> None:
        if stage == self.until:
            raise Stopped(f"Stopped after {stage}, as asked.")

    def notes(self) -> pd.DataFrame:
        """Every distinct note and warning so far, the run's own and its stages'."""
        rows = self._collect("notes", NOTES, self.own_notes)
        # A backtest's fits each say the same, but for their figures.
        is_repeated = rows["message"].str.replace(r"-?\d[\d.,]*", "", regex=True).duplicated(keep="last")
        return rows[rows["is_warning"] | ~is_repeated]

    def quality(self) -> pd.DataFrame:
        """Every repair and exclusion that was known on the run's date."""
        rows = self._collect("quality", QUALITY, [])
        return rows if self.as_of is None else rows[~(rows["known_on"].fillna(rows["date"]) > self.as_of)]

    def _collect(self, name: str, schema: pa.Schema, own: list[pa.Table]) -> pd.DataFrame:
        refs = dict.fromkeys(step.outputs[name] for step in self.runner.steps if name in step.outputs)
        tables = [schema.empty_table(), *own, *(ref.arrow() for ref in refs if ref.rows)]
        rows: pd.DataFrame = pa.concat_tables(tables).to_pandas().drop_duplicates(ignore_index=True)
        return rows
