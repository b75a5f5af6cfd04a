from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage.prices import safe_name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("BRK.B", "BRK.B"),
        ("005930", "005930"),
        ("^GSPC", "%5EGSPC"),
        ("../X", "%2E.%2FX"),
        ("CON", "%43ON"),
        ("NUL.T", "%4EUL.T"),
        ("CONE", "CONE"),
        ("Aa", "A%61"),
    ],
)
def test_a_ticker_stays_readable_unless_it_is_unsafe(text, name):
    assert safe_name(text) == name


@given(st.sets(st.text("aA.%/\\:6 1\n\0é") | st.text(min_size=100).map("X".join), max_size=20))
def test_names_are_single_visible_files_and_distinct_whatever_the_case(texts):
    names = [f"{safe_name(text)}.parquet" for text in texts]
    assert len({name.lower() for name in names}) == len(texts)
    for name in names:
        assert PurePosixPath(name).name == PureWindowsPath(name).name == name
        assert len(name.encode()) < 255 and name[0] not in "._"
