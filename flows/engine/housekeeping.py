"""Marks the runs that are alive, and keeps a pipeline's use of the disk bounded without taking what they use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from filelock import FileLock

from flows.config.model import CacheSettings
from storage.atomic import PARTIAL_SUFFIX
from storage.cache import StageCache, prune
from storage.trials import TrialStore

MARKERS = ".runs"
VECTORS = ".vectors"
# Each run's report, for the link in the Prefect UI.
REPORTS = "reports"
RUN_ID = "-".join("[0-9a-f]" * digits for digits in (8, 4, 4, 4, 12))
# The machines that share a folder may not agree on the time.
CLOCK_MARGIN_SECONDS = 300


@dataclass(frozen=True)
class Marker:
    """A file that stands for a run under way. The run holds its lock, which the system releases if it is killed."""

    path: Path

    @property
    def started(self) -> int:
        return int(self.path.stem.partition("_")[0])

    @property
    def run_id(self) -> UUID:
        return UUID(self.path.stem.partition("_")[2])

    @property
    def lock(self) -> FileLock:
        return FileLock(self.path.with_suffix(".lock"))

    def remove(self) -> None:
        """Deletes the marker. Call it without the lock: Windows can't delete an open file."""
        self.path.unlink(missing_ok=True)
        # Another process may be testing the lock at this moment. An empty file left behind does no harm.
        with suppress(PermissionError):
            self.path.with_suffix(".lock").unlink(missing_ok=True)


def markers(folder: Path) -> list[Marker]:
    return [Marker(path) for path in (folder / MARKERS).glob("[0-9]*_*.run")]


@contextmanager
def marked_alive(folder: Path, run_id: UUID, started: float) -> Iterator[None]:
    marker = Marker(folder / MARKERS / f"{int(started)}_{run_id}.run")
    marker.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with marker.lock:
            marker.path.touch()
            try:
                yield
            finally:
                # Before the lock is released, or the run would look killed.
                marker.path.unlink(missing_ok=True)
    finally:
        marker.remove()


def tidy(folder: Path, cache: StageCache, limits: CacheSettings, started: float) -> None:
    """Prunes the cache and half-written files, except what a run that is under way has used or is writing."""
    keep_since = min([started, *(marker.started for marker in markers(folder))]) - CLOCK_MARGIN_SECONDS
    _renew_vectors(cache.root / VECTORS)
    entries = [*cache.entries(), *TrialStore.of(folder).unlabelled(), *folder.glob(f"{REPORTS}/{RUN_ID}")]
    prune(entries, limits.max_gb * 1e9, limits.max_days, keep_since)
    for leftover in folder.rglob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
        if leftover.is_file() and leftover.stat().st_mtime < keep_since:
            leftover.unlink(missing_ok=True)


def _renew_vectors(vectors: Path) -> None:
    """Marks each text model's latest store as just used, since embeddings take hours to make again."""
    stores = sorted(vectors.glob("*-*"), key=lambda store: store.stat().st_mtime_ns)
    for store in {store.name.partition("-")[0]: store for store in stores}.values():
        os.utime(store)
