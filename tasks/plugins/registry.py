"""A user's own features and models: how they are declared, found by name, and called."""

import inspect
import re
import sys
import threading
import traceback
from annotationlib import Format
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import xxhash

from storage.errors import AfterbellError, PluginError
from tasks.keys import INSTALL_FOLDERS
from tasks.wording import one_line

Kind = Literal["feature", "model"]
Declared = dict[tuple[Kind, str], Callable[..., Any]]

NAME = r"[^\W\d]\w{0,63}"
OWN_SOURCE = Path(__file__).parents[1]

# Those of the caller's own code. While a file loads, its declarations go to a table of its own.
_declared: list[Declared] = [{}]
_files: dict[Path, tuple[bytes, Declared]] = {}
_loading = threading.RLock()


def declare(kind: Kind, definition: Callable[..., Any], taken: Collection[str]) -> None:
    """`taken` are the names of the built-in ones."""
    name = getattr(definition, "__name__", "")
    if not (callable(definition) and re.fullmatch(NAME, name)):
        raise PluginError(f"afterbell.{kind} needs a function with a name: write @afterbell.{kind} above a def.")
    if name in taken:
        raise PluginError(f"There is a built-in {kind} called {name}: give yours another name.")
    with _loading:
        _declared[-1][kind, name] = definition


@dataclass(frozen=True)
class Plugin:
    kind: Kind
    name: str
    digest: str
    definition: Callable[..., Any] = field(compare=False, repr=False)
    # None for one that the caller's own code declared.
    file: Path | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads it from its file."""
        return _load_again, (self.kind, self.name, self.digest, self.file)

    def __deepcopy__(self, memo: object) -> Plugin:
        return self

    @property
    def takes_arguments(self) -> bool:
        parameters = inspect.signature(self.definition, annotation_format=Format.STRING).parameters.values()
        return any(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)

    def error(self, problem: str) -> PluginError:
        return PluginError(f"The {self.kind} {self.name} ({self._place()}) {problem}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Makes any failure one line that names the plug-in, and the line of the user's own code where it happened."""
        try:
            yield
        except AfterbellError:
            raise
        except Exception as error:
            place = _last_users_line(error) or self._place()
            raise PluginError(f"The {self.kind} {self.name} failed at {place}: {_described(error)}.") from error

    def _place(self) -> str:
        function = inspect.unwrap(self.definition.__init__ if inspect.isclass(self.definition) else self.definition)
        code = getattr(function, "__code__", None)
        return f"{code.co_filename}, line {code.co_firstlineno}" if code else str(self.file or "your code")


def plugin_names(kind: Kind, files: list[Path]) -> list[str]:
    return [name for table in (_declared[0], *map(_load, files)) for own_kind, name in table if own_kind == kind]


def find_plugin(kind: Kind, name: str, files: list[Path]) -> Plugin | None:
    """The caller's own code comes first, then the last file that has it."""
    from tasks.plugins.fingerprint import fingerprint

    for file, table in [(None, _declared[0]), *((file, _load(file)) for file in reversed(files))]:
        if definition := table.get((kind, name)):
            return Plugin(kind, name, fingerprint(definition), definition, file)
    return None


def _load(file: Path) -> Declared:
    """Runs the file once for each content. Modules in its folder can be imported, and can shadow nothing."""
    with _loading:
        try:
            content = file.read_bytes()
        except OSError as error:
            raise PluginError(f"plugins: {file} can't be read ({error.strerror}): check the path.") from error
        if file not in _files or _files[file][0] != content:
            # The name is the same in every process, so that a fitted model's class is found again.
            module = ModuleType(f"afterbell_plugin_{xxhash.xxh32_hexdigest(file.name.encode())}")
            module.__file__, sys.modules[module.__name__] = str(file), module
            if str(file.parent) not in sys.path:
                sys.path.append(str(file.parent))
            _declared.append({})
            try:
                exec(compile(decode_source(content), file, "exec", dont_inherit=True), vars(module))
                _files[file] = content, _declared[-1]
            except Exception as error:
                place = _last_users_line(error) or f"{file}, line {getattr(error, 'lineno', 1)}"
                raise PluginError(f"plugins: loading failed at {place}: {_described(error)}.") from error
            finally:
                _declared.pop()
        return _files[file][1]


def _load_again(kind: Kind, name: str, digest: str, file: Path | None) -> Plugin:
    if not (file and (definition := _load(file).get((kind, name)))):
        raise PluginError(f"The {kind} {name} can't be sent to another process: put it in a file that `plugins` names.")
    return Plugin(kind, name, digest, definition, file)


def _last_users_line(error: Exception) -> str:
    def is_users(frame: traceback.FrameSummary) -> bool:
        path = Path(frame.filename)
        is_installed = INSTALL_FOLDERS & set(path.parts) or path.is_relative_to(Path(traceback.__file__).parent)
        # Compiled code names its source by a relative path.
        is_compiled = path.suffix in (".pyx", ".pxi") or frame.filename.startswith("<frozen")
        return not (is_installed or is_compiled or path.is_relative_to(OWN_SOURCE))

    frames = [*filter(is_users, traceback.extract_tb(error.__traceback__))]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {one_line(error)}"
