import pytest

from tasks import keys


@pytest.mark.parametrize(
    ("upgraded", "is_kept"),
    [("numpy", False), ("pandas", False), ("pyarrow", False), ("jinja2", False), ("rich", True)],
)
def test_a_key_follows_the_libraries_that_compute_its_stage(monkeypatch, upgraded, is_kept):
    before, version = keys.stage_key("tasks.grid", ["jinja2"], []), keys._version
    monkeypatch.setattr(keys, "_version", lambda name: "99" if name == upgraded else version(name))
    assert (keys.stage_key("tasks.grid", ["jinja2"], []) == before) == is_kept
