"""Each session's price moves as a position takes them: overnight, and from the open to the close."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import locked_bars

LONG, SHORT, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class SessionMoves:
    """Arrays are sessions by tickers, and moves are in logs."""

    grid: Grid
    settled: Array
    doubtful: Array
    log_open: Array

    @classmethod
    def of(cls, realised: Grid) -> SessionMoves:
        return cls(realised, *map(realised.values, ("settled_return", "doubtful_return", "log_open")))

    @cached_property
    def face_values(self) -> Array:
        """NaN where there is no bar, or only a bad print."""
        return np.where(np.isnan(self.settled), self.doubtful, self.settled)

    @cached_property
    def is_locked(self) -> Array:
        return locked_bars(self.grid, self.face_values)

    @cached_property
    def is_free(self) -> Array:
        free: Array = ~np.isnan(self.face_values) & ~self.is_locked
        return free

    def counted(self, side: int) -> tuple[Array, Array]:
        """The moves overnight and in the session. In each, a doubtful one counts only if it goes against `side`."""

        def adverse(moves: Array) -> Array:
            return np.where(side * moves < 0, moves, 0)

        # Without an open, a trade waits for that session's close.
        in_session = -np.nan_to_num(self.log_open)
        is_settled, is_doubtful = ~np.isnan(self.settled), ~np.isnan(self.doubtful)
        settled_in_session = np.where(is_settled, in_session, 0)
        doubtful_in_session = np.where(is_doubtful & ~is_settled, in_session, 0)
        overnight = np.nan_to_num(self.settled) - settled_in_session + adverse(self.doubtful - doubtful_in_session)
        return overnight, settled_in_session + adverse(doubtful_in_session)
