"""The one step that can't be taken back."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa

from storage.cache import Outputs
from storage.forecasts import ForecastStore
from storage.schemas.evaluation import RECEIPT
from storage.tables import Ref
from tasks.stage import stage


@stage("publish", is_volatile=True)
def publish(forecasts: Ref, folder: Path, run_id: str, settings_hash: str, now: datetime) -> Outputs:
    """Add tonight's forecasts to the store that never overwrites, and refresh latest.parquet."""
    published = ForecastStore(folder).publish(forecasts.arrow(), run_id, settings_hash, now)
    receipt = {"as_of": published.as_of, "revision": published.revision, "path": str(published.path)}
    return {"receipt": pa.Table.from_pylist([receipt], RECEIPT)}
