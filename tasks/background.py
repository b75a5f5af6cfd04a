"""Work that the caller can stop waiting for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")
THREAD_NAME = "afterbell background call"


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Starts `work` on a daemon thread, since an executor's would hold up the process's exit."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    return future
