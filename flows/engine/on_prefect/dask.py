"""Runs a flow's stages on Dask, over a folder that every worker sees at the same path."""

import asyncio
import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import LocalCluster, WorkerPlugin
from prefect_dask import DaskTaskRunner

from flows.engine.on_prefect.recording import flush_records, show_progress
from storage.errors import SettingsError
from tasks.progress import watched_by

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 600
# A local cluster's workers are already running when they are waited for.
JOIN_SECONDS, LOCAL_STARTS = 5, 5
LOCAL_CONFIG = {
    "distributed.worker.daemon": False,
    # Dask's value has every array mapped anew, which takes a quarter of the time. Each stage frees its memory anyway.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # With no dashboard to feed, these would only interrupt the work.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


class ShowProgress(WorkerPlugin):
    name = "afterbell-progress"

    def setup(self, worker: Any) -> None:
        self.watching = ExitStack()
        self.watching.enter_context(watched_by(show_progress))

    def teardown(self, worker: Any) -> None:
        self.watching.close()


@contextmanager
def on_dask(cluster: str) -> Iterator[tuple[DaskTaskRunner, int]]:
    """A task runner, and the number of its workers."""
    if cluster.startswith("local"):
        starting = _local_runner(int(cluster.partition(":")[2] or 0) or dask.system.CPU_COUNT)
    else:
        starting = _remote_runner(cluster)
    with starting as runner:
        runner.client.register_plugin(ShowProgress())
        yield runner, len(runner.client.nthreads())


@contextmanager
def _remote_runner(address: str) -> Iterator[DaskTaskRunner]:
    with DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS}) as runner:
        try:
            runner.client.wait_for_workers(1, FIRST_WORKER_SECONDS)
        except OSError as error:
            raise SettingsError(f"dask.cluster: {address} can't be reached, or has no workers: start it.") from error
        yield runner


@contextmanager
def _local_runner(workers: int) -> Iterator[DaskTaskRunner]:
    """A cluster that loses a worker as it starts is started again, since Dask doesn't replace that worker.

    This happens on a busy machine: Python's `ssl` can report one connection's broken pipe on the next that it reads.
    """
    for _ in range(LOCAL_STARTS):
        with _local_cluster(workers) as local, DaskTaskRunner(cluster=local) as runner, ExitStack() as stack:
            try:
                runner.client.wait_for_workers(workers, JOIN_SECONDS)
            except OSError:
                continue
            runner.client.run(gc.set_threshold, *gc.get_threshold())
            stack.callback(runner.client.run, _flush_worker, on_error="ignore")
            yield runner
            return
    raise SettingsError(f"dask.cluster: {workers} local workers won't start: ask for fewer, or leave it empty.")


async def _flush_worker() -> None:
    """Sends a worker's records from a thread: in Dask's event loop, Prefect would not wait for that."""
    await asyncio.to_thread(flush_records)


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    # Whoever reaches a scheduler can run code on it: loopback only, with keys made for this run.
    with (
        dask.config.set(LOCAL_CONFIG),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as local,
    ):
        yield local
