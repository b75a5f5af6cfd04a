"""The report's templates, styles and scripts. They are an argument of its stage, so an edit to one reruns it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

FOLDER = Path(__file__).parent / "web"
STYLES = ("theme", "layout", "tables", "charts")
# They share one scope, and each uses only those before it.
SCRIPTS = (
    *("dom", "format", "state", "axes", "readout", "chart"),
    *("freshness", "forecasts", "ticker", "scores", "evidence", "clusters", "main"),
)


@dataclass(frozen=True)
class Assets:
    templates: dict[str, str] = field(repr=False)
    style: str = field(repr=False)
    script: str = field(repr=False)

    @classmethod
    def load(cls, folder: Path = FOLDER) -> "Assets":
        return cls(
            {path.name: path.read_text("utf-8") for path in sorted(folder.glob("templates/*.html"))},
            "\n".join((folder / "styles" / f"{name}.css").read_text("utf-8") for name in STYLES),
            "\n".join((folder / "scripts" / f"{name}.js").read_text("utf-8") for name in SCRIPTS),
        )

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(json.dumps([self.templates, self.style, self.script]).encode())
