"""A stage's cache key: its inputs' content, its settings, and the code that it runs."""

import ast
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import version
from importlib.util import decode_source, resolve_name
from pathlib import Path

import xxhash
from pydantic import BaseModel

COMMON_LIBRARIES = ("numpy", "pandas", "pyarrow")
OWN_PACKAGES = ("tasks", "storage")
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
DEFINITION = re.compile(r"\n\n(def |class |@)")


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
def code_digest(module: str, within: str | tuple[str, ...] = "") -> str:
    """A digest of a module's source, and of all that it imports at any depth, lazily or not, libraries aside.

    `within` limits the imports that are followed to those whose names start so.
    """
    if not _find_source(module):
        raise TypeError(f"{module} has no source file, so a change to it could not be noticed.")
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources and (path := _find_source(name)):
            sources[name], imported = _read_module(name, path)
            pending += [other for other in imported if other.startswith(within) and not _is_library(other, module)]
    return xxhash.xxh3_128_hexdigest(json.dumps(sources, sort_keys=True).encode())


def _is_library(name: str, importer: str) -> bool:
    """Whether the module is installed, and neither afterbell's nor of the importer's own package."""
    package = name.partition(".")[0]
    if package in (*OWN_PACKAGES, importer.partition(".")[0]):
        return False
    if package in sys.stdlib_module_names or not (spec := _find_spec(package)):
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(INSTALL_FOLDERS & set(Path(place).parts) for place in places)


def _find_source(name: str) -> Path | None:
    # A script that was run, and not imported, has a file and no spec.
    file = getattr(sys.modules.get(name), "__file__", None) or getattr(_find_spec(name), "origin", None)
    return Path(file) if file and file.endswith(".py") else None


@cache
def _find_spec(name: str) -> ModuleSpec | None:
    """Where `import name` would look. Unlike importlib.util.find_spec, this runs no package on the way."""
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec
    if not (parent := name.rpartition(".")[0]):
        return PathFinder.find_spec(name)
    folders = getattr(_find_spec(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(name, list(folders)) if folders else None


@cache
def _read_module(name: str, path: Path) -> tuple[str, list[str]]:
    source = decode_source(path.read_bytes())
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return source, list(_imports(_parse_through_imports(source), package))


def _parse_through_imports(source: str) -> ast.Module:
    """The module as far as its last import, which in most is a tenth of it. Every command parses hundreds."""
    if end := DEFINITION.search(source, source.rfind("import") + 1):
        with suppress(SyntaxError):  # that was inside a string
            return ast.parse(source[: end.start()])
    return ast.parse(source)


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """Every name that could be a module which the statements under `node` import."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            parent = resolve_name("." * child.level + (child.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in child.names))
        elif not isinstance(child, ast.expr):
            yield from _imports(child, package)
