"""Tells a real jump in price from a bad print or a split: on its own day if possible, and otherwise on a later bar."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tasks.arrays.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.moves import JUMP, MAX_DIVIDEND, SPLITS, WIDE_RANGE, Moves
from tasks.panel.quality import CONFIRMED, SPIKE, SPLIT_OR_UNIT, SUSPECT, FindingKind, Findings

NOT_YET = -1

# Sizes of moves are in logs. Every ratio past the first of these is near that of some split.
LARGE_SPLIT = np.log(4)
# A larger move needs evidence of its own: neither the market nor a source without a record accounts for it.
MAX_UNAIDED_MOVE = np.log(3)
# A larger ratio is a change of unit. After a halt a share can lose more, but seldom as much as cents to dollars.
MAX_REAL_RATIO = 20
MAX_RATIO_AFTER_HALT = 80
# A move resembles a split within this share of the split's size...
SPLIT_TOLERANCE = 0.17
# ...and matches it within an ordinary night's move, which all but about one night in fifty are.
OVERNIGHT_MOVE = 0.04
# How far a share may trade from its open on the day of a split.
SPLIT_DAY_DRIFT = 0.15
# After a month without trading, a share may reopen at any price, so a round ratio is chance.
LONG_HALT_SESSIONS = 20

# A bar this narrow was locked at a price limit.
LOCKED_RANGE = 0.02
# A real jump is fought over during the day, so ranges are shares of the jump: for a wild bar, within these bounds.
MIN_WILD_RANGE, MAX_WILD_RANGE = 0.2, 0.4
WILD_SHARE = 0.25
MARKET_CRASH_SHARE = 0.3
CALM_SHARE = 0.1

# "Usual" is the median of this many bars, and a busy day's volume is this quantile of them.
USUAL_BARS = 20
BUSY_QUANTILE = 0.75
# Multiples of the usual volume. For a fall they are on top of the ratio, by which a split multiplies volume.
BUSY_RISE, BUSY_FALL = 2, 1.5
# Multiples of a busy day's volume, for a jump that resembles a split. They grow with the square of its ratio.
MIN_HEAVY_RISE, MIN_HEAVY_FALL, MAX_HEAVY_FALL = 6, 4, 5

# A move of the median ticker, among enough of them to be a market.
MARKET_SHOCK = 0.04
MIN_MARKET_SIZE = 10
# A large move on the next bar: this size, and this multiple of the usual.
MIN_AFTERSHOCK, AFTERSHOCK_MULTIPLE = 0.1, 6


@dataclass(frozen=True)
class Returns:
    """The panel's columns of the same names. `known_day` holds positions in the bars' dates."""

    log_return: Array
    is_suspect: Array
    settled_return: Array
    doubtful_return: Array
    known_day: Array


def settle_returns(bars: Bars, moves: Moves, has_price_limit: bool, findings: Findings) -> Returns:
    """Withholds each jump that its own day doesn't confirm, and classifies it on a later bar."""
    face_value = moves.log_return.astype("f4")
    returns = Returns(face_value, np.zeros(len(bars), bool), face_value.copy(), moves.doubtful_return, bars.day.copy())
    jumps = {row: Jump(bars, moves, row, has_price_limit) for row in _find_jumps(moves)}
    kinds: dict[int, FindingKind] = {}
    settling_row = 0
    for row, jump in jumps.items():
        if row > settling_row and not jump.is_confirmed_at_once():
            settling_row, found = _classify(moves, jumps, row)
            _record(returns, bars, moves, found, settling_row)
            kinds |= found
    _report(bars, moves, returns, kinds, findings)
    return returns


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
        return self._range_of(self.row)

    def is_confirmed_at_once(self) -> bool:
        """Whether the day's volume, its range or the market shows that the move is real."""
        if self.moves.is_stray_close[self.row] or self.row in self.moves.unconfirmed_steps:
            return False
        if self._is_distressed():
            return True
        if not self._could_be_real():
            return False
        could_be_market = self.bar_range > MARKET_CRASH_SHARE * abs(self.move) or not self._resembles_split
        return (
            self._is_heavy(self.row)
            or (self._is_wild() and self._is_busy(self.row))
            or (could_be_market and self._is_with_the_market())
        )

    def is_confirmed_by(self, later_row: int) -> bool:
        """Whether the move is real, given that the price has stayed at its new level up to `later_row`."""
        if not self._could_be_real():
            return False
        if self._is_source_believed():
            return True
        has_volume = not np.isnan(self._relative_volume(self.row))
        # Only a price locked at its limit moves this far without a rush of trading.
        if has_volume and self.bar_range > LOCKED_RANGE and not self._is_busy(self.row):
            return False
        if not self._resembles_split or self._is_heavy(later_row):
            return True
        aftershock = np.fmax(MIN_AFTERSHOCK, AFTERSHOCK_MULTIPLE * self._usual(self.moves.log_return))
        return abs(self.move) < MAX_UNAIDED_MOVE and bool(
            abs(self.moves.log_return[later_row]) > aftershock or (not has_volume and self._is_with_the_market())
        )

    def _could_be_real(self) -> bool:
        """Past a daily limit, a jump is a split, a bonus issue or a relisting, unless the source would have said so."""
        is_past_limit = self.has_price_limit and not self.moves.is_trusted[self.row]
        return self.ratio <= MAX_REAL_RATIO and not (is_past_limit or self.moves.is_stray_close[self.row])

    def _is_distressed(self) -> bool:
        """Whether this is disorderly trading after a halt or another such day, as before a delisting.

        No daily limit holds then, and volume may be low, so only adjusted prices can rule out a split.
        """
        is_trusted, follows_halt = self.moves.is_trusted[self.row], self.moves.missed_sessions[self.row] > 0
        if not (self.bar_range > WIDE_RANGE and self.moves.is_adjusted[self.row] and (is_trusted or self.move < 0)):
            return False
        is_unlike_split = self._is_wild() or not self._matches_split()
        if follows_halt:
            return bool(is_unlike_split or (is_trusted and self.ratio <= MAX_REAL_RATIO))
        has_jumped_before = (np.sign(self.move) * self._recent(self.moves.log_return) > JUMP).any()
        follows_disorder = self._range_of(self.row - 1) > WIDE_RANGE
        return bool(follows_disorder and self.ratio <= MAX_REAL_RATIO and (is_unlike_split or has_jumped_before))

    def _is_source_believed(self) -> bool:
        """Whether to take the adjusted close's word that there was no split."""
        if self.row in self.moves.unconfirmed_steps:
            return True
        if not self.moves.is_adjusted[self.row] or self._matches_split():
            return False
        if self.moves.is_trusted[self.row]:
            return True
        # The column may only copy the close. That is enough for a loss, unless volume rose as a split would raise it.
        has_split_volume = self._relative_volume(self.row) > np.sqrt(self.ratio) and not self._is_busy(self.row)
        return -MAX_UNAIDED_MOVE < self.move < 0 and not has_split_volume

    def _matches_split(self) -> bool:
        """Whether the share opened at a split's very ratio to its last close."""
        missed = self.moves.missed_sessions[self.row]
        if missed >= LONG_HALT_SESSIONS and self.ratio <= MAX_RATIO_AFTER_HALT:
            return False
        if np.isnan(self.moves.log_open[self.row]):
            return self._resembles_split
        # A thin share drifts by the smallest ratio while it doesn't trade.
        splits = SPLITS[1:] if missed else SPLITS
        return bool(self._overnight > LARGE_SPLIT or np.abs(self._overnight - splits).min() < OVERNIGHT_MOVE)

    @cached_property
    def _resembles_split(self) -> bool:
        """A split moves the open by a round ratio, and the close by much the same."""
        size, tolerance = abs(self.move), SPLIT_TOLERANCE * SPLITS
        is_open_near = np.abs(self._overnight - SPLITS) < tolerance
        is_close_near = np.abs(size - SPLITS) < np.maximum(tolerance, SPLIT_DAY_DRIFT)
        return bool(size > LARGE_SPLIT or (is_open_near & is_close_near).any())

    @property
    def _overnight(self) -> float:
        """How far the open had gone in the jump's direction. With no open, the whole jump."""
        return float(np.sign(self.move) * (self.move + np.nan_to_num(self.moves.log_open[self.row])))

    def _is_wild(self) -> bool:
        return bool(self.bar_range > np.clip(WILD_SHARE * abs(self.move), MIN_WILD_RANGE, MAX_WILD_RANGE))

    def _is_busy(self, row: int) -> bool:
        return self._relative_volume(row) >= (BUSY_FALL * self.ratio if self.move < 0 else BUSY_RISE)

    def _is_heavy(self, row: int) -> bool:
        """A split draws interest too, so its look-alike must far outdo the ticker's busier days."""
        if not self._resembles_split:
            return self._is_busy(row)
        volume = self.moves.volume[row] / self._usual(self.moves.volume, BUSY_QUANTILE)
        if self.move > 0:
            return bool(volume >= max(self.ratio**2, MIN_HEAVY_RISE))
        swing = self._range_of(row)
        if row != self.row:
            swing = np.maximum(swing, abs(self.moves.log_return[row]))
        is_calm = swing < CALM_SHARE * abs(self.move)
        return bool(volume >= np.clip(self.ratio**2, MIN_HEAVY_FALL, MAX_HEAVY_FALL) * self.ratio and not is_calm)

    def _is_with_the_market(self) -> bool:
        if abs(self.move) > MAX_UNAIDED_MOVE:
            return False
        that_day = self.moves.log_return[self.bars.day == self.bars.day[self.row]]
        that_day = that_day[~np.isnan(that_day)]
        return len(that_day) >= MIN_MARKET_SIZE and bool(MARKET_SHOCK < np.sign(self.move) * np.median(that_day) < JUMP)

    def _range_of(self, row: int) -> float:
        return float(self.moves.log_high[row] - self.moves.log_low[row])

    def _relative_volume(self, row: int) -> float:
        return float(self.moves.volume[row] / self._usual(self.moves.volume))

    def _usual(self, values: Array, quantile: float = 0.5) -> float:
        """The typical size over the ticker's recent bars."""
        recent = self._recent(values)
        return float(np.quantile(np.abs(recent), quantile)) if len(recent) else np.nan

    def _recent(self, values: Array) -> Array:
        rows = slice(max(self.row - USUAL_BARS, 0), self.row)
        own: Array = values[rows][(self.bars.code[rows] == self.bars.code[self.row]) & ~np.isnan(values[rows])]
        return own


