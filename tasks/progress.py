"""How long work reports progress without knowing who is watching."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

Advance = Callable[[int], None]


class Watcher(Protocol):
    def __call__(self, label: str, total: int, stack: ExitStack) -> Advance:
        """Start showing a piece of work; `stack` closes when it ends."""


_watchers: list[Watcher] = []


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    with ExitStack() as stack:
        listeners = [watcher(label, total, stack) for watcher in _watchers]

        def advance(steps: int) -> None:
            for listener in listeners:
                listener(steps)

        yield advance
