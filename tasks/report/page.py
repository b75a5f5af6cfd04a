"""Fills the report's templates, so that users' text stays text and the page can load nothing."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import xxhash
from jinja2 import DictLoader, Environment, StrictUndefined

from tasks.report.packing import Json
from tasks.wording import long_day

FOLDER = Path(__file__).parent / "web"
STYLES = ("theme", "layout", "tables", "charts", "print")
# They share one scope, and each uses only those before it.
SCRIPTS = (
    *("dom", "format", "state", "export", "axes", "readout", "chart"),
    *("freshness", "forecasts", "ticker", "scores", "evidence", "account", "clusters", "main"),
)


@dataclass(frozen=True)
class Assets:
    """The templates, styles and scripts. They are an argument of the stage, so an edit to one reruns it."""

    templates: dict[str, str] = field(repr=False)
    style: str = field(repr=False)
    script: str = field(repr=False)

    @classmethod
    def load(cls, folder: Path = FOLDER) -> Assets:
        def read(*paths: str) -> str:
            return "\n".join((folder / path).read_text("utf-8") for path in paths)

        return cls(
            {path.name: path.read_text("utf-8") for path in sorted(folder.glob("templates/*.html"))},
            read("uplot/uPlot.min.css", *(f"styles/{name}.css" for name in STYLES)),
            f"/* uPlot\n{read('uplot/LICENSE')}*/\n"
            + read("uplot/uPlot.iife.min.js", *(f"scripts/{name}.js" for name in SCRIPTS)),
        )

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(json.dumps([self.templates, self.style, self.script]).encode())


def render_page(content: Json, assets: Assets) -> str:
    policy = (
        f"default-src 'none'; script-src {_hash_source(assets.script)}; style-src {_hash_source(assets.style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment(tuple(assets.templates.items())).get_template("page.html")
    return page.render(content, assets=assets, policy=policy)


@lru_cache(maxsize=1)
def _environment(templates: tuple[tuple[str, str], ...]) -> Environment:
    """Kept, since compiling the templates takes as long as the rest of a small report."""
    environment = Environment(
        loader=DictLoader(dict(templates)),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "allow_nan": False, "separators": (",", ":")}
    environment.filters |= {"long_day": long_day, "grouped": "{:,}".format}
    return environment


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
