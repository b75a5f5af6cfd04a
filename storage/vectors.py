"""The vector store: what one encoder made of each text, in files that are named for their content and never change."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xxhash
from filelock import FileLock
from numpy.typing import NDArray

from storage.atomic import replacing

Array = NDArray[Any]

SEGMENT = ".npy"
FULL_SEGMENT_BYTES = 32 << 20
MAX_SMALL_SEGMENTS = 16


def text_keys(texts: Iterable[str]) -> Array:
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


@dataclass(frozen=True)
class Segment:
    """An open file, which stays readable when another process merges it away."""

    file: BinaryIO
    dtype: np.dtype[Any]
    offset: int

    def vectors(self, rows: Array) -> Array:
        # Mapped afresh for each read, so that the pages of a large store don't pile up in memory.
        vectors: Array = np.memmap(self.file, self.dtype, "r", self.offset)["vector"][rows]
        return vectors


@dataclass(frozen=True)
class Stored:
    """The store at one moment. `index` has a row for each key, with its `sentiment` and `unknown_share`."""

    index: pd.DataFrame
    segments: list[Segment]

    @property
    def width(self) -> int:
        return int(self.segments[0].dtype["vector"].shape[0])

    def has(self, keys: Array) -> Array:
        found: Array = self.index.index.get_indexer(keys) >= 0
        return found

    def vectors(self, keys: Array) -> Array:
        places = self.index.loc[keys]
        numbers, rows = places["segment"].to_numpy(), places["row"].to_numpy()
        vectors = np.empty((len(keys), self.width), np.float16)
        for number in np.unique(numbers):
            vectors[numbers == number] = self.segments[number].vectors(rows[numbers == number])
        return vectors


@dataclass(frozen=True)
class VectorStore:
    """One encoder's folder, which is safe for any number of readers and writers, in any number of processes."""

    folder: Path

    def lock(self, purpose: str) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / f"{purpose}.lock")

    def add(self, keys: Array, vectors: Array, sentiment: Array, unknown_share: Array) -> None:
        records = np.empty(len(keys), _record_type(vectors.shape[1]))
        records["key"], records["vector"] = keys, vectors
        records["sentiment"], records["unknown_share"] = sentiment, unknown_share
        self._save_segment(records)

    @contextmanager
    def open(self) -> Iterator[Stored]:
        with ExitStack() as files:
            with self.lock("segments"):
                self._merge_small_segments()
                segments: list[Segment] = []
                parts = [_index_of(np.empty(0, _record_type(1)), 0)]
                for path, records in self._sound_segments(self._segment_paths()):
                    parts.append(_index_of(records, len(segments)))
                    offset = path.stat().st_size - records.nbytes
                    segments.append(Segment(files.enter_context(path.open("rb")), records.dtype, offset))
            # The cache prunes the folders that have gone longest without use.
            os.utime(self.folder)
            index = pd.concat(parts)
            yield Stored(index[~index.index.duplicated()], segments)

    def read_weights(self) -> bytes | None:
        """The weights of an encoder that was fitted here, unless they are missing or damaged."""
        return next(filter(None, map(_read_checked, self.folder.glob("*.safetensors"))), None)

    def start_over(self, weights: bytes) -> None:
        """Keep newly fitted weights, and forget the vectors that any others made."""
        with self.lock("segments"):
            for path in self._segment_paths():
                path.unlink()
        self._save(weights, ".safetensors")

    def _segment_paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{SEGMENT}"))

    def _sound_segments(self, paths: list[Path]) -> Iterator[tuple[Path, Array]]:
        for path in paths:
            if content := _read_checked(path):
                yield path, np.load(io.BytesIO(content), allow_pickle=False)

    def _merge_small_segments(self) -> None:
        small = [path for path in self._segment_paths() if path.stat().st_size < FULL_SEGMENT_BYTES]
        if len(small) <= MAX_SMALL_SEGMENTS:
            return
        held: dict[Path, Array] = {}
        for path, records in self._sound_segments(small):
            held[path] = records
            if sum(part.nbytes for part in held.values()) >= FULL_SEGMENT_BYTES:
                self._replace_with_one(held)
                held = {}
        if len(held) > 1:
            self._replace_with_one(held)

    def _replace_with_one(self, segments: dict[Path, Array]) -> None:
        self._save_segment(np.concatenate(list(segments.values())))
        for path in segments:
            # Windows won't remove a file that a reader holds; its rows are then merely stored twice.
            with suppress(PermissionError):
                path.unlink()

    def _save_segment(self, records: Array) -> None:
        content = io.BytesIO()
        np.save(content, records, allow_pickle=False)
        self._save(content.getvalue(), SEGMENT)

    def _save(self, content: bytes, suffix: str) -> None:
        with replacing(self.folder / f"{xxhash.xxh3_128_hexdigest(content)}{suffix}") as partial:
            partial.write_bytes(content)


def _record_type(width: int) -> np.dtype[Any]:
    return np.dtype([("key", "<u8"), ("sentiment", "<f4"), ("unknown_share", "<f4"), ("vector", "<f2", (width,))])


def _index_of(records: Array, segment: int) -> pd.DataFrame:
    columns = {name: records[name].copy() for name in ("sentiment", "unknown_share")}
    places = {"segment": np.int32(segment), "row": np.arange(len(records), dtype=np.int32)}
    return pd.DataFrame(columns | places, index=records["key"].copy())


def _read_checked(path: Path) -> bytes | None:
    """The file's content. A damaged file is removed, so that what it held is made again."""
    content = path.read_bytes()
    if xxhash.xxh3_128_hexdigest(content) == path.stem:
        return content
    path.unlink(missing_ok=True)
    return None
