"""Calls to providers of prices, listings and news: their deadlines, their pace and their failures."""

import math
import time
from collections.abc import Callable
from http import HTTPStatus

from storage.errors import SourceError
from tasks.background import in_background

MAX_REPLY_BYTES = 20_000_000
# At the default rate, this still fetches all of Tokyo in a little over two hours.
MAX_SLOWDOWN = 8


def within[Result](seconds: float, call: Callable[[], Result]) -> Result:
    """The call's result, or TimeoutError.

    FinanceDataReader sets no timeouts, and a socket's timeout doesn't stop a reply that trickles. A call that is late
    is left behind on a daemon thread, so it must change nothing.
    """
    return in_background(call).result(seconds)


def get(url: str, timeout: float, max_bytes: int = MAX_REPLY_BYTES) -> tuple[bytes, str]:
    """The body and its content type, for what neither price library fetches."""
    import requests

    headers = {"User-Agent": "Mozilla/5.0 (compatible; afterbell)"}
    with requests.get(url, headers=headers, timeout=timeout, stream=True) as reply:
        reply.raise_for_status()
        body = bytearray()
        for block in reply.iter_content(1 << 16):
            body += block
            if len(body) > max_bytes:
                raise SourceError(f"a reply over the limit of {max_bytes:,} bytes")
        return bytes(body), reply.headers.get("Content-Type", "")


def http_status(error: Exception) -> int | None:
    if type(error).__name__ == "YFRateLimitError":
        return HTTPStatus.TOO_MANY_REQUESTS
    return getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)


def is_rate_limit(error: Exception) -> bool:
    return http_status(error) == HTTPStatus.TOO_MANY_REQUESTS


def describe_failure(error: Exception) -> str:
    """A short cause that is the same for every ticker, without the URL, which may hold a key."""
    if isinstance(error, SourceError):
        return str(error)
    if is_rate_limit(error):
        return "rate limited (HTTP 429)"
    if (status := http_status(error)) and status >= HTTPStatus.BAD_REQUEST:
        return f"HTTP {status}"
    if isinstance(error, OSError):
        return "no reply in time" if "Timeout" in type(error).__name__ else "no connection"
    return f"an unreadable reply ({type(error).__name__})"


class Pacer:
    """Spaces requests out, to `per_second` divided by `slowdown`."""

    def __init__(self, per_second: float, slowdown: int = 1) -> None:
        self.slowdown = slowdown
        self._interval = 1 / per_second
        self._last = -math.inf

    def wait(self) -> None:
        if (delay := self._last + self._interval * self.slowdown - time.monotonic()) > 0:
            time.sleep(delay)
        self._last = time.monotonic()

    def halve_rate(self) -> None:
        self.slowdown = min(2 * self.slowdown, MAX_SLOWDOWN)
