"""The live record's outcomes: the moves by which it was scored, a file for each month, and their corrections."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from storage.schemas.evaluation import CORRECTED_OUTCOMES, REALISED
from storage.versioned import read_versioned, write_versioned

FORMAT = 1


@dataclass(frozen=True)
class OutcomeStore:
    folder: Path

    @classmethod
    def of(cls, pipeline_folder: Path) -> OutcomeStore:
        return cls(pipeline_folder / "outcomes")

    @property
    def corrections_path(self) -> Path:
        return self.folder / "corrections.parquet"

    def locked(self) -> FileLock:
        """The store's lock, to be held from reading to writing back."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def read(self) -> pa.Table:
        months = (read_versioned(path, FORMAT) for path in sorted(self.folder.glob("????-??.parquet")))
        return pa.concat_tables([REALISED.empty_table(), *months])

    def corrections(self) -> pa.Table:
        if not self.corrections_path.exists():
            return CORRECTED_OUTCOMES.empty_table()
        return read_versioned(self.corrections_path, FORMAT).replace_schema_metadata()

    def write(self, realised: pa.Table, changed: pd.DatetimeIndex, corrected: pa.Table) -> None:
        """Replace the months of the `changed` days. The log comes first: a crash repeats an entry, and loses none."""
        if corrected.num_rows:
            log = pa.concat_tables([self.corrections(), corrected])
            write_versioned(self.corrections_path, log, FORMAT)
        for month in changed.to_period("M").unique():
            within = (pc.field("date") >= month.start_time) & (pc.field("date") < (month + 1).start_time)
            write_versioned(self.folder / f"{month}.parquet", realised.filter(within), FORMAT)
