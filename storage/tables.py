"""References to cached files, and the step from pandas to a declared schema."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

Filters: TypeAlias = list[tuple[str, str, Any]] | pc.Expression


@dataclass(frozen=True)
class Ref:
    """What tasks pass to each other in place of data."""

    path: Path
    digest: str
    rows: int

    def arrow(self, columns: list[str] | None = None, filters: Filters | None = None) -> pa.Table:
        return pq.read_table(self.path, columns=columns, filters=filters, partitioning=None)

    def read(self, columns: list[str] | None = None, filters: Filters | None = None) -> pd.DataFrame:
        frame: pd.DataFrame = self.arrow(columns, filters).to_pandas()
        return frame


Refs = dict[str, Ref]


def conform(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """The schema's columns of `frame`, in its types. NaN becomes null."""
    if frame.empty:
        return schema.empty_table()
    columns = [pa.array(frame[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def release_memory() -> None:
    """Arrow and malloc each keep what was freed, so one stage's leavings would add to the next one's peak."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def digest_file(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