def _find_jumps(moves: Moves) -> list[int]:
    """The rows to be judged. The open counts too, since a day's trading can mask part of a small split."""
    size = np.abs(moves.log_return)
    has_gapped = (np.abs(moves.log_return + moves.log_open) > JUMP) & (size > SPLITS[0] - SPLIT_DAY_DRIFT)
    is_jump = (size > JUMP) | has_gapped | moves.is_stray_close
    is_jump[list(moves.unconfirmed_steps)] = True
    rows: list[int] = np.flatnonzero(is_jump & ~np.isnan(size)).tolist()
    return rows


def _classify(moves: Moves, jumps: dict[int, Jump], first: int) -> tuple[int, dict[int, FindingKind]]:
    """The bar that settles the suspect at `first` (or the listing's last), and the kind of each suspect up to it."""
    drift = moves.log_return[first]
    row = first + 1
    while row < len(moves.log_return) and not np.isnan(moves.log_return[row]):
        suspects = range(first, row)
        before, drift = drift, drift + moves.log_return[row]
        if _has_come_back(moves, first, row, before, drift):
            return row, dict.fromkeys(suspects, SPIKE)
        if row not in jumps or (moves.log_return[row] * before > 0 and jumps[row].is_confirmed_at_once()):
            is_one_way = np.ptp(np.sign(moves.log_return[first:row])) == 0
            return row, {
                at: CONFIRMED if is_one_way and jumps[at].is_confirmed_by(row) else SPLIT_OR_UNIT for at in suspects
            }
        row += 1
    return row - 1, dict.fromkeys(range(first, row), SUSPECT)


