"""The scores of finished backtests, filed under the settings that made them."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import BINS, DAY_SCORES, RECENT
from storage.tables import conform
from storage.versioned import read_versioned, write_versioned

FORMAT = 1
# These can't be pooled over spans that overlap. Each is in a subfolder, under the name of its backtest's day scores.
DETAILS = {"bins": BINS, "recent": RECENT}


def save_backtest(folder: Path, settings_hash: str, days: pa.Table, details: Mapping[str, pa.Table]) -> None:
    """A rerun of a span replaces it. A backtest none of whose outcomes are in leaves nothing."""
    if days.num_rows:
        shelf, dates = _shelf(folder, settings_hash), days["date"].to_pandas()
        name = f"{dates.min():%Y-%m-%d}_{dates.max():%Y-%m-%d}.parquet"
        for kind, table in details.items():
            write_versioned(shelf / kind / name, table, FORMAT)
        write_versioned(shelf / name, days, FORMAT)


def pool_backtests(folder: Path, settings_hash: str, known_by: pd.Timestamp) -> dict[str, pa.Table]:
    """The `days` of every backtest that saw nothing after `known_by`, so that a lucky span can't displace the rest.

    Where spans overlap, the last one run that has the day's outcomes counts, since it saw the latest prices. The
    DETAILS are those of the span that ends last.
    """
    paths = sorted(_shelf(folder, settings_hash).glob("*.parquet"), key=lambda path: (path.stat().st_mtime_ns, path))
    backtests = ((path, read_versioned(path, FORMAT).to_pandas()) for path in paths)
    usable = {path: days for path, days in backtests if days["scored_on"].max() <= known_by}
    pooled = {name: schema.empty_table() for name, schema in {"days": DAY_SCORES, **DETAILS}.items()}
    if usable:
        days = pd.concat(usable.values()).sort_values("rows", key=lambda rows: rows > 0, kind="stable")
        pooled["days"] = conform(days.drop_duplicates(["model", "horizon", "date"], keep="last"), DAY_SCORES)
        latest = max(usable, key=lambda path: (usable[path]["date"].max(), len(usable[path])))
        files = {kind: latest.parent / kind / latest.name for kind in DETAILS}
        pooled |= {kind: read_versioned(path, FORMAT) for kind, path in files.items() if path.exists()}
    return pooled


def _shelf(folder: Path, settings_hash: str) -> Path:
    return folder / "backtests" / settings_hash
