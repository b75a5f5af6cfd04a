"""Compiled distances, DBA sums and soft-DTW gradients. Each row of `pairs` is a series' index and a centre's."""

from typing import Any

import numpy as np

from tasks.arrays.grid import Array
from tasks.dtw.compiling import inner, kernel
from tasks.dtw.simd import LANES, ROWS, full_like, group_numbers, if_less, load, push_first, store, store_last
from tasks.dtw.sweep import LAG, Plan, new_groups, pack, span, sweep

# Alignments less likely than this are dropped before they become denormal numbers, which are slow.
NEGLIGIBLE = 1e-10


@kernel
def find_costs(plan: Plan, series: Array, centres: Array, pairs: Array, dtype: Any, soft: Any, costs: Array) -> None:
    """Each pair's last cell."""
    for first in range(0, len(pairs), LANES):
        block = pairs[first : first + LANES]
        x, c, row = pack(plan, series, centres, block, dtype)
        for top in range(0, plan.rows, ROWS):
            cells = sweep(plan, top, span(plan, top)[1], x, c, row, soft, None, None)
        store(row, 0, cells)
        for lane in range(len(block)):
            costs[first + lane] = row[(-plan.rows % ROWS) * LANES + lane]


@kernel
def add_alignments(plan: Plan, series: Array, centres: Array, pairs: Array, dtype: Any, totals: Array) -> None:
    """For each point of each centre: the count, sum and squared gaps of the points that the best paths match to it."""
    turns = new_groups(plan.strips * plan.steps, np.uint16)
    for first in range(0, len(pairs), LANES):
        block = pairs[first : first + LANES]
        x, c, row = pack(plan, series, centres, block, dtype)
        for top in range(0, plan.rows, ROWS):
            sweep(plan, top, span(plan, top)[1], x, c, row, None, turns, None)
        _walk_back(plan, series, centres, block, turns, totals)


@inner
def _walk_back(plan: Plan, series: Array, centres: Array, block: Array, turns: Array, totals: Array) -> None:
    """The lanes take a step each in turn, with no branch on the way taken, so their reads of `turns` overlap."""
    places = np.empty((LANES, 2), np.intp)
    for lane in range(LANES):
        places[lane, 0], places[lane, 1] = plan.rows - 1, plan.columns - 1
    walking = len(block)
    while walking:
        for lane in range(len(block)):
            i, j = places[lane, 0], places[lane, 1]
            if i < 0:
                continue
            row, owner = np.uintp(i), np.uintp(block[lane, 1])
            point = series[np.uintp(block[lane, 0]), np.uintp(j)]
            gap = point - centres[owner, row]
            totals[owner, row, 0] += 1
            totals[owner, row, 1] += point
            totals[owner, row, 2] += gap * gap
            depth = i & LAG
            step = i // ROWS * plan.steps + j + depth - span(plan, i - depth)[0]
            word = np.intp(turns[np.uintp(step * LANES + lane)]) >> (LAG - depth)
            is_side, is_above = word & 1, word >> ROWS & 1
            places[lane, 0] = i - 1 + (is_side & ~is_above)
            places[lane, 1] = j - 1 + (is_side & is_above)
            walking -= places[lane, 0] < 0


@kernel
def add_gradients(plan: Plan, series: Array, centres: Array, pairs: Array, dtype: Any, gradient: Array) -> float:
    """The pairs' total soft cost; its gradient by the packed centre is added to `gradient`.

    Only the row above each strip is kept. The way back sweeps the strip again, as far as any alignment reaches.
    """
    kept = (plan.steps + 1) * LANES
    saved, shares = new_groups(plan.strips * (plan.steps + 1), dtype), new_groups(2 * ROWS * plan.steps, dtype)
    flow = new_groups(plan.columns + 2 * ROWS, dtype)
    total = 0.0
    for first in range(0, len(pairs), LANES):
        block = pairs[first : first + LANES]
        x, c, row = pack(plan, series, centres, block, dtype)
        for top in range(0, plan.rows, ROWS):
            start, stop = span(plan, top)
            _copy(row[(start + LAG - 1) * LANES : (stop + LAG) * LANES], saved[top // ROWS * kept :])
            cells = sweep(plan, top, stop, x, c, row, True, None, None)
        store(row, 0, cells)
        for lane in range(len(block)):
            total += row[(-plan.rows % ROWS) * LANES + lane]
        for index in range(len(flow)):
            flow[index] = 0
        for top in range((plan.strips - 1) * ROWS, -1, -ROWS):
            start, stop = span(plan, top)
            if top + ROWS < plan.rows:
                stop = _reach(flow, stop)
            _copy(
                saved[top // ROWS * kept : top // ROWS * kept + (stop - start + 1) * LANES],
                row[(start + LAG - 1) * LANES :],
            )
            sweep(plan, top, stop, x, c, row, True, None, shares)
            store(row, 0, _sweep_back(plan, top, stop, x, c, flow, shares))
            for i in range(top, top + ROWS if top + ROWS < plan.rows else plan.rows):
                for lane in range(len(block)):
                    gradient[i] += 2 * row[(top + LAG - i) * LANES + lane]
    return total


@inner
def _copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inner
def _reach(flow: Array, stop: int) -> int:
    """The step after the last one that an alignment flows into."""
    index = stop * LANES - 1
    while index > 0 and flow[index] < NEGLIGIBLE:
        index -= 1
    return index // LANES + 1


@inner
def _sweep_back(plan: Plan, top: int, stop: int, x: Array, c: Array, flow: Array, shares: Array) -> Any:
    """Carries the alignments' probability in `flow` from a strip's last row to the row above it.

    Returns each row's expected gap between the centre and the points matched to it.
    """
    start = span(plan, top)[0]
    centre = load(c, top)
    gaps = to_left = to_above = to_diagonal = full_like(centre, 0)
    if top + ROWS >= plan.rows:
        off_corner = group_numbers(centre) - (-plan.rows % ROWS)
        to_left = if_less(off_corner * off_corner, 0.5, 1, 0)
    for t in range(stop - 1, start - 1, -1):
        chance = to_left + push_first(to_above, flow, t)
        chance = if_less(chance, NEGLIGIBLE, 0, chance)
        gaps = gaps + chance * (centre - load(x, t))
        on_diagonal, on_above = load(shares, 2 * ROWS * (t - start)), load(shares, 2 * ROWS * (t - start) + ROWS)
        to_above = chance * on_above + to_diagonal
        to_diagonal = chance * on_diagonal
        to_left = chance * (1 - on_diagonal - on_above)
        store_last(flow, t + LAG, to_above)
    store_last(flow, start - 1 + LAG, to_diagonal)
    return gaps
