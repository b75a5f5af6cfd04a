"""What a night leaves in the pipeline's folder: its forecasts, and what `show` and `orders` need without the cache."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.cache import Outputs
from storage.forecasts import ForecastStore
from storage.notes import Note, read_notes, warning
from storage.schemas.account import ACCOUNT_METRICS
from storage.schemas.common import NOTES
from storage.schemas.evaluation import LIQUIDITY, METRICS, MISSED, RECEIPT, RECENT, VERDICT
from storage.schemas.forecasts import REASONS, SKIPPED
from storage.schemas.market import MEMBERS, SESSIONS
from storage.tables import Ref, Refs
from storage.versioned import read_versioned, write_versioned
from tasks.stage import stage

# Format 1 kept the verdict and the notes as sentences.
FORMAT = 2
TABLES = {
    "metrics": METRICS,
    "account_metrics": ACCOUNT_METRICS,
    "liquidity": LIQUIDITY,
    "missed": MISSED,
    "notes": NOTES,
    "recent": RECENT,
    "verdict": VERDICT,
    "skipped": SKIPPED,
    "reasons": REASONS,
    "members": MEMBERS,
    "sessions": SESSIONS,
}


def write_record(folder: Path, name: str, table: pa.Table) -> None:
    write_versioned(_path(folder, name), table, FORMAT)


def read_record(folder: Path, name: str) -> pd.DataFrame:
    frame: pd.DataFrame = _read(folder, name).to_pandas()
    return frame


def read_warnings(folder: Path) -> list[Note]:
    notes = _read(folder, "notes")
    if "message" in notes.column_names:
        return [warning("text", text=text) for text in notes["message"].to_pylist()]
    return read_notes(notes)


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
    """One of the record's tables. Empty if no run has got as far as writing it."""
    path = _path(folder, name)
    return read_versioned(path, FORMAT) if path.exists() else TABLES[name].empty_table()


def _path(folder: Path, name: str) -> Path:
    return folder / "record" / f"{name}.parquet"


@stage("publish", is_volatile=True)
def publish(forecasts: Ref, folder: Path, run_id: str, settings_hash: str, now: datetime) -> Outputs:
    """Add tonight's forecasts to the store that never overwrites, and refresh latest.parquet."""
    published = ForecastStore(folder).publish(forecasts.arrow(), run_id, settings_hash, now)
    receipt = {"as_of": published.as_of, "revision": published.revision, "path": str(published.path)}
    return {"receipt": pa.Table.from_pylist([receipt], RECEIPT)}


@stage("keep record", is_volatile=True)
def keep_record(folder: Path, record: Refs, verdict: Ref, skipped: Ref, members: Ref, sessions: Ref) -> Outputs:
    """Keep the track record's outputs, the verdict, the names and the calendar for `show` and `orders`."""
    refs = record | {"verdict": verdict, "skipped": skipped, "members": members, "sessions": sessions}
    names = [name for name in TABLES if name in refs]
    for name in names:
        write_record(folder, name, refs[name].arrow())
    return {"kept": pa.table({"table": names, "digest": [refs[name].digest for name in names]})}
