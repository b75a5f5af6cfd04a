import gc
import importlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks import keys


def forget_sources():
    """As a new process would have."""
    importlib.invalidate_caches()
    for function in (keys.code_digest, keys._read_module, keys._find_spec):
        function.cache_clear()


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
        "import os\n\ndef early(): ...\n\ndef late():\n  import sibling\n\nclass Last: ...",
        "import sibling\nTEXT = '''\n\ndef quoted(): ...'''",
    ],
)
def test_a_key_follows_a_module_outside_the_package_and_whatever_that_imports(tmp_path, monkeypatch, statement):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/stage.py").write_text(statement)
    (tmp_path / "sibling.py").write_text("from mine.helper import SIZE")

    def digest(helper, unused):
        (tmp_path / "mine/helper.py").write_text(helper)
        (tmp_path / "mine/unused.py").write_text(unused)
        forget_sources()
        return keys.code_digest("mine.stage")

    assert digest("SIZE = 1", "") == digest("SIZE = 1", "SIZE = 2") != digest("SIZE = 2", "")


def test_stages_that_start_together_get_the_same_key():
    def yield_to_other_threads(*_):
        time.sleep(0.001)

    def digest_at(depth):
        return digest_at(depth - 1) if depth else keys.code_digest("tasks.panel.jumps")

    forget_sources()
    gc.callbacks.append(yield_to_other_threads)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(digest_at, range(4)))) == 1
    finally:
        gc.callbacks.remove(yield_to_other_threads)


def test_code_that_has_no_file_is_refused_and_never_hashed_as_empty():
    with pytest.raises(TypeError, match="no source file"):
        keys.code_digest("no_such_module")
