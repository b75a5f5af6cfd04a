"""One run of a pipeline: what it was asked, and what it has to say."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
from prefect.logging import get_run_logger

from flows.config import Config
from flows.pipeline import Pipeline
from flows.runner import Runner
from flows.stages import check_stage_name
from storage.cache import StageCache
from storage.schemas.common import NOTES, notes_table
from storage.schemas.market import QUALITY
from storage.tables import Refs

# Another run of the pipeline may still hold references to what it used this recently.
PRUNE_GRACE_SECONDS = 6 * 3600


class Stopped(Exception):
    """The run has nothing more to do, and that is no failure."""


@dataclass
class Run:
    pipeline: Pipeline
    runner: Runner
    is_trial: bool
    until: str = ""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    own_notes: list[pa.Table] = field(default_factory=list)

    as_of: pd.Timestamp | None = None
    stopped: str = ""
    # The tables that the closing summary shows, and the files that it points to.
    results: Refs = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.pipeline.config

    def note(self, message: str) -> None:
        self.own_notes.append(notes_table([message]))

    def warn(self, message: str) -> None:
        self.own_notes.append(notes_table(warnings=[message]))

    def passed(self, stage: str) -> None:
        if stage == self.until:
            raise Stopped(f"Stopped after {stage}, as asked.")

    def notes(self) -> pd.DataFrame:
        """Every distinct note and warning so far, the run's own and its stages'."""
        return self._collect("notes", NOTES, self.own_notes)

    def quality(self) -> pd.DataFrame:
        """Every repair and exclusion that was known on the run's date."""
        rows = self._collect("quality", QUALITY, [])
        return rows if self.as_of is None else rows[~(rows["known_on"].fillna(rows["date"]) > self.as_of)]

    def _collect(self, name: str, schema: pa.Schema, own: list[pa.Table]) -> pd.DataFrame:
        refs = dict.fromkeys(step.outputs[name] for step in self.runner.steps if name in step.outputs)
        tables = [schema.empty_table(), *own, *(ref.arrow() for ref in refs if ref.rows)]
        rows: pd.DataFrame = pa.concat_tables(tables).to_pandas().drop_duplicates(ignore_index=True)
        return rows


@contextmanager
def running(pipeline: Pipeline, is_trial: bool, until: str = "") -> Iterator[Run]:
    """The frame of a flow: a run that may stop early, logs its notes, and prunes the cache."""
    check_stage_name(until)
    cache = StageCache(pipeline.folder / "cache")
    run = Run(pipeline, Runner(cache), is_trial, until)
    try:
        yield run
    except Stopped as stop:
        run.stopped = str(stop)
        get_run_logger().info(run.stopped)
    finally:
        # Also after a failure, which a full disk may have caused.
        with suppress(OSError):
            limits = pipeline.config.cache
            cache.prune(
                limits.max_gb * 1e9, limits.max_days, min(run.now.timestamp(), time.time() - PRUNE_GRACE_SECONDS)
            )
    for is_warning, message in run.notes().itertuples(index=False):
        (get_run_logger().warning if is_warning else get_run_logger().info)(message)
