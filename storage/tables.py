"""Tables on disk and in memory: references to them, their declared schemas, and their bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

ROW_GROUP_ROWS = 250_000

type Filters = list[tuple[str, str, Any]] | pc.Expression


@dataclass(frozen=True)
class Ref:
    """What tasks pass to each other in place of data."""

    path: Path
    digest: str
    rows: int

    def arrow(self, columns: list[str] | None = None, filters: Filters | None = None) -> pa.Table:
        return pq.read_table(self.path, columns=columns, filters=filters, partitioning=None, pre_buffer=False)

    def read(self, columns: list[str] | None = None, filters: Filters | None = None) -> pd.DataFrame:
        frame: pd.DataFrame = self.arrow(columns, filters).to_pandas()
        return frame

    def pieces(self, filters: pc.Expression, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The rows that pass, a row group at a time, for a table that is too large to hold."""
        import pyarrow.dataset as ds

        [file] = ds.dataset(self.path).get_fragments()
        return filter(
            len, (group.to_table(columns=columns, filter=filters) for group in file.split_by_row_group(filters))
        )


Refs = dict[str, Ref]


def conform(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """The schema's columns of `frame`, in its types. NaN becomes null."""
    if frame.empty:
        return schema.empty_table()
    columns = [pa.array(frame[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def release_memory() -> None:
    """Returns freed memory to the system. Arrow and malloc each keep it, which would add to the next stage's peak."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def digest_file(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write_parquet(path: Path, tables: Iterator[pa.Table], compresses_floats: bool = True) -> int:
    """Write one or more tables so that equal content gives equal bytes, and count the rows."""
    table: pa.Table | None = next(tables)
    assert table is not None
    repeating = [
        field.name for field in table.schema if pa.types.is_string(field.type) or field.type == "timestamp[us]"
    ]
    rows = 0
    compression = {
        field.name: "snappy" if compresses_floats or not pa.types.is_floating(field.type) else "none"
        for field in table.schema
    }
    options = {"use_dictionary": repeating, "write_statistics": repeating, "compression": compression}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        while table is not None:
            for start in range(0, max(table.num_rows, 1), ROW_GROUP_ROWS):
                writer.write_table(table.slice(start, ROW_GROUP_ROWS).combine_chunks())
            rows += table.num_rows
            del table  # before the next is made
            table = next(tables, None)
    return rows
