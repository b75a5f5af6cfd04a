"""What `afterbell show` needs, kept beside the store, since the cache may be deleted at any time."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.notes import Note
from storage.schemas.common import NOTES
from storage.schemas.evaluation import METRICS, MISSED, RECENT, VERDICT
from storage.schemas.forecasts import SKIPPED
from storage.schemas.market import MEMBERS, SESSIONS
from storage.versioned import read_versioned, write_versioned

# Format 1 kept the verdict as sentences.
FORMAT = 2
TABLES = {
    "metrics": METRICS,
    "missed": MISSED,
    "notes": NOTES,
    "recent": RECENT,
    "verdict": VERDICT,
    "skipped": SKIPPED,
    "members": MEMBERS,
    "sessions": SESSIONS,
}


def write_record(folder: Path, name: str, table: pa.Table) -> None:
    write_versioned(_path(folder, name), table, FORMAT)


def read_record(folder: Path, name: str) -> pd.DataFrame:
    frame: pd.DataFrame = _read(folder, name).to_pandas()
    return frame


def read_verdict(folder: Path) -> pa.Table:
    verdict = _read(folder, "verdict")
    if "text" not in verdict.column_names:
        return verdict
    rows = []
    for row in verdict.to_pylist():
        text = row["text"].removeprefix(f"{row['topic'].capitalize()}: ")
        rows.append(row | Note("text", {"text": text}, row["is_warning"]).row())
    return pa.Table.from_pylist(rows, VERDICT)


def _read(folder: Path, name: str) -> pa.Table:
    """Empty if no run has got as far as writing it."""
    path = _path(folder, name)
    return read_versioned(path, FORMAT) if path.exists() else TABLES[name].empty_table()


def _path(folder: Path, name: str) -> Path:
    return folder / "record" / f"{name}.parquet"
