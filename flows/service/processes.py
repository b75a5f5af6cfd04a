"""Child processes that end with the command that started them, however it ends."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

GRACE_SECONDS = 3


def start_child(module: str, *arguments: object, cwd: Path, **options: Any) -> subprocess.Popen[str]:
    """Starts a module in a session of its own, so that Ctrl-C reaches only the parent, which stops it in turn."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, stdin=subprocess.PIPE, text=True, start_new_session=True, **options)


def stop_child(child: subprocess.Popen[str]) -> None:
    try:
        child.communicate(timeout=2 * GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def on_parent_exit(stop: Callable[[], object]) -> None:
    """Calls `stop` in a child once its input closes, as it does in `stop_child` and when the parent is killed."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()


def descendants(pid: int | None = None) -> list[psutil.Process]:
    try:
        return list(psutil.Process(pid).children(recursive=True))
    except psutil.NoSuchProcess:
        return []


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """Kills them at once. Every write is atomic, so nothing is gained by waiting for a stage to end."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
