"""Guards every Python process that has this folder on its PYTHONPATH."""

import importlib.util
import sys
from pathlib import Path

# By path, since `tests` need not be importable where the process runs. A pytest worker finds it by this name.
spec = importlib.util.spec_from_file_location("tests.standin.routing", Path(__file__).parent.parent / "routing.py")
routing = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(routing)
routing.install()
