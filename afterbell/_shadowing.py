"""Refuses to start where a user's own module would be imported in place of one of afterbell's packages."""

from importlib.util import find_spec
from pathlib import Path

for _package in ("flows", "tasks", "storage"):
    _spec, _own = find_spec(_package), Path(__file__).resolve().parents[1] / _package
    if _spec and _spec.origin and Path(_spec.origin).resolve().parent != _own:
        raise ImportError(
            f"{_spec.origin} shadows afterbell's own `{_package}` package: rename it, or start Python elsewhere."
        )
