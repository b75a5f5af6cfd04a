"""Merges a download into a stored series, telling a restatement from a correction, which can be undone.

A split or a dividend multiplies all earlier values by one ratio. That changes no return, so the steady bars stay as
they are and the ratio goes into the factor for new bars. Whatever the ratio doesn't explain is a correction.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.prices import PriceHistory
from storage.schemas.market import BAR_VALUES, STEADY_BARS
from storage.tables import conform
from tasks.arrays.grid import Array

# Two identical requests to Yahoo differ by about 1e-5.
RELATIVE_TOLERANCE = 1e-4
ABSOLUTE_TOLERANCE = 4e-5
# The share of those tolerances that jitter alone uses up.
JITTER_SHARE = 0.25
ANCHOR_BARS = 5
# Two copies of a day's return are this near, rounding to whole units aside. Two companies' seldom are.
RETURN_TOLERANCE = 0.002
CLOSE, ADJUSTED, VOLUME = (BAR_VALUES.index(name) for name in ("close", "adj_close", "volume"))


@dataclass(frozen=True)
class Merged:
    history: PriceHistory
    replaced: pd.DataFrame  # the steady values that corrected bars had
    has_changes: bool
    shared_bars: int
    is_continuous: bool  # nothing hints that bars before the download's first have changed
    is_other_company: bool


def merge(stored: PriceHistory, fresh: pd.DataFrame) -> Merged:
    """The series with a download merged in. No value is lost: what `fresh` lacks is kept, and restated."""
    dates = stored.quoted.index.union(fresh.index)
    old, new, steady = (frame.reindex(dates).to_numpy() for frame in (stored.quoted, fresh, stored.steady))
    price, adjusted, volume = (_ratio(old[:, column], new[:, column]) for column in (CLOSE, ADJUSTED, VOLUME))
    ratios = _by_column(price, adjusted, volume)
    expected = old * ratios
    slack = np.array([_rounding(new[:, column], ratio) for column, ratio in enumerate(ratios)])
    is_changed = ~np.isnan(new) & ~(np.abs(new - expected) <= _tolerance(new) + slack)

    price_factor, adjusted_factor = stored.price_factor / price, stored.adjusted_factor / adjusted
    # Volume moves against the price, so that traded value is true even where the provider restates only prices.
    rescaled = new * _by_column(price_factor, adjusted_factor, 1 / price_factor)
    history = replace(
        stored,
        quoted=pd.DataFrame(np.where(np.isnan(new), expected, new), dates, BAR_VALUES),
        steady=pd.DataFrame(np.where(is_changed, rescaled, steady), dates, BAR_VALUES),
        price_factor=price_factor,
        adjusted_factor=adjusted_factor,
    )
    is_corrected = is_changed.any(axis=1) & (dates >= stored.asked_from) & (dates <= stored.quoted.index[-1])
    shared = np.flatnonzero(~np.isnan(old[:, CLOSE] + new[:, CLOSE]))
    is_restated = bool((ratios != 1).any())
    is_continuous = len(shared) > 0 and not is_restated and not is_changed[shared[0]].any()
    replaced = pd.DataFrame(steady, dates, BAR_VALUES)[is_corrected]
    has_changes = is_restated or bool(is_changed.any())
    is_other_company = _most_returns_differ(old[shared, CLOSE], new[shared, CLOSE])
    return Merged(history, replaced, has_changes, len(shared), is_continuous, is_other_company)


def _most_returns_differ(old: Array, new: Array) -> bool:
    """Whether two runs of closes are of different stocks.

    Returns are compared, since a split that the provider corrects years later changes most closes but only one return.
    """
    returns = np.diff(np.log([old, new]))
    rounding = sum(1 / closes for closes in (old, new) if not (closes % 1).any()) + np.zeros(len(old))
    differs = np.abs(returns[0] - returns[1]) > RETURN_TOLERANCE + np.maximum(rounding[1:], rounding[:-1])
    moves = (returns != 0).any(axis=0).sum()
    return bool(moves >= ANCHOR_BARS and differs.sum() > moves / 2)


def _by_column(price: float, adjusted: float, volume: float) -> Array:
    return np.array([{"adj_close": adjusted, "volume": volume}.get(name, price) for name in BAR_VALUES])


def _tolerance(values: Array) -> Array:
    return RELATIVE_TOLERANCE * np.abs(values) + ABSOLUTE_TOLERANCE


def _rounding(values: Array, ratio: float) -> float:
    """The error from rounding won and shares to whole numbers at a restatement, in both the value and the ratio."""
    return 2 * (1 + ratio) if ratio != 1 and not np.nansum(values % 1) else 0.0


def _ratio(old: Array, new: Array) -> float:
    """By how much the earliest bars were restated.

    Anchoring there means that a split applied days late corrects the few bars after it, not the years before it.
    """
    with np.errstate(invalid="ignore"):
        is_usable = old * new > 0
    old, new = old[is_usable], new[is_usable]
    first = slice(ANCHOR_BARS)
    if not len(old) or np.median(np.abs(new - old)[first] / _tolerance(new[first])) < JITTER_SHARE:
        return 1.0
    rough = float(np.quantile((new / old)[first], 0.5, method="lower"))
    blur = (_tolerance(new) * JITTER_SHARE + _rounding(new, rough)) / np.abs(old)
    alike = np.flatnonzero(np.abs(new / old - rough) <= blur + blur[first].max())
    # Rounding blurs the highest prices least.
    highest = alike[np.argsort(np.abs(old[alike]))[-ANCHOR_BARS:]]
    return float(np.median(new[highest] / old[highest]))


def late_corrections(corrections: pd.DataFrame, cutoff: pd.Timestamp) -> pd.DataFrame:
    """For each bar up to the cutoff that was corrected after it, the values it had on the cutoff."""
    late = corrections[(corrections["date"] <= cutoff) & (corrections["found_on"] > cutoff)]
    return late.drop_duplicates(["ticker", "date"])


def undo_corrections(bars: pa.Table, corrections: pd.DataFrame) -> pa.Table:
    """The bars with the values that they had before those corrections."""
    is_touched = pc.and_(
        pc.is_in(bars["ticker"], pa.array(corrections["ticker"].unique(), pa.string())),
        pc.is_in(bars["date"], pa.array(corrections["date"].unique(), bars["date"].type)),
    )
    touched = bars.filter(is_touched).to_pandas().set_index(["ticker", "date"])
    former = corrections.set_index(["ticker", "date"])
    rows = touched.index.intersection(former.index)
    touched.loc[rows, "quoted_close"] *= former.loc[rows, "close"] / touched.loc[rows, "close"]
    touched.loc[rows, BAR_VALUES] = former.loc[rows, BAR_VALUES]
    touched = touched.reset_index().dropna(subset="close")

    # Back into their own places, which is far cheaper than sorting millions of rows.
    mask = is_touched.to_numpy()
    places = np.concatenate([np.flatnonzero(~mask), np.flatnonzero(mask)[touched.index]])
    joined = pa.concat_tables([bars.filter(pc.invert(is_touched)), conform(touched, STEADY_BARS)])
    return joined.take(np.argsort(places, kind="stable"))
