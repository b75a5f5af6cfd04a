"""Numbers and dates in the compact forms that the report's script reads."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tasks.arrays.grid import Array

Json = dict[str, Any]
LARGEST, MISSING = 32_767, -32_768
DECIMALS = 6


def numbers(values: ArrayLike, decimals: int = DECIMALS) -> list[Any]:
    """The values as lists, nested as the array is, with None for whatever is not finite."""
    rounded = np.asarray(values, float).round(decimals)
    listed: list[Any] = np.where(np.isfinite(rounded), rounded.astype(object), np.array(None)).tolist()
    return listed


def iso_days(days: ArrayLike) -> list[str]:
    listed: list[str] = np.datetime_as_string(np.asarray(days, "datetime64[D]")).tolist()
    return listed


def pack_series(cells: Array, columns: pd.Index, tickers: pd.Index) -> Json:
    """A row of 16-bit integers for each of `tickers`, on its own scale. `cells` is sessions by `columns`."""
    rows = pd.DataFrame(cells, columns=columns).reindex(columns=tickers).to_numpy(float).T
    is_known = np.isfinite(rows)
    rows = np.where(is_known, rows, 0)
    scales = np.maximum(np.abs(rows).max(axis=1, initial=0), 10**-DECIMALS) / LARGEST
    steps = np.where(is_known, np.rint(rows / scales[:, None]), MISSING).astype("<i2")
    return {
        "scales": [float(f"{scale:.6g}") for scale in scales],
        "rows": [base64.b64encode(row.tobytes()).decode() for row in steps],
    }


def spaced(length: int, most: int) -> Array:
    """Up to `most` evenly spaced positions, with the first and the last."""
    return np.unique(np.linspace(0, length - 1, min(length, most)).round().astype(int))
