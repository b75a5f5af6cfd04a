"""The DTW recurrence, for LANES pairs of series at once.

A cost matrix has a row for each point of the centre and a column for each point of the series. It is swept in strips
of ROWS rows, each row one column behind the row above, so that the cells of one step don't wait for each other. At step
t of the strip that starts at row `top`, group g of a vector is the cell (top + LAG - g, t - LAG + g).
"""

from typing import Any, NamedTuple

import numpy as np

from tasks.arrays.grid import Array
from tasks.dtw.compiling import inner
from tasks.dtw.simd import (
    LANES,
    ROWS,
    exp2,
    full_like,
    group_numbers,
    if_less,
    load,
    log2_of_two_plus,
    push_last,
    store,
    store_first,
    store_less,
)

LAG = ROWS - 1
CACHE_LINE = 64
LEAST_EXPONENT = -40


class Plan(NamedTuple):
    """What all the pairs of one call share."""

    rows: int
    columns: int
    behind: int
    """The band: column - row lies from -behind to ahead."""
    ahead: int
    strips: int
    steps: int
    """The most that a strip takes."""
    scale: float
    """Multiplies the points as they are packed."""
    far: float
    """A point whose square stands for infinity."""


@inner
def new_groups(count: int, dtype: Any) -> Array:
    """Aligned, since a load that straddles two cache lines takes twice as long."""
    spare = np.empty(count * LANES + CACHE_LINE, dtype)
    start = -np.intp(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[start : start + count * LANES]


@inner
def pack(plan: Plan, series: Array, centres: Array, pairs: Array, dtype: Any) -> tuple[Array, Array, Array]:
    """Up to LANES pairs, a pair a lane: the series, the centres, and the row above the first.

    Column j is at j + LAG. Each pair is moved to its centre's level, so that a high level costs no precision.
    """
    x = new_groups(plan.columns + 2 * ROWS, dtype)
    c = new_groups(plan.strips * ROWS, dtype)
    row = new_groups(plan.columns + 2 * ROWS, dtype)
    for index in range(len(x)):
        x[index], row[index] = plan.far, plan.far * plan.far
    for lane in range(LANES):
        pair = lane if lane < len(pairs) else 0
        member, owner = pairs[pair, 0], pairs[pair, 1]
        level = centres[owner, plan.rows // 2]
        for j in range(plan.columns):
            x[(j + LAG) * LANES + lane] = (series[member, j] - level) * plan.scale
        for i in range(plan.strips * ROWS):
            c[(i ^ LAG) * LANES + lane] = (centres[owner, i] - level) * plan.scale if i < plan.rows else 0.0
        row[(LAG - 1) * LANES + lane] = 0
    return x, c, row


@inner
def span(plan: Plan, top: int) -> tuple[int, int]:
    """A strip's first step, and the one after its last."""
    bottom = top + LAG if top + LAG < plan.rows else plan.rows - 1
    column = bottom + plan.ahead if bottom + plan.ahead < plan.columns else plan.columns - 1
    return top - plan.behind if top > plan.behind else 0, column + bottom - top + 1


@inner
def sweep(plan: Plan, top: int, stop: int, x: Array, c: Array, row: Array, soft: Any, turns: Any, shares: Any) -> Any:
    """Advances `row` by one strip, and returns the cells of the last step. What is None is compiled out.

    `soft` takes the soft minimum, in base 2. `turns` gets two bits a cell: whether the best way in is not the diagonal,
    and whether above is better than left. `shares` gets the soft minimum's weights on the diagonal and on above.
    """
    start = span(plan, top)[0]
    centre = load(c, top)
    far = plan.far * plan.far
    left = full_like(centre, far)
    diagonal = push_last(left, row, start - 1 + LAG)
    for t in range(start, stop):
        above = push_last(left, row, t + LAG)
        side = if_less(above, left, above, left)
        best = if_less(side, diagonal, side, diagonal)
        if turns is not None:
            store_less(turns, top // ROWS * plan.steps + t - start, side, diagonal, above, left)
        if soft is not None:
            other_side = best - if_less(left, above, above, left)
            other_side = exp2(if_less(other_side, LEAST_EXPONENT, LEAST_EXPONENT, other_side))
            loser = best - if_less(diagonal, side, side, diagonal)
            loser = exp2(if_less(loser, LEAST_EXPONENT, LEAST_EXPONENT, loser))
            best = best - log2_of_two_plus(other_side + loser - 1)
            if shares is not None:
                unit = 1 / (other_side + loser + 1)
                on_above = if_less(above, left, if_less(side, diagonal, 1, loser), other_side)
                store(shares, 2 * ROWS * (t - start), if_less(side, diagonal, loser, 1) * unit)
                store(shares, 2 * ROWS * (t - start) + ROWS, on_above * unit)
        gap = load(x, t) - centre
        left, diagonal = gap * gap + best, above
        if t - top - 2 * LAG < -plan.behind or t - top > plan.ahead:
            shift = group_numbers(left) * 2 + (t - top - 2 * LAG)
            left = if_less(shift, -plan.behind, far, if_less(shift, plan.ahead + 1, left, far))
        store_first(row, t, left)
    return left
