import numpy as np
import pytest

from tasks.arrays.labels import returns_from_open

NAN = np.nan


@pytest.mark.parametrize(
    ("opens", "closes", "locked", "expected"),
    [
        pytest.param([9, 10, 11, 20], [9, 12, 13, 20], None, 0.1, id="open to open"),
        pytest.param([9, 10, NAN, 4], [9, 10, NAN, 5], None, -0.6, id="a halt"),
        pytest.param([9, 10, NAN, NAN], [9, 2, NAN, NAN], None, -0.8, id="a delisting"),
        pytest.param([9, 10, 7, 5], [9, 10, 7, 6], 2, -0.5, id="locked at the lower limit"),
        pytest.param([9, 12, 15, 15], [9, 12, 15, 15], 1, NAN, id="locked at the upper limit"),
        pytest.param([9, NAN, 15, 15], [9, NAN, 15, 15], None, NAN, id="halted at the next open"),
    ],
)
def test_the_return_from_the_open_is_what_a_buyer_would_have_got(opens, closes, locked, expected):
    opens, closes = np.log([opens, closes])
    returns, has_bar = np.full(4, NAN), ~np.isnan(closes)
    returns[has_bar] = np.diff(closes[has_bar], prepend=closes[0])
    columns = np.array([returns, opens - closes])[..., None]
    found = returns_from_open(*columns, np.arange(4)[:, None] == locked, horizon=1)
    assert found[0, 0] == pytest.approx(expected, nan_ok=True) and np.isnan(found[2:]).all()
