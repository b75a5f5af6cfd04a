"""The process of the worker that `afterbell up` runs: `python -m flows.service.worker_process POOL`."""

import asyncio
import os
import sys

from flows.service.processes import descendants, kill_all, on_parent_exit

# A run asked for by hand should start at once.
POLL_SECONDS = "2"


def stop() -> None:
    # Prefect's own shutdown waits for the runs, and can take minutes.
    kill_all(descendants())
    os._exit(0)


def main(pool: str) -> None:
    on_parent_exit(stop)
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", POLL_SECONDS)
    from prefect.workers.process import ProcessWorker

    asyncio.run(ProcessWorker(work_pool_name=pool, name="afterbell").start(printer=lambda *_, **__: None))


if __name__ == "__main__":
    main(*sys.argv[1:])
