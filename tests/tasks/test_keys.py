import subprocess
import sys

import pytest

from tasks import keys


@pytest.mark.parametrize(
    ("upgraded", "is_kept"),
    [("numpy", False), ("pandas", False), ("pyarrow", False), ("jinja2", False), ("rich", True)],
)
def test_a_key_follows_the_libraries_that_compute_its_stage(monkeypatch, upgraded, is_kept):
    before, version = keys.stage_key("tasks.arrays.grid", ["jinja2"], []), keys._version
    monkeypatch.setattr(keys, "_version", lambda name: "99" if name == upgraded else version(name))
    assert (keys.stage_key("tasks.arrays.grid", ["jinja2"], []) == before) == is_kept


@pytest.mark.parametrize(
    "statement",
    [
        "import mine.helper",
        "import os, mine.helper as helper",
        "from . import helper",
        "from .helper import SIZE",
        "def late():\n  try:\n    from mine import (  # why (not)\n      helper,\n    )\n  finally: ...",
        "import sibling",
    ],
)
def test_a_key_follows_a_module_outside_the_package_and_whatever_that_imports(tmp_path, statement):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/stage.py").write_text(statement)
    (tmp_path / "sibling.py").write_text("from mine.helper import SIZE")

    def digest(helper, unused):
        (tmp_path / "mine/helper.py").write_text(helper)
        (tmp_path / "mine/unused.py").write_text(unused)
        code = "from tasks.keys import code_digest; print(code_digest('mine.stage'))"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    assert digest("SIZE = 1", "") == digest("SIZE = 1", "SIZE = 2") != digest("SIZE = 2", "")


def test_code_that_has_no_file_is_refused_and_never_hashed_as_empty():
    with pytest.raises(TypeError, match="no source file"):
        keys.code_digest("no_such_module")
