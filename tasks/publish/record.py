"""What `afterbell show` needs, kept beside the store, since the cache may be deleted at any time."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.schemas.common import NOTES
from storage.schemas.evaluation import METRICS, MISSED, RECENT, VERDICT
from storage.schemas.forecasts import SKIPPED
from storage.schemas.market import MEMBERS, SESSIONS
from storage.versioned import read_versioned, write_versioned

FORMAT = 1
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
    """Empty if no run has got as far as writing it."""
    path = _path(folder, name)
    frame: pd.DataFrame = (read_versioned(path, FORMAT) if path.exists() else TABLES[name].empty_table()).to_pandas()
    return frame


def _path(folder: Path, name: str) -> Path:
    return folder / "record" / f"{name}.parquet"
