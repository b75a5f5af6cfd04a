"""The stage cache: a folder of parquet files for each stage and key, checked on every hit."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import xxhash

from storage.atomic import PARTIAL_SUFFIX, partial_path
from storage.tables import Ref, Refs, digest_file, write_parquet

# A table, or a stream of tables of one schema, is saved as NAME.parquet. So is another entry's table, as it is.
# Bytes are saved as NAME.
type Content = pa.Table | Iterator[pa.Table] | Ref | bytes
Outputs = Mapping[str, Content]

MANIFEST = "manifest.json"
DAY_SECONDS = 86_400


@dataclass(frozen=True)
class StageCache:
    root: Path

    def get(self, stage: str, key: str) -> Refs | None:
        """The entry, or None if it is absent or any of its files has changed."""
        folder = self.root / stage / key
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            files = manifest["files"]
            if manifest["digest"] != _digest_listing(files):
                return None
            refs = {name: Ref(folder / file, digest, rows) for name, (file, digest, rows) in files.items()}
            if any(digest_file(ref.path) != ref.digest for ref in refs.values()):
                return None
            os.utime(folder)
        except OSError, ValueError, KeyError, TypeError:
            return None
        return refs

    def latest(self, stage: str, prefix: str) -> Refs | None:
        """Of the entries whose keys start so, the one that was used last."""
        with suppress(FileNotFoundError):  # another run is pruning
            if folders := sorted((self.root / stage).glob(f"{prefix}*"), key=os.path.getmtime):
                return self.get(stage, folders[-1].name)
        return None

    def put(self, stage: str, key: str | None, outputs: Outputs) -> tuple[Refs, bool]:
        """Save an entry under `key`, or under its own content. Also says whether it is new."""
        partial = partial_path(self.root / stage / "entry")
        partial.mkdir(parents=True)
        try:
            files = {name: _save(partial, name, content) for name, content in outputs.items()}
            digest = _digest_listing(files)
            (partial / MANIFEST).write_text(json.dumps({"digest": digest, "files": files}))
            key = key or digest
            if existing := self.get(stage, key):
                return existing, False
            folder = self.root / stage / key
            folder.mkdir(exist_ok=True)
            # File by file, so that two writers of one entry never remove what the other's readers hold.
            for file in [*(file for file, _, _ in files.values()), MANIFEST]:
                (partial / file).replace(folder / file)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return {name: Ref(folder / file, digest, rows) for name, (file, digest, rows) in files.items()}, True

    def entries(self) -> list[Path]:
        return list(self.root.glob("*/*"))


def prune(folders: list[Path], max_bytes: float, max_days: float, keep_since: float) -> None:
    """Remove the least recently used folders, except those used since the time `keep_since`."""
    total = 0
    for used, folder in sorted(((folder.stat().st_mtime, folder) for folder in folders), reverse=True):
        total += sum(file.stat().st_size for file in folder.iterdir()) if folder.is_dir() else 0
        is_stale = time.time() - used > max_days * DAY_SECONDS or folder.name.endswith(PARTIAL_SUFFIX)
        if used < keep_since and (is_stale or total > max_bytes):
            shutil.rmtree(folder, ignore_errors=True)


def _digest_listing(files: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(files).encode())


def _save(folder: Path, name: str, content: Content) -> tuple[str, str, int]:
    if isinstance(content, Ref):
        return shutil.copyfile(content.path, folder / f"{name}.parquet").name, content.digest, content.rows
    if isinstance(content, bytes):
        path, rows = folder / name, 0
        path.write_bytes(content)
    else:
        path = folder / f"{name}.parquet"
        tables = iter([content]) if isinstance(content, pa.Table) else content
        # Most are noise to a compressor, which doubles the time to write and read them.
        rows = write_parquet(path, tables, compresses_floats=False)
    return path.name, digest_file(path), rows
