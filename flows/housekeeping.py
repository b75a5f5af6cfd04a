"""Keeps a pipeline's use of the disk bounded, apart from its stores."""

import os
from pathlib import Path

from flows.liveness import markers
from flows.operation import CacheSettings
from storage.atomic import PARTIAL_SUFFIX
from storage.cache import StageCache

VECTORS = ".vectors"
# The machines that share a folder may not agree on the time.
CLOCK_MARGIN_SECONDS = 300


def tidy(folder: Path, cache: StageCache, limits: CacheSettings, started: float) -> None:
    """Spares whatever this run, or another that is under way, has used or is writing."""
    keep_since = min([started, *(marker.started for marker in markers(folder))]) - CLOCK_MARGIN_SECONDS
    _renew_vectors(cache.root / VECTORS)
    cache.prune(limits.max_gb * 1e9, limits.max_days, keep_since)
    for leftover in folder.rglob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
        if leftover.is_file() and leftover.stat().st_mtime < keep_since:
            leftover.unlink(missing_ok=True)


def _renew_vectors(vectors: Path) -> None:
    """Embeddings take hours to make again, so each text model's latest store always counts as just used."""
    stores = sorted(vectors.glob("*-*"), key=lambda store: store.stat().st_mtime_ns)
    for store in {store.name.partition("-")[0]: store for store in stores}.values():
        os.utime(store)
