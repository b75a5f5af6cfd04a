"""What tells a real jump in price from a bad print or a split: volume, range, ratio and the rest of the market."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tasks.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.moves import Moves

# Between Korea's daily limit of -30% and a three-for-two split.
JUMP = np.log(1.44)
# Every ratio from the last of these up is near that of some split.
SPLITS = np.log([1.5, 2, 3, 4])
SPLIT_TOLERANCE = 0.17
# How far a share may trade from its open on the day of a split.
SPLIT_DAY_DRIFT = 0.15
LOCKED_RANGE = 0.02
WILD_RANGE = 0.2
MAX_REAL_RATIO = 20
USUAL_BARS = 20
BUSY_QUANTILE = 0.75
MARKET_SHOCK = 0.04
MIN_MARKET_SIZE = 10
MIN_AFTERSHOCK = 0.1


def find_jumps(moves: Moves) -> Array:
    """The rows to be judged. The open counts too, since a day's trading can mask part of a small split."""
    size = np.abs(moves.log_return)
    has_gapped = (np.abs(moves.log_return + moves.log_open) > JUMP) & (size > SPLITS[0] - SPLIT_DAY_DRIFT)
    return np.flatnonzero((size > JUMP) | has_gapped | moves.is_adrift)


@dataclass(frozen=True)
class Jump:
    """A bar's move, as evidence. A comparison with NaN is false, so what the source lacks counts for nothing."""

    bars: Bars
    moves: Moves
    row: int
    has_price_limit: bool

    @property
    def move(self) -> float:
        return float(self.moves.log_return[self.row])

    @property
    def ratio(self) -> float:
        return float(np.exp(abs(self.move)))

    @property
    def bar_range(self) -> float:
        return float(self.moves.log_high[self.row] - self.moves.log_low[self.row])

    def is_plainly_real(self) -> bool:
        """Going by the day's own bars."""
        if not self._could_be_real():
            return False
        is_wild = self.bar_range > max(WILD_RANGE, abs(self.move) / 4) and self._is_busy(self.row)
        is_swept_along = self.bar_range > 0.3 * abs(self.move) or not self._is_like_a_split
        return self._is_heavy(self.row) or is_wild or (is_swept_along and self._is_with_the_market())

    def is_borne_out(self, later_row: int) -> bool:
        """Given that the price has stayed at its new level up to `later_row`."""
        has_volume = not np.isnan(self._relative_volume(self.row))
        # Only a price locked at its limit moves this far without a rush of trading.
        is_too_quiet = has_volume and self.bar_range > LOCKED_RANGE and not self._is_busy(self.row)
        if is_too_quiet or not self._could_be_real():
            return False
        if not self._is_like_a_split or self._is_heavy(later_row):
            return True
        usual_move = self._usual(self.moves.log_return)
        has_aftershock = abs(self.moves.log_return[later_row]) > np.fmax(MIN_AFTERSHOCK, 6 * usual_move)
        return abs(self.move) < SPLITS[-2] and (has_aftershock or (not has_volume and self._is_with_the_market()))

    def _could_be_real(self) -> bool:
        """Past a daily limit, a jump is a split, a bonus issue or a relisting, however much of it traded."""
        return self.ratio <= MAX_REAL_RATIO and not (self.has_price_limit or self.moves.is_adrift[self.row])

    @cached_property
    def _is_like_a_split(self) -> bool:
        """A split moves the open by a round ratio, and the close by much the same."""
        size, tolerance = abs(self.move), SPLIT_TOLERANCE * SPLITS
        gap = np.sign(self.move) * (self.move + self.moves.log_open[self.row])
        if np.isnan(gap):
            gap = size
        is_near = (np.abs(gap - SPLITS) < tolerance) & (np.abs(size - SPLITS) < np.maximum(tolerance, SPLIT_DAY_DRIFT))
        return bool(size > SPLITS[-1] or is_near.any())

    def _is_busy(self, row: int) -> bool:
        """A split multiplies unadjusted volume by its ratio, so a fall needs more than that."""
        return self._relative_volume(row) >= (1.5 * self.ratio if self.move < 0 else 2)

    def _is_heavy(self, row: int) -> bool:
        """A split draws interest too, so its look-alike must far outdo the ticker's busier days."""
        if not self._is_like_a_split:
            return self._is_busy(row)
        volume = self.moves.volume[row] / self._usual(self.moves.volume, BUSY_QUANTILE)
        if self.move > 0:
            return bool(volume >= max(self.ratio**2, 6))
        # No crash trades calmly.
        swing = self.moves.log_high[row] - self.moves.log_low[row]
        if row != self.row:
            swing = np.maximum(swing, abs(self.moves.log_return[row]))
        return bool(volume >= np.clip(self.ratio**2, 4, 10) * self.ratio and not swing < abs(self.move) / 10)

    def _is_with_the_market(self) -> bool:
        if abs(self.move) > SPLITS[-2]:
            return False
        that_day = self.moves.log_return[self.bars.day == self.bars.day[self.row]]
        that_day = that_day[~np.isnan(that_day)]
        return len(that_day) >= MIN_MARKET_SIZE and bool(MARKET_SHOCK < np.sign(self.move) * np.median(that_day) < JUMP)

    def _relative_volume(self, row: int) -> float:
        return float(self.moves.volume[row] / self._usual(self.moves.volume))

    def _usual(self, values: Array, quantile: float = 0.5) -> float:
        """The typical size over the ticker's recent bars."""
        recent = slice(max(self.row - USUAL_BARS, 0), self.row)
        own = values[recent][(self.bars.code[recent] == self.bars.code[self.row]) & ~np.isnan(values[recent])]
        return float(np.quantile(np.abs(own), quantile)) if len(own) else np.nan
