"""DTW of one pair of series, by anti-diagonals. A cost is a sum of squares, with no square root.

A series is indexed as [dimension, time]. The cells of an anti-diagonal are independent, so they are
computed in SIMD groups of `LANES` cells; with `y` reversed, their inputs are contiguous. The
predecessors of cell (i, j) are `corner` (i - 1, j - 1), `up` (i - 1, j) and `left` (i, j - 1).
"""

import math
from typing import Any

import numpy as np

from streamts.kernels.arrays import Bytes, IntMatrix, Matrix, Vector
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    iota,
    load,
    load_masked,
    minimum,
    shift_lanes,
    store,
    to_bitmask,
    where,
)
from streamts.kernels.jit import inline, inline_view, kernel


def get_diagonals_shape(n: int) -> tuple[int, int]:
    """Return the shape of the scratch array `diagonals` for an `x` of `n` rows."""
    return 3, (n // LANES + 3) * LANES


def count_groups(n: int, m: int, band: int) -> int:
    """Return the number of group indices that `get_group_index` uses for an `n` by `m` table."""
    return (n + m - 1) * int(_count_groups_per_diagonal.py_func(n, m, band))  # type: ignore[attr-defined]


@inline_view
def sweep_antidiagonals(
    x: Matrix,
    y_reversed: Matrix,
    band: int,
    diagonals: Matrix,
    select_predecessor: Any,
    context: Any,
) -> Any:
    """Run the DTW recurrence on `x` and `y_reversed`, and return the cost of the last cell.

    `select_predecessor(context, group, corner, up, left)` returns the cost of reaching a group of
    cells. Cell (i, j) is stored at index i + `LANES` of its row of `diagonals`. Groups start at
    multiples of `LANES`, so that each load matches one earlier store (store-to-load forwarding).
    """
    n, m = x.shape[1], y_reversed.shape[1]
    groups_per_diagonal = _count_groups_per_diagonal(n, m, band)
    flatten_array(diagonals)[:] = math.inf
    second_previous, previous, current = diagonals[0], diagonals[1], diagonals[2]
    second_previous[LANES - 1] = 0.0
    for diagonal in range(n + m - 1):
        low, high = get_row_range(n, m, band, diagonal)
        first_row, group = low // LANES * LANES, diagonal * groups_per_diagonal
        previous_lower, second_lower = load(previous, first_row), load(second_previous, first_row)
        store(current, first_row, broadcast(math.inf))
        for i in range(first_row, high + 1, LANES):
            previous_group = load(previous, i + LANES)
            second_group = load(second_previous, i + LANES)
            up = shift_lanes(previous_lower, previous_group, 7)
            corner = shift_lanes(second_lower, second_group, 7)
            cost = select_predecessor(context, group, corner, up, previous_group)
            j = m - 1 - diagonal + i
            cost = _add_squared_difference(cost, x[0], y_reversed[0], i, j)
            for dimension in range(1, len(x)):
                cost = _add_squared_difference(cost, x[dimension], y_reversed[dimension], i, j)
            if i < low or i + LANES > high:
                cost = where((iota(i) >= low) & (iota(i) <= high), cost, math.inf)
            store(current, i + LANES, cost)
            previous_lower, second_lower, group = previous_group, second_group, group + 1
        second_previous, previous, current = previous, current, second_previous
    return previous[n - 1 + LANES]


@inline
def get_row_range(n: int, m: int, band: int, diagonal: int) -> tuple[int, int]:
    """Return the minimum and maximum i of the cells within `band` that have i + j = `diagonal`."""
    low = max(0, diagonal - m + 1, (diagonal - band + 1) >> 1)
    return low, min(n - 1, diagonal, (diagonal + band) >> 1)


@inline
def get_group_index(n: int, m: int, band: int, i: int, j: int) -> int:
    """Return the index of the SIMD group that holds cell (`i`, `j`), in lane i % `LANES`."""
    low, _ = get_row_range(n, m, band, i + j)
    return (i + j) * _count_groups_per_diagonal(n, m, band) + i // LANES - low // LANES


@kernel
def compute_dtw_cost(x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix) -> float:
    # The duplicate call is specialized, so that 1-D series have no loop over dimensions.
    if len(x) == 1:
        return sweep_antidiagonals(x, y_reversed, band, diagonals, _select_minimum, 0)
    return sweep_antidiagonals(x, y_reversed, band, diagonals, _select_minimum, 0)


@kernel
def compute_dtw_path(
    x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix, traceback: Bytes, path: IntMatrix
) -> tuple[float, int]:
    """Write the optimal path into `path`, last pair (i, j) first. Return its cost and length.

    `traceback` is scratch space of two bytes per group. Ties are resolved in favor of
    (i - 1, j - 1), and then of (i - 1, j).
    """
    cost = sweep_antidiagonals(
        x, y_reversed, band, diagonals, _select_minimum_with_traceback, traceback
    )
    n, m = x.shape[1], y_reversed.shape[1]
    i, j, length = n - 1, m - 1, 0
    while i >= 0 and j >= 0:
        path[length, 0], path[length, 1] = i, j
        length += 1
        group = get_group_index(n, m, band, i, j)
        corner = traceback[2 * group] >> i % LANES & 1
        up = traceback[2 * group + 1] >> i % LANES & 1
        i, j = i - (corner | up), j - (corner | 1 - up)
    return cost, length


@inline
def _select_minimum(context: int, group: int, corner: Lanes, up: Lanes, left: Lanes) -> Lanes:
    return minimum(minimum(corner, left), up)


@inline
def _select_minimum_with_traceback(
    traceback: Bytes, group: int, corner: Lanes, up: Lanes, left: Lanes
) -> Lanes:
    best, offset = _select_minimum(0, group, corner, up, left), np.uint64(2 * group)
    traceback[offset], traceback[offset + np.uint64(1)] = (
        to_bitmask(corner == best),
        to_bitmask(up == best),
    )
    return best


@inline
def _add_squared_difference(cost: Lanes, x: Vector, y_reversed: Vector, i: int, j: int) -> Lanes:
    difference = load_masked(x, i, 0.0) - load_masked(y_reversed, j, 0.0)
    return cost + difference * difference


@inline
def _count_groups_per_diagonal(n: int, m: int, band: int) -> int:
    return min(n, m, band + 1) // LANES + 2
