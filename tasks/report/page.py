"""Fills the templates, so that users' text stays text and the page can load nothing."""

import base64
import hashlib

from jinja2 import DictLoader, Environment, StrictUndefined

from tasks.report.assets import Assets
from tasks.report.packing import Json


def render_page(content: Json, assets: Assets) -> str:
    environment = Environment(
        loader=DictLoader(assets.templates),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "allow_nan": False, "separators": (",", ":")}
    environment.filters |= {"long_day": lambda day: f"{day:%A} {day.day} {day:%B %Y}", "grouped": "{:,}".format}
    policy = (
        f"default-src 'none'; script-src {_hash_source(assets.script)}; style-src {_hash_source(assets.style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("page.html").render(content, assets=assets, policy=policy)


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
