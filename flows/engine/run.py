"""One run of a pipeline: what it was asked, where its stages run, and what it has to say."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import wraps
from typing import Concatenate
from uuid import UUID, uuid4

import pandas as pd
import pyarrow as pa

from flows.config import Config
from flows.config.layers import Pipeline, RunKind
from flows.engine.housekeeping import marked_alive, tidy
from flows.engine.results import Results
from flows.engine.runner import Executor, InlineExecutor, Runner, Stopped
from storage.cache import StageCache
from storage.notes import Note, read_notes
from storage.schemas.common import NOTES
from storage.schemas.market import QUALITY
from storage.trials import check_label


@dataclass(frozen=True)
class Run:
    pipeline: Pipeline
    kind: RunKind
    runner: Runner
    label: str = ""
    id: UUID = field(default_factory=uuid4)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    results: Results = field(default_factory=Results)
    own_notes: list[Note] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.pipeline.config

    @property
    def is_trial(self) -> bool:
        return self.kind != "published"

    def labelled(self, label: str) -> Run:
        """The same run, adding `label` to the names of its task runs."""
        return replace(self, runner=self.runner.labelled(label))

    def notes(self) -> list[Note]:
        """Every distinct note and warning so far, the run's own and its stages'."""
        notes = [*self.own_notes, *read_notes(self._collect("notes", NOTES))]
        return list({note.subject(): note for note in notes}.values())

    def quality(self) -> pd.DataFrame:
        """Every repair and exclusion that was known on the run's date."""
        rows: pd.DataFrame = self._collect("quality", QUALITY).to_pandas().drop_duplicates(ignore_index=True)
        if (as_of := self.results.as_of) is None:
            return rows
        # A run of bad bars that has begun is listed, but not when it would end.
        has_ended = rows["last_date"] <= as_of
        rows = rows.assign(last_date=rows["last_date"].where(has_ended), length=rows["length"].where(has_ended))
        return rows[~(rows["known_on"].fillna(rows["date"]) > as_of)]

    def _collect(self, name: str, schema: pa.Schema) -> pa.Table:
        refs = dict.fromkeys(done.outputs[name] for done in self.runner.completed if name in done.outputs)
        return pa.concat_tables([schema.empty_table(), *(ref.arrow() for ref in refs if ref.rows)])


def step[**Arguments, Result](
    work: Callable[Concatenate[Run, Arguments], Result],
) -> Callable[Concatenate[Run, Arguments], Result]:
    """Marks a function as the box of the diagram that has its name, so that a run can stop before it."""

    @wraps(work)
    def entered(run: Run, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        run.runner.enter(work.__name__)
        return work(run, *args, **kwargs)

    return entered


@contextmanager
def running(
    pipeline: Pipeline, kind: RunKind, executor: Executor, run_id: UUID, until: str, label: str
) -> Iterator[Run]:
    """A run that may stop early. However it ends, it tidies the disk."""
    check_label(label)
    folder, started = pipeline.folder, time.time()
    run = Run(pipeline, kind, Runner(StageCache(folder / "cache"), executor, until), label, run_id)
    with marked_alive(folder, run_id, started):
        try:
            yield run
        except Stopped as stop:
            run.results.stopped = str(stop)
        finally:
            with suppress(OSError):
                tidy(folder, run.runner.cache, pipeline.config.cache, started)


@contextmanager
def running_inline(pipeline: Pipeline, kind: RunKind, until: str = "", label: str = "") -> Iterator[Run]:
    """A run in the caller's process. What it and its libraries set for the whole process is put back afterward."""
    environment, levels = dict(os.environ), {name: logger.level for name, logger in _loggers().items()}
    torch_threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
    try:
        with running(pipeline, kind, InlineExecutor(), uuid4(), until, label) as run:
            yield run
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
        if hardware := sys.modules.get("tasks.hardware"):
            sys.modules["torch"].set_num_threads(torch_threads or hardware.DEFAULT_THREADS)


def _loggers() -> dict[str, logging.Logger]:
    known = {"": logging.root, **logging.root.manager.loggerDict}
    return {name: logger for name, logger in known.items() if isinstance(logger, logging.Logger)}