def _has_come_back(moves: Moves, first: int, row: int, before: float, drift: float) -> bool:
    """Whether `row` undoes the suspect at `first`, by taking the move since then from `before` to `drift`."""
    steps = moves.unconfirmed_steps
    if first in steps:
        return row in steps and abs(steps[first] + steps[row]) < MAX_DIVIDEND
    is_back_in_its_bar = moves.is_stray_close[first] and not np.isnan(moves.log_high[row])
    is_near = abs(drift) < JUMP and (abs(drift) < abs(before) / 2 or is_back_in_its_bar)
    return bool(is_near and not moves.is_stray_close[row])


def _record(returns: Returns, bars: Bars, moves: Moves, kinds: dict[int, FindingKind], settling_row: int) -> None:
    for row, kind in kinds.items():
        returns.is_suspect[row] = True
        returns.log_return[row] = np.nan
        returns.known_day[row] = NOT_YET if kind is SUSPECT else bars.day[settling_row]
        if kind is not CONFIRMED:
            returns.settled_return[row] = np.nan
        if kind in (SPLIT_OR_UNIT, SUSPECT):
            returns.doubtful_return[row] = moves.log_return[row]
    if SUSPECT not in kinds.values():
        spanned = [row for row, kind in kinds.items() if kind is not SPLIT_OR_UNIT]
        returns.log_return[settling_row] = moves.log_return[[*spanned, settling_row]].sum()
        if SPIKE in kinds.values():
            returns.settled_return[settling_row] = returns.log_return[settling_row]


def _report(bars: Bars, moves: Moves, returns: Returns, kinds: dict[int, FindingKind], findings: Findings) -> None:
    for finding in (SPIKE, SPLIT_OR_UNIT, CONFIRMED, SUSPECT):
        rows = [row for row, kind in kinds.items() if kind is finding]
        ratios = np.exp(moves.log_return[rows])
        findings.add(
            finding,
            ticker=bars.tickers[bars.code[rows]],
            date=bars.dates[bars.day[rows]],
            detail=[f"the price went to {ratio:.3g} times the last, {finding.detail}" for ratio in ratios],
            known_on=None if finding is SUSPECT else bars.dates[returns.known_day[rows]],
        )
