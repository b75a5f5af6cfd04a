"""DTW and soft-DTW between many series and a few centres: distances and barycentres, on a pool of threads.

Arrays are series by time, in float64. One that is shorter than the rest ends in NaN.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from math import ceil, log
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from tasks.arrays.grid import Array
from tasks.dtw.kernels import add_alignments, add_gradients, find_costs
from tasks.dtw.simd import LANES, ROWS
from tasks.dtw.sweep import LAG, Plan

# tslearn's stopping rules for a barycentre.
DBA_TOLERANCE = 1e-5
SOFT_TOLERANCE = 1e-3
# Each is a multiple of the way from a centre to the means of what is matched to it.
POLISHING_STEPS = (2,) * 8 + (1,) * 2

CELLS_PER_PIECE = 40_000_000
SOFT_CELL_COST = 10
# A cost under these shares of what it was summed from may be off by 1e-4 in float32, so it is found again in float64.
DOUBTFUL_SHARE = 1e-5
DOUBTFUL_SOFT_SHARE = 0.2
# Each step of a path can round the same way, and this many of them stay under 1e-4.
LONGEST_FLOAT32_PATH = 3_000
# Beyond these, in units of the root of gamma, float32 would drown the gaps in the soft minimum's own term, or overflow.
FLOAT32_SPREADS = 1.0, 1e9


@dataclass
class Warping:
    series: Array
    radius: int | None
    gamma: float
    """0 is plain DTW."""
    pool: ThreadPoolExecutor

    def __post_init__(self) -> None:
        if self.radius is not None and not (self.radius >= 0 and float(self.radius).is_integer()):
            raise ValueError(f"sakoe_chiba_radius must be a whole number from 0, not {self.radius!r}.")
        if not 0 <= self.gamma < np.inf:
            raise ValueError(f"gamma must be a number from 0, not {self.gamma!r}.")
        self.lengths = np.isfinite(self.series).sum(axis=1)
        self.extremes = np.nanmin(self.series), np.nanmax(self.series)

    def costs(self, centres: Array, only_to_rank: bool = False) -> Array:
        """Series by centres: squared DTW, or soft-DTW. To be ranked, a soft cost near zero needs no extra digits."""
        costs, lengths = np.empty((len(self.series), len(centres))), np.isfinite(centres).sum(axis=1)
        for length in np.unique(lengths):
            whole = np.ascontiguousarray(centres[lengths == length, :length])
            costs[:, lengths == length] = self._exact_costs(whole, 0 if only_to_rank else DOUBTFUL_SOFT_SHARE)
        return costs

    def averaged(self, centres: Array, labels: Array, rounds: int, least_gain: float = 0) -> Array:
        """Petitjean's DBA from these centres, until a round gains under that share of the cost.

        The clusters share each round, which keeps the lanes full.
        """
        centres, moving, costs = centres.copy(), np.unique(labels), np.full(len(centres), np.inf)
        for _ in range(rounds):
            before = costs[moving]
            centres[moving], costs[moving] = self._matched_means(centres, labels, moving)
            moving = moving[before - costs[moving] >= np.maximum(DBA_TOLERANCE, least_gain * costs[moving])]
            if not len(moving):
                break
        return centres

    def polished(self, centres: Array, labels: Array) -> Array:
        """Centres that are usually better than those at which DBA has stuck.

        Blurring frees the paths. A step to twice as far as the means can't raise the cost, and keeps them moving.
        """
        centres, used = centres.copy(), np.unique(labels)
        centres[used] = gaussian_filter1d(centres[used], 1, mode="nearest")
        for reach in POLISHING_STEPS:
            centres[used] += reach * (self._matched_means(centres, labels, used)[0] - centres[used])
        return centres

    def _matched_means(self, centres: Array, labels: Array, clusters: Array) -> tuple[Array, Array]:
        """For those clusters: the mean of the points matched to each of the centre's, and the members' mean cost."""

        def align(plan: Plan, piece: Array, dtype: Any) -> Array:
            totals = np.zeros((*centres.shape, 3))
            add_alignments(plan, self.series, centres, piece, dtype, totals)
            return totals

        members = np.flatnonzero(np.isin(labels, clusters))
        results = self._map(align, centres, np.column_stack([members, labels[members]]), np.float32)
        counts, sums, gaps = np.moveaxis(reduce(np.add, (totals for _, totals in results))[clusters], 2, 0)
        return sums / counts, gaps.sum(axis=1) / np.bincount(labels)[clusters]

    def soft_averaged(self, centres: Array, labels: Array, steps: int) -> Array:
        """The soft-DTW barycentres that L-BFGS reaches from these centres."""
        centres = centres.copy()
        for cluster in np.unique(labels) if steps else []:
            members, options = np.flatnonzero(labels == cluster), {"maxiter": steps}
            centres[cluster] = minimize(
                self.soft_cost, centres[cluster], (members,), "L-BFGS-B", jac=True, tol=SOFT_TOLERANCE, options=options
            ).x
        return centres

    def soft_cost(self, centre: Array, members: Array) -> tuple[float, Array]:
        """The members' total soft-DTW to the centre, and its gradient."""

        def differentiate(plan: Plan, piece: Array, dtype: Any) -> Array:
            gradient = np.zeros(len(centre))
            cost = add_gradients(plan, self.series, centre[None], piece, dtype, gradient)
            return np.append(gradient, cost / plan.scale) / plan.scale

        pairs = np.column_stack([members, np.zeros_like(members)])
        total = np.sum([part for _, part in self._map(differentiate, centre[None], pairs, np.float32)], axis=0)
        return total[-1], total[:-1]

    def _exact_costs(self, centres: Array, soft_share: float) -> Array:
        pairs = np.indices((len(self.series), len(centres))).reshape(2, -1).T
        costs = self._costs(centres, pairs, np.float32)
        sizes = self.lengths[pairs[:, 0]] + centres.shape[1]
        floors = DOUBTFUL_SHARE * np.ptp(centres, axis=1)[pairs[:, 1]] ** 2 + soft_share * self.gamma
        doubtful = np.flatnonzero((np.abs(costs) < floors * sizes) | (sizes > LONGEST_FLOAT32_PATH))
        if not self.gamma:  # Every seed is a series, and its zero needs no second look.
            doubtful = doubtful[[not np.array_equal(self.series[a], centres[b]) for a, b in pairs[doubtful]]]
        costs[doubtful] = self._costs(centres, pairs[doubtful], np.float64)
        return costs.reshape(len(self.series), len(centres))

    def _costs(self, centres: Array, pairs: Array, dtype: Any) -> Array:
        def find(plan: Plan, piece: Array, dtype: Any) -> Array:
            costs = np.empty(len(piece))
            find_costs(plan, self.series, centres, piece, dtype, True if self.gamma else None, costs)
            return costs / plan.scale**2

        costs = np.empty(len(pairs))
        for places, found in self._map(find, centres, pairs, dtype):
            costs[places] = found
        return costs

    def _map(
        self, work: Callable[[Plan, Array, Any], Array], centres: Array, pairs: Array, dtype: Any
    ) -> Iterator[tuple[Array, Array]]:
        """Each piece's places in `pairs`, and its result: the same, in the same order, on any number of threads."""
        spread = float(max(self.extremes[1], centres.max()) - min(self.extremes[0], centres.min())) or 1.0
        # A power of two rounds nothing, so tied paths stay tied.
        scale = (self.gamma * log(2)) ** -0.5 if self.gamma else 2.0 ** -ceil(log(spread, 2))
        is_in_range = not self.gamma or FLOAT32_SPREADS[0] < spread * scale < FLOAT32_SPREADS[1]
        dtype = np.dtype(dtype if is_in_range else np.float64)
        lengths, pieces = self.lengths[pairs[:, 0]], []
        for length in np.unique(lengths):
            plan = self._plan(centres.shape[1], int(length), scale, dtype)
            cells = LANES * plan.rows * plan.steps * (SOFT_CELL_COST if self.gamma else 1)
            places, size = np.flatnonzero(lengths == length), LANES * max(1, CELLS_PER_PIECE // cells)
            pieces += [(plan, places[first : first + size]) for first in range(0, len(places), size)]
        run = self.pool.map if len(pieces) > 1 else map
        return run(lambda piece: (piece[1], work(piece[0], np.ascontiguousarray(pairs[piece[1]]), dtype)), pieces)

    def _plan(self, rows: int, columns: int, scale: float, dtype: Any) -> Plan:
        """As in tslearn, the band is widened by any difference in length."""
        radius = rows + columns if self.radius is None else min(int(self.radius), rows + columns)
        behind, ahead = radius + max(0, rows - columns), radius + max(0, columns - rows)
        steps = min(columns, behind + ahead + ROWS) + LAG
        return Plan(rows, columns, behind, ahead, ceil(rows / ROWS), steps, scale, float(np.finfo(dtype).max) ** 0.4)
