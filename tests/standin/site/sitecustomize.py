"""Guards every Python process that has this folder on its PYTHONPATH."""

import importlib.util
from pathlib import Path

# By path, since `tests` need not be importable where the process runs.
spec = importlib.util.spec_from_file_location("afterbell_guard", Path(__file__).parent.parent / "routing.py")
routing = importlib.util.module_from_spec(spec)
spec.loader.exec_module(routing)
routing.install()
