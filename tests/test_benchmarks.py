import ast
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent.parent / "benchmarks").glob("*.py"))
OWN_PACKAGES = ("afterbell", "flows", "tasks", "storage", "tests")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_what_a_benchmark_imports_from_the_project_exists(script):
    """Its other imports are rivals, which need not be installed."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in OWN_PACKAGES:
            exec(ast.unparse(node), {})
