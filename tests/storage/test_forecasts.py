from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from storage.errors import DataError, StoreError
from storage.forecasts import ForecastStore
from storage.schemas.forecasts import FORECASTS, PUBLISHED
from storage.tables import conform
from storage.versioned import write_versioned
from tests.tasks.evaluate.markets import forecasts_of

NOW = datetime(2024, 3, 4, 22, tzinfo=UTC)


def night(day="2024-03-04", expected=0.01):
    cells = pd.DataFrame(expected, pd.to_datetime([day]), ["005930", "NA"])
    return conform(pd.concat([forecasts_of(cells), forecasts_of(cells * 0, "zero")]), FORECASTS)


@pytest.fixture
def store(tmp_path):
    return ForecastStore(tmp_path)


def test_the_store_reads_as_one_table_in_pandas(store):
    store.publish(night(), "first", "abc", NOW.astimezone(ZoneInfo("Asia/Seoul")))
    store.publish(night("2024-03-05"), "second", "abc", NOW)
    rows = pd.read_parquet(store.folder / "forecasts")
    assert list(rows.columns) == PUBLISHED.names
    assert rows["run_id"].tolist() == ["first"] * 4 + ["second"] * 4
    assert set(rows["ticker"]) == {"005930", "NA"}
    assert set(rows["published_at"]) == {found.published_at for found in store.publications()} == {NOW}


def test_the_same_rows_in_any_order_add_nothing(store):
    rows = night().set_column(FORECASTS.get_field_index("score"), "score", pa.array([np.nan] * 4, pa.float32()))
    first = store.publish(rows, "first", "abc", NOW)
    digest, written = store.digest, store.latest_path.stat().st_ino
    assert store.publish(rows.take([3, 2, 1, 0]), "second", "abc", datetime.now(UTC)) == first
    assert (store.digest, store.latest_path.stat().st_ino) == (digest, written)


def test_different_rows_add_a_revision_and_leave_the_earlier_one_alone(store):
    first = store.publish(night(), "run", "abc", NOW)
    original, digest = first.path.read_bytes(), store.digest
    assert [store.publish(night(expected=mean), "run", "abc", NOW).revision for mean in (0.02, 0.01)] == [2, 3]
    assert first.path.read_bytes() == original
    assert store.digest != digest


def test_runs_at_the_same_moment_each_get_a_revision(store):
    with ThreadPoolExecutor(6) as pool:
        revisions = pool.map(lambda n: store.publish(night(expected=n / 100), str(n), "abc", NOW).revision, range(6))
    assert sorted(revisions) == [1, 2, 3, 4, 5, 6]
    assert set(pd.read_parquet(store.root)["run_id"]) == set("012345")


def test_latest_is_the_ensemble_of_the_newest_night_even_after_an_older_one_is_published(store):
    store.publish(night("2024-03-05"), "newer", "abc", NOW)
    store.publish(night("2024-03-04"), "older", "abc", NOW)
    assert pd.read_parquet(store.latest_path)[["model", "run_id"]].to_numpy().tolist() == [["ensemble", "newer"]] * 2


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PAR1")])
def test_a_rerun_restores_latest(store, harm):
    store.publish(night(), "run", "abc", NOW)
    original = store.latest_path.read_bytes()
    harm(store.latest_path)
    store.publish(night(), "again", "abc", NOW)
    assert store.latest_path.read_bytes() == original


def test_a_damaged_or_newer_file_is_named_and_kept(store):
    path = store.publish(night(), "run", "abc", NOW).path
    write_versioned(path, night(), 99)
    with pytest.raises(StoreError, match="upgrade"):
        store.publish(night(), "run", "abc", NOW)
    path.write_bytes(b"half")
    with pytest.raises(StoreError, match=path.name):
        store.publish(night(), "run", "abc", NOW)
    assert path.read_bytes() == b"half"


@pytest.mark.parametrize("rows", [FORECASTS.empty_table(), pa.concat_tables([night(), night("2024-03-05")])])
def test_anything_but_one_night_is_refused(store, rows):
    with pytest.raises(DataError, match="one night"):
        store.publish(rows, "run", "abc", NOW)
    assert store.publications() == []
