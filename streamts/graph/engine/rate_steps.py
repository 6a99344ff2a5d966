"""The steps that move a block's rows between rates.

A rate's rows are a subset of its parent's, listed by their indices. See `streamts.graph.rates`.
"""

import math

import numpy as np

from streamts.graph.engine.bar_grid import BarGrid, find_bar, get_bar_start
from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load_masked, store_masked, to_bitmask
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, jit_optsize, kernel

ANY_VALUE = -1


@kernel
def select_rows(selector: Vector, input_index: int, indices: Ints) -> int:
    """List the rows at which `selector` has a value, and return their number.

    Unless `input_index` is ANY_VALUE, list those at which it has no other value than that.
    """
    count = 0
    for first in range(0, selector.size, LANES):
        if input_index == ANY_VALUE:
            mask = to_bitmask(abs(load_masked(selector, first, math.nan)) <= MAX_MAGNITUDE)
        else:
            mask = 255 ^ to_bitmask(
                abs(load_masked(selector, first, -1.0) - input_index * 1.0) > 0.0
            )
        if mask:
            for lane in range(LANES):
                indices[np.uint64(count)] = first + lane
                count += mask >> lane & 1
    return count


@kernel
def gather_rows(source: Vector, indices: Ints, width: int, target: Vector) -> None:
    if source.size == target.size:
        copy_values(source, target)
    elif width == 1:
        for row, index in enumerate(indices):
            target[row] = source[np.uint64(index)]
    else:
        for row, index in enumerate(indices):
            _copy_row(source, index, target, row, width)


@kernel
def scatter_rows(source: Vector, indices: Ints, width: int, target: Vector) -> None:
    """Reverse `gather_rows`. The other rows of `target` become missing."""
    if source.size == target.size:
        copy_values(source, target)
        return
    for start in range(0, target.size, LANES):
        store_masked(target, start, broadcast(math.nan))
    if width == 1:
        for row, index in enumerate(indices):
            target[np.uint64(index)] = source[row]
    else:
        for row, index in enumerate(indices):
            _copy_row(source, row, target, index, width)


@jit_optsize
def mark_bar_ends(grid: BarGrid, slow_grid: BarGrid, times: Ints, target: Vector) -> None:
    """Write 1 for each bar that is the last within a bar of `slow_grid`, and NaN for the others."""
    for row, time in enumerate(times):
        end = get_bar_start(grid, find_bar(grid, time) + 1)
        slow_end = get_bar_start(slow_grid, find_bar(slow_grid, time) + 1)
        target[row] = 1.0 if slow_end <= end else math.nan


@jit_optsize
def count_bar_ends(grid: BarGrid, slow_grid: BarGrid, first_bar: int, end_bar: int) -> int:
    """Return how many of the bars from `first_bar` to before `end_bar` end a bar of `slow_grid`."""
    first, end = get_bar_start(grid, first_bar), get_bar_start(grid, end_bar)
    return find_bar(slow_grid, end) - find_bar(slow_grid, first)


@inline
def _copy_row(source: Vector, source_row: int, target: Vector, target_row: int, width: int) -> None:
    for i in range(width):
        target[np.uint64(target_row * width + i)] = source[np.uint64(source_row * width + i)]
