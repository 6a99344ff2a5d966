"""The history of two series, centered on an origin inside the window, with prefix sums.

The origin is the block's first complete row, which every later window of the block contains. A row
with a missing value contributes zero. Prefix sums accumulate outward from the start of the block in
both directions, so a window sum never subtracts an expired value.
"""

import math
from typing import Self

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.prefix_sum import prefix_sum, suffix_sum
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    iota,
    load,
    load_masked,
    store,
    store_masked,
    where,
)
from streamts.kernels.history import History, copy_values
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record

SUM_COUNT = 5
X, Y, COUNT, XX, YY = range(SUM_COUNT)  # indices on the first axis of the arrays below


class CenteredPair(Record):
    history: History
    origin_x: float  # NaN until the block has a complete row
    origin_y: float
    centered: Matrix  # [X, Y or COUNT, t]: x - origin_x, y - origin_y and 1; 0 in a missing row
    prefix_sums: Matrix  # [sum, t]: the prefix sum before t, relative to the block's start

    @classmethod
    def create(cls, window: int, block: int) -> Self:
        history = History.create(window, block, series=2)
        width = history.values.shape[1]
        return cls(history=history, centered=(COUNT + 1, width), prefix_sums=(SUM_COUNT, width))


@inline
def append_pairs(pair: CenteredPair, x: Vector, y: Vector) -> bool:
    """Append `x` and `y`, which must fit in the history. Return whether they set a new origin."""
    history, first = pair.history, pair.history.filled
    start = 0 if first < history.past else history.past
    copy_values(x, history.values[X, first:])
    copy_values(y, history.values[Y, first:])
    history.filled += x.size
    needs_origin = first == start or math.isnan(pair.origin_x)
    has_new_origin = needs_origin and _find_origin(pair, first, start)
    # A partial SIMD group is summed again, so that rounding does not depend on the chunk size.
    group_start = start if has_new_origin else first - (first - start) % LANES
    centered, prefix_sums = pair.centered, pair.prefix_sums
    for t in range(group_start, history.filled, LANES):
        terms = _compute_terms(pair, t, history.filled)
        for i in range(SUM_COUNT):
            store(prefix_sums, (i, t + 1), prefix_sums[i, t] + prefix_sum(terms[i]))
        for i in range(COUNT + 1):
            store(centered, (i, t), terms[i])
    return has_new_origin


@inline
def compute_window_total(pair: CenteredPair, sum_index: int, first: int) -> Lanes:
    """Return sum `sum_index` over the eight windows that end at `first`, `first` + 1, ..."""
    start_sum = load_masked(pair.prefix_sums, (sum_index, first + 1 - pair.history.past), 0.0)
    return load(pair.prefix_sums, (sum_index, first + 1)) - start_sum


@inline
def has_gaps(pair: CenteredPair, first: int, end: int) -> bool:
    """Return whether any window that ends in rows [`first`, `end`) has a missing row."""
    start = max(first + 1 - pair.history.past, 0)
    return bool(pair.prefix_sums[COUNT, end] - pair.prefix_sums[COUNT, start] < end - start)


@kernel
def _find_origin(pair: CenteredPair, first: int, start: int) -> bool:
    """Set the origin to the first complete row at or after `first`. Return whether there is one."""
    values = pair.history.values
    pair.origin_x = math.nan
    for t in range(first, pair.history.filled):
        if not math.isnan(values[X, t] + values[Y, t]):
            pair.origin_x, pair.origin_y = values[X, t], values[Y, t]
            _center_past(pair, start)
            return True
    return False


@inline
def _center_past(pair: CenteredPair, start: int) -> None:
    """Recompute `centered` and `prefix_sums` for the rows before index `start`."""
    centered, prefix_sums = pair.centered, pair.prefix_sums
    prefix_sums[:, start] = 0.0
    for t in range(start - LANES, -LANES, -LANES):
        terms = _compute_terms(pair, t, start)
        for i in range(SUM_COUNT):
            store_masked(prefix_sums, (i, t), prefix_sums[i, t + LANES] - suffix_sum(terms[i]))
        for i in range(COUNT + 1):
            store_masked(centered, (i, t), terms[i])


@inline
def _compute_terms(pair: CenteredPair, t: int, end: int) -> tuple[Lanes, ...]:
    """Return each sum's terms for eight rows from `t`, zeroed if missing or at index >= `end`."""
    values = pair.history.values
    x = load_masked(values, (X, t), 0.0) - pair.origin_x
    y = load_masked(values, (Y, t), 0.0) - pair.origin_y
    is_complete = (x == x) & (y == y) & (iota(t) < end)
    x, y = where(is_complete, x, 0.0), where(is_complete, y, 0.0)
    return x, y, where(is_complete, 1.0, 0.0), x * x, y * y
