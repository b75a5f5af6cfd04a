from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from storage import vectors
from storage.vectors import VectorStore


@pytest.fixture
def store(tmp_path):
    return VectorStore(tmp_path / "store")


def keys_of(numbers):
    # Above 2**63, where a trip through a signed integer or a float would show.
    return np.array([2**64 - 1 - number for number in numbers], np.uint64)


def add(store, numbers):
    values = np.array(numbers, float)
    store.add(keys_of(numbers), np.column_stack([values, -values]), values / 1024, values * 0)


def read(stored, numbers):
    return stored.vectors(keys_of(numbers)).tolist()


def expected(numbers):
    return [[number, -number] for number in numbers]


def test_an_empty_store_has_nothing(store):
    with store.open() as stored:
        assert stored.has(keys_of([1])).tolist() == [False]


def test_rows_come_back_in_the_order_asked_for_even_if_stored_twice(store):
    add(store, [1, 2, 3])
    add(store, [3, 4])
    with store.open() as stored:
        assert stored.has(keys_of([4, 5, 3])).tolist() == [True, False, True]
        assert read(stored, [4, 1, 3, 1]) == expected([4, 1, 3, 1])
        assert stored.index.loc[keys_of([4]), "sentiment"].tolist() == [4 / 1024]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data[:-1] + b"\x01"])
def test_a_damaged_file_loses_only_its_own_rows(store, damage):
    add(store, [1])
    (path,) = store.folder.glob("*.npy")
    add(store, [2])
    path.write_bytes(damage(path.read_bytes()))
    with store.open() as stored:
        assert stored.has(keys_of([1, 2])).tolist() == [False, True]


def test_a_year_of_nights_leaves_few_files(store):
    for night in range(250):
        add(store, [night])
        with store.open() as stored:
            assert len(stored.segments) <= 17
    with store.open() as stored:
        assert read(stored, range(250)) == expected(range(250))


def test_merging_stops_at_full_files_and_leaves_them_alone(store, monkeypatch):
    monkeypatch.setattr(vectors, "FULL_SEGMENT_BYTES", 1000)
    for start in range(0, 200, 10):
        add(store, range(start, start + 10))
    with store.open():
        merged = set(store.folder.glob("*.npy"))
    for start in range(200, 400, 10):
        add(store, range(start, start + 10))
    with store.open() as stored:
        assert read(stored, range(400)) == expected(range(400))
    assert len(merged) == 4
    assert merged < set(store.folder.glob("*.npy"))


def test_a_reader_is_not_disturbed_by_a_merge(store):
    add(store, [0])
    with store.open() as early:
        for number in range(1, 30):
            add(store, [number])
        with store.open() as late:
            assert len(late.segments) == 1
        assert read(early, [0]) == expected([0])


def test_writers_and_readers_at_once_lose_nothing(store):
    def work(start):
        for number in range(start, start + 20):
            add(store, [number])
            with store.open() as stored:
                assert read(stored, range(start, number + 1)) == expected(range(start, number + 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [0, 20, 40]))


def test_new_weights_forget_the_vectors_of_the_old(store):
    add(store, [1])
    store.start_over(b"weights")
    assert store.read_weights() == b"weights"
    with store.open() as stored:
        assert not stored.has(keys_of([1])).any()
