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
MAX_REAL_RATIO = 20
USUAL_BARS = 20
MARKET_SHOCK = 0.04
MIN_MARKET_SIZE = 10
MIN_AFTERSHOCK = 0.1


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

    def is_plainly_real(self) -> bool:
        """Going by the day's own bars."""
        return self._could_be_real() and (self._is_heavy(self.row) or self._is_with_the_market())

    def is_borne_out(self, later_row: int) -> bool:
        """Given that the price has stayed at its new level up to `later_row`."""
        if not self._could_be_real():
            return False
        usual_move = self._usual(self.moves.log_return)
        aftershock = abs(self.moves.log_return[later_row]) > np.fmax(MIN_AFTERSHOCK, 6 * usual_move)
        return not self._is_like_a_split or self._is_heavy(later_row) or (aftershock and abs(self.move) < SPLITS[-2])

    def _could_be_real(self) -> bool:
        """Where a daily limit binds, a split's look-alike is a split, however much of it traded."""
        is_ruled_out = self.moves.is_adrift[self.row] or (self.has_price_limit and self._is_like_a_split)
        return self.ratio <= MAX_REAL_RATIO and not is_ruled_out

    @cached_property
    def _is_like_a_split(self) -> bool:
        """A split moves the open and the close by the same round ratio."""
        gap = np.sign(self.move) * (self.move + self.moves.log_open[self.row])
        distances = np.fmax(np.abs(abs(self.move) - SPLITS), np.abs(gap - SPLITS))
        return bool(abs(self.move) > SPLITS[-1] or (distances < SPLIT_TOLERANCE * SPLITS).any())

    def _is_heavy(self, row: int) -> bool:
        """A split multiplies unadjusted volume by its ratio and draws interest, so its look-alike needs far more."""
        needed = 2.0
        if self._is_like_a_split:
            needed = min(self.ratio**3, 10 * self.ratio) if self.move < 0 else max(self.ratio**2, 3)
        elif self.move < 0:
            needed = max(needed, 1.5 * self.ratio)
        return bool(self.moves.volume[row] >= needed * self._usual(self.moves.volume))

    def _is_with_the_market(self) -> bool:
        if abs(self.move) > SPLITS[-2]:
            return False
        bar_range = self.moves.log_high[self.row] - self.moves.log_low[self.row]
        if bar_range < 0.3 * abs(self.move) or (np.isnan(bar_range) and self._is_like_a_split):
            return False
        that_day = self.moves.log_return[self.bars.day == self.bars.day[self.row]]
        that_day = that_day[~np.isnan(that_day)]
        return len(that_day) >= MIN_MARKET_SIZE and bool(MARKET_SHOCK < np.sign(self.move) * np.median(that_day) < JUMP)

    def _usual(self, values: Array) -> float:
        """The median size over the ticker's recent bars."""
        recent = slice(max(self.row - USUAL_BARS, 0), self.row)
        own = values[recent][(self.bars.code[recent] == self.bars.code[self.row]) & ~np.isnan(values[recent])]
        return float(np.median(np.abs(own))) if len(own) else np.nan
