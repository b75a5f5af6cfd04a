"""Parquet files of the stores: atomic, and marked with their format's version."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from storage.atomic import replacing
from storage.errors import StoreError

VERSION_KEY = b"afterbell.format"


def revision_of(path: Path) -> str:
    """A mark that changes whenever the file is replaced or edited, and costs no read."""
    stat = path.stat()
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ino}"


def write_versioned(path: Path, table: pa.Table, version: int) -> None:
    metadata = {**(table.schema.metadata or {}), VERSION_KEY: str(version).encode()}
    with replacing(path) as partial:
        pq.write_table(table.replace_schema_metadata(metadata), partial, compression="zstd", write_page_checksum=True)


def read_versioned(path: Path, version: int, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            found = int((file.schema_arrow.metadata or {}).get(VERSION_KEY, 0))
            if found > version:
                raise StoreError(f"{path} has format {found}, and this afterbell reads {version}: upgrade afterbell.")
            return file.read(columns)
    except (pa.ArrowException, OSError) as error:
        raise StoreError(f"{path} can't be read ({error}): restore it from a backup, or move it away.") from error
