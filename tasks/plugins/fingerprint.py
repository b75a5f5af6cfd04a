"""A digest of what one function does: its code, and whatever it reads from outside its arguments.

A file's digest would rerun all of a file's plug-ins when one is edited, and a notebook's have no file.
"""

import dis
import functools
import inspect
import sys
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import xxhash

from tasks.keys import INSTALL_FOLDERS, OWN_PACKAGES

# What Python notes in a class about where it was written, or keeps there for itself.
BOOKKEEPING = {"__module__", "__firstlineno__", "__dict__", "__weakref__", "_abc_impl", "__slotnames__"}
BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__", "__classdictcell__"}


def fingerprint(definition: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(_Walk().describe(definition, frozenset())).encode())


class _Walk:
    def __init__(self) -> None:
        self._open: list[int] = []

    def describe(self, value: Any, names: frozenset[str]) -> object:
        """`names` are those that the code which holds the value uses: of a module, only these attributes count."""
        if value is None or isinstance(value, str | bytes | int | float | complex):
            return value
        if id(value) in self._open:
            return "recursion"
        self._open.append(id(value))
        try:
            return self._describe(value, names)
        finally:
            self._open.pop()

    def _describe(self, value: Any, names: frozenset[str]) -> object:
        if isinstance(value, ModuleType):
            if not _is_users(value.__name__):
                return _release_of(value.__name__)
            return self.describe({name: vars(value)[name] for name in sorted(names & vars(value).keys())}, names)
        if isinstance(value, dict):
            return [(self.describe(key, names), self.describe(item, names)) for key, item in value.items()]
        if isinstance(value, list | tuple):
            return [self.describe(item, names) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item, names)) for item in value)
        if parts := _wrapped_by(value):
            return self.describe(parts, names)
        if isinstance(value, FunctionType) and _is_users(value.__globals__.get("__name__", "")):
            return self._function(value)
        if isinstance(value, type) and _is_users(value.__module__):
            members = {name: member for name, member in vars(value).items() if name not in BOOKKEEPING}
            annotations = get_annotations(value, format=Format.STRING)
            return value.__name__, self.describe([value.__bases__, members, annotations], names)
        if isinstance(value, type | FunctionType):
            closed_over = inspect.getclosurevars(value).nonlocals if isinstance(value, FunctionType) else {}
            return value.__qualname__, _release_of(value.__module__), self.describe(closed_over, names)
        if _is_users(type(value).__module__):
            return self.describe([type(value), getattr(value, "__dict__", None)], names)
        # A logger or a connection can't be pickled, and holds no figures.
        with suppress(Exception):
            return joblib.hash(value)
        return type(value).__qualname__

    def _function(self, function: FunctionType) -> object:
        codes = list(_nested(function.__code__))
        names = frozenset(name for code in codes for name in code.co_names)
        instructions = [instruction for code in codes for instruction in dis.get_instructions(code)]
        used = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        outside = {name: function.__globals__[name] for name in sorted(used & function.__globals__.keys())}
        cells = [_content(cell) for cell in function.__closure__ or ()]
        imported = list(_imported(instructions, function.__globals__.get("__package__")))
        constants = [[each for each in code.co_consts if not isinstance(each, CodeType)] for code in codes]
        read = [constants, outside, cells, imported, function.__defaults__, function.__kwdefaults__]
        return [(code.co_code, code.co_names, code.co_varnames) for code in codes], self.describe(read, names)


def _wrapped_by(value: Any) -> list[object]:
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    # As functools.cache, staticmethod and numba leave it. A user's own wrapper has it in its closure.
    if not isinstance(value, type | FunctionType) and (inner := inspect.getattr_static(value, "__wrapped__", None)):
        return [getattr(value, "__wrapped__", inner)]
    return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(instructions: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports when it runs. One that is missing is its own error to raise."""
    for level, statement in zip(instructions, instructions[2:], strict=False):
        if statement.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield import_module(resolve_name("." * (level.argval or 0) + statement.argval, package))


def _content(cell: Any) -> object:
    with suppress(ValueError):
        return cell.cell_contents
    return None


def _is_users(module: str) -> bool:
    package = module.partition(".")[0]
    if package in (*sys.stdlib_module_names, *OWN_PACKAGES, "flows", "afterbell"):
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    return package == "__main__" or not (file and INSTALL_FOLDERS & set(Path(file).parts))


def _release_of(module: str) -> tuple[str, str]:
    return module, str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
