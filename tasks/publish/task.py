"""What a run leaves in the pipeline's folder for others to read."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa

from storage.cache import Outputs
from storage.forecasts import ForecastStore
from storage.schemas.evaluation import RECEIPT
from storage.tables import Ref, Refs
from tasks.publish.record import TABLES, write_record
from tasks.stage import stage


@stage("publish", is_volatile=True)
def publish(forecasts: Ref, folder: Path, run_id: str, settings_hash: str, now: datetime) -> Outputs:
    """Add tonight's forecasts to the store that never overwrites, and refresh latest.parquet."""
    published = ForecastStore(folder).publish(forecasts.arrow(), run_id, settings_hash, now)
    receipt = {"as_of": published.as_of, "revision": published.revision, "path": str(published.path)}
    return {"receipt": pa.Table.from_pylist([receipt], RECEIPT)}


@stage("keep record", is_volatile=True)
def keep_record(folder: Path, record: Refs, verdict: Ref, skipped: Ref, members: Ref, sessions: Ref) -> Outputs:
    """Keep the track record's outputs, the verdict, the names and the calendar for `afterbell show`."""
    refs = record | {"verdict": verdict, "skipped": skipped, "members": members, "sessions": sessions}
    for name in TABLES:
        write_record(folder, name, refs[name].arrow())
    return {"kept": pa.table({"table": list(TABLES), "digest": [refs[name].digest for name in TABLES]})}
