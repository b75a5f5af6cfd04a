"""Deadlines and pacing for calls to providers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """The call's result, or TimeoutError.

    FinanceDataReader sets no timeouts, and a socket's timeout doesn't stop a reply that trickles. A call that is late
    is left behind on a daemon thread, so it must change nothing.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="provider call", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"no reply in {seconds:g} s")
    return outcome.result()


def describe_failure(error: Exception) -> str:
    """A short cause that is the same for every ticker, without the URL, which may hold a key."""
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    if status and status >= 400:
        return f"HTTP {status}"
    if isinstance(error, OSError):
        return "no reply in time" if "Timeout" in type(error).__name__ else "no connection"
    return f"an unreadable reply ({type(error).__name__})"


class Pacer:
    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next = 0.0

    def wait(self) -> None:
        if (delay := self._next - time.monotonic()) > 0:
            time.sleep(delay)
        self._next = time.monotonic() + self._interval
