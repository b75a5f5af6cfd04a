"""The trials: a folder for each run that published nothing, with its label and its settings."""

import json
import re
import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from storage.atomic import replacing
from storage.errors import SettingsError, StoreError

FORMAT = 1
DESCRIPTION, SETTINGS = "trial.json", "settings.toml"
# An unlabelled trial is named for its dates, and for a digest of its settings.
UNLABELLED = re.compile(r"(?:(backtest|signal)_(\d{4}-\d\d-\d\d)_)?(\d{4}-\d\d-\d\d)(_fit-once)?_[0-9a-f]{8}")
LABEL = re.compile(r"\w([\w.+= -]{0,62}[\w+=-])?")


@dataclass(frozen=True)
class Description:
    label: str
    # backtest, signal or night.
    kind: str
    start: str
    end: str
    fit_once: bool
    # The keys of what the run set, over its pipeline's own settings.
    overridden: list[str] = field(default_factory=list)
    # Digests of the forecasting code, and of each plug-in.
    code: dict[str, str] = field(default_factory=dict)

    def folder_name(self, settings_hash: str) -> str:
        dates = self.end if self.kind == "night" else f"{self.kind}_{self.start}_{self.end}"
        return self.label or "_".join([dates, *(["fit-once"] if self.fit_once else []), settings_hash[:8]])


@dataclass(frozen=True)
class Trial:
    folder: Path
    description: Description
    # Empty for a trial of a release that saved none.
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name


def check_label(label: str) -> None:
    if label and (not LABEL.fullmatch(label) or UNLABELLED.fullmatch(label)):
        raise SettingsError(f"{label!r} can't be a label: use up to 64 letters, digits, spaces and . + = - _.")


@dataclass(frozen=True)
class TrialStore:
    root: Path

    @classmethod
    def of(cls, pipeline_folder: Path) -> TrialStore:
        return cls(pipeline_folder / "trials")

    def begin(self, description: Description, settings: dict[str, Any], settings_hash: str, files: list[str]) -> Path:
        """A trial's folder, without those of an earlier trial's `files` that would be mixed with its own."""
        folder = self.root / description.folder_name(settings_hash)
        for name in files:
            (folder / name).unlink(missing_ok=True)
        texts = {SETTINGS: tomlkit.dumps(settings), DESCRIPTION: json.dumps({"format": FORMAT, **asdict(description)})}
        for name, text in texts.items():
            with replacing(folder / name) as partial:
                partial.write_text(text, encoding="utf-8")
        return folder

    def trials(self) -> list[Trial]:
        """Every trial, oldest first."""
        folders = sorted(self.root.glob("*/"), key=lambda folder: folder.stat().st_mtime_ns)
        return [trial for folder in folders if (trial := self._read(folder))]

    def unlabelled(self) -> list[Path]:
        """The trials that may be pruned. A release that promised to keep its trials wrote no description."""
        return [path.parent for path in self.root.glob(f"*/{DESCRIPTION}") if UNLABELLED.fullmatch(path.parent.name)]

    def _read(self, folder: Path) -> Trial | None:
        if not (folder / DESCRIPTION).exists():
            if not (name := UNLABELLED.fullmatch(folder.name)):
                return None
            return Trial(folder, Description("", name[1] or "night", name[2] or name[3], name[3], bool(name[4])), {})
        try:
            described = json.loads((folder / DESCRIPTION).read_bytes())
            if described.pop("format") > FORMAT:
                raise StoreError(f"{folder} is of a later format: upgrade afterbell.")
            return Trial(folder, Description(**described), tomllib.loads((folder / SETTINGS).read_text("utf-8")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{folder} can't be read ({error}): move it away.") from error
