"""Where pipelines live."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

from storage.errors import SettingsError

SETTINGS_FILE = "afterbell.toml"
DEMO = "demo"


def find_home(home: str | Path | None = None) -> Path:
    return Path(home or os.environ.get("AFTERBELL_HOME") or user_data_path("afterbell", False)).expanduser().resolve()


def pipeline_folder(name: str, home: Path) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise SettingsError(f"{name!r} can't name a pipeline: use up to 64 letters, digits, - and _.")
    return home / name
