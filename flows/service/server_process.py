"""The server's process: `python -m flows.service.server_process PORT full|temporary`, in its folder.

It prints its port, and later "ready"; or, in place of either, what went wrong.
"""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvicorn
from filelock import FileLock

from flows.service.processes import on_parent_exit
from flows.service.server import HOST, ServerFolder

DATABASE = Path("prefect.db")
UNFINISHED = Path("prefect.db.unfinished")
MIGRATED_TO = Path("prefect.db.version")
DATABASE_VARIABLES = ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL")
# A temporary server only keeps records, and may share the database with others: it must not act on schedules.
FULL_SERVICES = (
    *("SCHEDULER", "LATE_RUNS", "FOREMAN", "TRIGGERS", "REPOSSESSOR"),
    *("CANCELLATION_CLEANUP", "PAUSE_EXPIRATIONS", "CLEANUP_RECONCILER"),
)


def configure(port: int, is_temporary: bool) -> None:
    folder = ServerFolder(Path.cwd())
    folder.isolate_prefect()
    # Whoever reaches the API can have the worker run commands, so nothing in the environment relaxes these.
    os.environ.update(
        PREFECT_SERVER_API_AUTH_STRING=folder.password,
        PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED="true",
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=f"http://{HOST}:{port}",
    )
    defaults = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(Path("ui").absolute()),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    }
    os.environ.update(defaults | dict(os.environ))
    if is_temporary:
        os.environ.update({f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in FULL_SERVICES})
        os.environ.update(PREFECT_SERVER_UI_ENABLED="false", PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false")
        # Or it would note the blocks as registered, and the full server would offer none.
        os.environ.update(PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false")


@contextmanager
def migrating() -> Iterator[None]:
    """One server at a time prepares the database, and only if Prefect's version has changed."""
    with FileLock("migration.lock"):
        if any(os.environ.get(name) for name in DATABASE_VARIABLES):
            yield
            return
        if UNFINISHED.exists() or not DATABASE.exists():
            # Its creation was cut short, so it holds no runs.
            UNFINISHED.touch()
            for leftover in (MIGRATED_TO, DATABASE, Path(f"{DATABASE}-wal"), Path(f"{DATABASE}-shm")):
                leftover.unlink(missing_ok=True)
        is_current = MIGRATED_TO.exists() and MIGRATED_TO.read_text() == version("prefect")
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = str(not is_current)
        yield
        UNFINISHED.unlink(missing_ok=True)
        if not is_current:
            MIGRATED_TO.write_text(version("prefect"))


def make_app(is_temporary: bool) -> object:
    from prefect.server.api.server import create_app

    logging.getLogger("docket.worker").addFilter(is_worth_logging)
    app = create_app()
    if not is_temporary:
        from flows.service.reports import report_route

        # Before the UI's own pages, which answer every other address.
        app.router.routes.insert(0, report_route(Path.cwd().parent, ServerFolder(Path.cwd()).password))
    return app


def is_worth_logging(record: logging.LogRecord) -> bool:
    """False for a background service that found SQLite busy, since it tries again on its next round."""
    return not (record.exc_info and "database is locked" in str(record.exc_info[1]))


async def serve(listener: socket.socket, is_temporary: bool) -> None:
    app = partial(make_app, is_temporary)
    server = uvicorn.Server(uvicorn.Config(app, factory=True, log_level="error", timeout_graceful_shutdown=1))
    on_parent_exit(lambda: setattr(server, "should_exit", True) if server.started else os._exit(0))
    with migrating():
        # Starting allocates much and frees little, so collecting meanwhile is wasted time.
        gc.disable()
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started:
            await asyncio.wait([serving], timeout=0.02)
            if serving.done():
                sys.exit(1)
        gc.freeze()
        gc.enable()
    print("ready", flush=True)
    await serving


def main(port: str, kind: str) -> None:
    try:
        listener = socket.create_server((HOST, int(port)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(listener.getsockname()[1], flush=True)
        configure(listener.getsockname()[1], is_temporary=kind == "temporary")
        asyncio.run(serve(listener, is_temporary=kind == "temporary"))
    except OSError as error:
        print(os.strerror(error.errno) if error.errno else error, flush=True)
    except SystemExit:
        print(f"its database can't be opened. Free some disk space, or move {DATABASE.absolute()} away.", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
