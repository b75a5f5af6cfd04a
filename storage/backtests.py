"""The day scores of finished backtests, filed under the settings that made them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import DAY_SCORES
from storage.tables import conform
from storage.versioned import read_versioned, write_versioned

FORMAT = 1


def save_backtest(folder: Path, settings_hash: str, days: pa.Table) -> None:
    """A rerun of a span replaces it. A backtest none of whose outcomes are in leaves nothing."""
    if days.num_rows:
        dates = days["date"].to_pandas()
        name = f"{dates.min():%Y-%m-%d}_{dates.max():%Y-%m-%d}.parquet"
        write_versioned(_shelf(folder, settings_hash) / name, days, FORMAT)


def pool_backtests(folder: Path, settings_hash: str, known_by: pd.Timestamp) -> pa.Table:
    """Every day of every backtest that saw nothing after `known_by`, so that a lucky span can't displace the rest.

    Where spans overlap, the last one run that has the day's outcomes counts, since it saw the latest prices.
    """
    paths = sorted(_shelf(folder, settings_hash).glob("*.parquet"), key=lambda path: (path.stat().st_mtime_ns, path))
    backtests = (read_versioned(path, FORMAT).to_pandas() for path in paths)
    usable = [days for days in backtests if days["scored_on"].max() <= known_by]
    if not usable:
        return DAY_SCORES.empty_table()
    days = pd.concat(usable).sort_values("rows", key=lambda rows: rows > 0, kind="stable")
    return conform(days.drop_duplicates(["model", "horizon", "date"], keep="last"), DAY_SCORES)


def _shelf(folder: Path, settings_hash: str) -> Path:
    return folder / "backtests" / settings_hash
