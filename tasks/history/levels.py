"""Whether a source's price levels and traded values can be shown to a model without telling it the future."""

import numpy as np

from tasks.arrays.grid import Grid

# A quoted price that moves this much more than the adjusted one, as a log, has been split.
MIN_SPLIT = 0.3
# A ticker that has had no bar for this many sessions has gone.
GONE_SESSIONS = 60
# Real exchanges split and delist a few tickers in a hundred each year. These are events for each bar: a tenth of that.
MIN_RATE = 0.003 / 250
MIN_EVENTS = 3


def has_honest_levels(history: Grid) -> bool:
    """Whether the prices are as quoted, so that splits show in them, and the tickers that failed are there too.

    A price that was restated is low because a split, and so a rise, is to come. Among survivors, so is a small company.
    """
    splits = np.abs(np.diff(np.log(history.values("close")), axis=0) - history.values("log_return")[1:]) > MIN_SPLIT
    splits &= ~history.flags("is_suspect")[:-1]
    gone = ~history.has_row()[-GONE_SESSIONS:].any(axis=0)
    return bool(min(splits.sum(), gone.sum()) >= max(MIN_RATE * len(history.table), MIN_EVENTS))
