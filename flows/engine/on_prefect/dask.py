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
    is_local = cluster.startswith("local")
    # A worker that joins after they are counted gets no lane, so a local cluster is waited for whole.
    awaited = (int(cluster.partition(":")[2] or 0) or dask.system.CPU_COUNT) if is_local else 1
    with ExitStack() as stack:
        if is_local:
            runner = DaskTaskRunner(cluster=stack.enter_context(_local_cluster(awaited)))
        else:
            runner = DaskTaskRunner(address=cluster, client_kwargs={"timeout": CONNECT_SECONDS})
        stack.enter_context(runner)
        try:
            client = runner.client
            client.wait_for_workers(awaited, FIRST_WORKER_SECONDS)
        except OSError as error:
            raise SettingsError(f"dask.cluster: {cluster} can't be reached, or has no workers: start it.") from error
        client.register_plugin(ShowProgress())
        if is_local:
            client.run(gc.set_threshold, *gc.get_threshold())
            stack.callback(client.run, _flush_worker, on_error="ignore")
        yield runner, len(client.nthreads())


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
