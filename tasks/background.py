"""Work on other threads."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

THREAD_NAME = "afterbell background call"
# More would only wait for the GIL, each holding arrays of its own.
MAX_THREADS = 4


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Starts `work` on a daemon thread, since an executor's would hold up the process's exit."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    return future


def core_pool() -> ThreadPoolExecutor:
    """Threads for work that is mostly NumPy's or Arrow's. Each keeps the memory that it frees, so reuse the pool."""
    # Arrow's count heeds OMP_NUM_THREADS, by which Dask gives each worker a single core.
    from pyarrow import cpu_count

    return ThreadPoolExecutor(min(cpu_count(), MAX_THREADS))


def on_cores[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with core_pool() as pool:
        return list(pool.map(work, items))
