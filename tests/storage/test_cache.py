import os
import time

import pyarrow as pa
import pytest

from storage.atomic import replacing
from storage.cache import prune
from storage.errors import StoreError
from storage.versioned import read_versioned, write_versioned

TABLE = pa.table({"ticker": ["NA", "005930"], "value": [1.0, 2.0]})


def test_equal_content_has_one_digest_however_it_was_chunked(cache):
    whole, _ = cache.put("stage", "a", {"rows": TABLE})
    pieces, _ = cache.put("stage", "b", {"rows": pa.concat_tables([TABLE[:1], TABLE[1:]])})
    assert whole["rows"].digest == pieces["rows"].digest
    assert cache.get("stage", "b")["rows"].arrow() == TABLE


@pytest.mark.parametrize("content", [b"", b"[]", b'{"digest": "0", "files": {}}'])
def test_a_damaged_manifest_is_a_miss_and_is_repaired(cache, content):
    refs, _ = cache.put("stage", "key", {"rows": TABLE})
    (refs["rows"].path.parent / "manifest.json").write_bytes(content)
    assert cache.get("stage", "key") is None
    assert cache.put("stage", "key", {"rows": TABLE}) == (refs, True)
    assert cache.get("stage", "key") == refs


def test_a_stage_that_fails_midway_leaves_no_entry(cache):
    def tables():
        yield TABLE
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        cache.put("stage", "key", {"rows": tables()})
    assert list((cache.root / "stage").iterdir()) == []


def test_pruning_drops_the_old_and_the_least_used_but_not_what_a_run_holds(cache):
    now = time.time()
    for key, days in {"ancient": 90, "older": 3, "old": 2, "held": 0}.items():
        refs, _ = cache.put("stage", key, {"blob": bytes(10_000)})
        os.utime(refs["blob"].path.parent, (now - days * 86_400,) * 2)

    def kept(max_bytes):
        prune(cache.entries(), max_bytes, max_days=45, keep_since=now - 60)
        return {folder.name for folder in (cache.root / "stage").iterdir()}

    assert kept(1e9) == {"older", "old", "held"}
    assert kept(25_000) == {"old", "held"}
    assert kept(1) == {"held"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "table"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(path) as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_store_from_a_later_version_or_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "store.parquet"
    write_versioned(path, TABLE, 2)
    assert read_versioned(path, 2) == TABLE
    with pytest.raises(StoreError, match="upgrade afterbell"):
        read_versioned(path, 1)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(StoreError, match="can't be read"):
        read_versioned(path, 2)
