"""A home folder's own Prefect server, as the commands see it. Prefect is not imported here."""

import os
import secrets
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from filelock import FileLock

from flows.service.processes import start_child, stop_child
from storage.atomic import is_held, replacing
from storage.errors import AfterbellError

HOST = "127.0.0.1"


class ServerError(AfterbellError):
    """Prefect's server can't be started or reached."""


@dataclass(frozen=True)
class ServerFolder:
    """HOME/.prefect, which only its owner can enter: it holds the password and the database."""

    path: Path

    @classmethod
    def of(cls, home: Path) -> Self:
        path = home / ".prefect"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.chmod(0o700)
        return cls(path)

    @property
    def password(self) -> str:
        path = self.path / "password"
        with FileLock(self.path / "password.lock"):
            if not path.exists():
                with replacing(path) as partial:
                    partial.touch(0o600)
                    partial.write_text(f"afterbell:{secrets.token_urlsafe(24)}")
        return path.read_text().strip()

    @property
    def up_lock(self) -> FileLock:
        """Held by `afterbell up` for as long as it lives."""
        return FileLock(self.path / "up.lock")

    @property
    def port_file(self) -> Path:
        """Written by `afterbell up` once it is ready."""
        return self.path / "up.port"

    def up_port(self) -> int | None:
        """The port of a living `up`, if any. One left by an `up` that was killed may be someone else's by now."""
        try:
            return int(self.port_file.read_text()) if is_held(self.up_lock) else None
        except FileNotFoundError:
            return None

    def client_variables(self, port: int) -> dict[str, str]:
        # A proxy would be sent the password.
        direct = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
        return {
            "PREFECT_API_URL": f"http://{HOST}:{port}/api",
            "PREFECT_API_AUTH_STRING": self.password,
            "no_proxy": ",".join(dict.fromkeys(filter(None, [*direct, HOST]))),
        }

    def isolate_prefect(self) -> None:
        """Shuts out the Prefect profile of the user, which may name another server or database."""
        for name in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH", "PREFECT_API_KEY", "PREFECT_API_URL"):
            os.environ.pop(name, None)
        os.environ["PREFECT_HOME"] = str(self.path)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    port: int
    errors: IO[str] | None

    @classmethod
    def start(cls, folder: ServerFolder, port: int, is_temporary: bool) -> Self:
        """Starts a server, and returns once its port is bound, so that the caller's imports overlap with its own."""
        errors = tempfile.TemporaryFile("w+") if is_temporary else None  # noqa: SIM115
        kind = "temporary" if is_temporary else "full"
        process = start_child(
            "flows.service.server_process", port, kind, cwd=folder.path, stdout=subprocess.PIPE, stderr=errors
        )
        assert process.stdout
        if not (reply := process.stdout.readline().strip()).isdigit():
            stop_child(process)
            raise ServerError(f"Prefect's server can't listen on port {port}: {reply}. Choose another with --port.")
        return cls(process, int(reply), errors)

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        if (reply := self.process.stdout.readline().strip()) != "ready":
            raise ServerError(f"Prefect's server did not start: {reply or self._last_error()}")

    def stop(self) -> None:
        stop_child(self.process)
        if self.errors:
            self.errors.close()

    def _last_error(self) -> str:
        if not self.errors:
            return "its error is above."
        self.errors.seek(0)
        return self.errors.read().strip().rpartition("\n")[2] or "it was killed."
