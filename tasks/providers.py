"""Calls to providers of prices, listings and news: their deadlines, their pace and their failures."""

import time
from collections.abc import Callable

from tasks.background import Result, in_background

LARGEST_BYTES = 20_000_000


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """The call's result, or TimeoutError.

    FinanceDataReader sets no timeouts, and a socket's timeout doesn't stop a reply that trickles. A call that is late
    is left behind on a daemon thread, so it must change nothing.
    """
    return in_background(call).result(seconds)


def get(url: str, timeout: float) -> tuple[bytes, str]:
    """The body and its content type, for what neither price library fetches."""
    import requests

    headers = {"User-Agent": "Mozilla/5.0 (compatible; afterbell)"}
    with requests.get(url, headers=headers, timeout=timeout, stream=True) as reply:
        reply.raise_for_status()
        body = bytearray()
        for block in reply.iter_content(1 << 16):
            body += block
            if len(body) > LARGEST_BYTES:
                raise ValueError(f"over {LARGEST_BYTES:,} bytes")
        return bytes(body), reply.headers.get("Content-Type", "")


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
