"""A stage's cache key: its inputs' content, its settings, and the code that it runs."""

import json
import re
from collections.abc import Iterable
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path

import xxhash
from pydantic import BaseModel

SOURCE_ROOT = Path(__file__).parent.parent
COMMON_LIBRARIES = ("numpy", "pandas", "pyarrow")
OWN_IMPORT = re.compile(r"^\s*from ((?:tasks|storage)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def stage_key(module: str, libraries: Iterable[str], arguments: object) -> str:
    parts = [code_digest(module), [_version(name) for name in (*COMMON_LIBRARIES, *libraries)], arguments]
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, default=_identify, sort_keys=True).encode())


_version = cache(version)


def _identify(value: object) -> object:
    if digest := getattr(value, "digest", None):
        return digest
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, date | Path):
        return str(value)
    raise TypeError(f"A {type(value).__name__} can't be part of a cache key.")


@cache
def code_digest(module: str, package: str = "") -> str:
    """A digest of the module and of all of ours in `package` that it imports, at any depth, lazily or not."""
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name.startswith(package) and name not in sources:
            sources[name], imported = _read_module(name)
            pending += imported
    return xxhash.xxh3_128_hexdigest(json.dumps(sources, sort_keys=True).encode())


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    path = SOURCE_ROOT.joinpath(*name.split("."))
    if not path.with_suffix(".py").is_file():
        return "", []
    source = path.with_suffix(".py").read_text(encoding="utf-8")
    imported = []
    for parent, names in OWN_IMPORT.findall(source):
        imported += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return source, imported
