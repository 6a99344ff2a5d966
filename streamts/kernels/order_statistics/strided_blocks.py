"""The extremum of a fixed number of values, in SIMD, in amortized constant time for each value.

First each row gets the maximum of its last `width` values, 8 to 15 unless the window is shorter.
The result is the maximum of every eighth of those, so no operation crosses SIMD lanes. That is
computed by van Herk's method: a prefix maximum of this block, and a suffix maximum of the last one.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    load,
    load_masked,
    maximum,
    shift_lanes,
    store,
    store_masked,
)
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline
from streamts.kernels.order_statistics.extremum import Extremum, finish_results, get_sign
from streamts.kernels.record import Record, Saved, Shared

RECENT_ROWS = 3 * LANES  # covers a partial SIMD group, and `width` rows before it


class StridedBlocks(Record):
    statistic: int  # an `Extremum`
    min_periods: int
    span: int  # the largest power of two up to `width`
    extra_lag: int  # `width` - `span`
    recent_values: Saved[Vector]
    prefix_maxima: Saved[Vector]  # by lane, over the block's full SIMD groups
    # The block's maxima of `width` values, then the last block's suffix maxima, then 8 of -inf.
    block: Saved[Vector]
    span_maxima: Shared[Vector]  # of `span` values, for `recent_values` and the rows of a call

    @classmethod
    def create(cls, statistic: Extremum, window: int, min_periods: int, max_rows: int) -> Self:
        """Return the initial state, for calls of at most `max_rows` rows."""
        block_size = max(window // LANES, 1) * LANES
        width = window - block_size + LANES
        span = 1 << (width.bit_length() - 1)
        return cls(
            statistic=statistic,
            min_periods=min_periods,
            span=span,
            extra_lag=width - span,
            recent_values=np.full(
                RECENT_ROWS, math.inf if statistic == Extremum.MIN else -math.inf
            ),
            prefix_maxima=np.full(LANES, -math.inf),
            block=np.full(block_size + LANES, -math.inf),
            span_maxima=RECENT_ROWS + max_rows + LANES,
        )


@inline
def update_blocks(blocks: StridedBlocks, count: int, x: Vector, out: Vector) -> int:
    """Write each row's statistic to `out`. `count` is the number of earlier values."""
    span_maxima, recent_values, block = blocks.span_maxima, blocks.recent_values, blocks.block
    sign, span, extra_lag = get_sign(blocks.statistic), blocks.span, blocks.extra_lag
    carry = broadcast(-math.inf), broadcast(-math.inf), broadcast(-math.inf)
    for i in range(0, RECENT_ROWS, LANES):
        maxima, carry = _find_span_maxima(load(recent_values, i) * sign, carry, span)
        store(span_maxima, i, maxima)
    for i in range(0, x.size, LANES):
        prefetch(out, i)
        maxima, carry = _find_span_maxima(load_masked(x, i, -sign * math.inf) * sign, carry, span)
        store(span_maxima, RECENT_ROWS + i, maxima)
    # So that the unused lanes of a partial SIMD group are equal in all snapshots.
    store(span_maxima, RECENT_ROWS + x.size, broadcast(-math.inf))
    copy_values(recent_values[x.size :], recent_values)
    copy_values(x[-RECENT_ROWS:], recent_values[max(RECENT_ROWS - x.size, 0) :])

    # A partial SIMD group from the previous call is computed again, with its new rows.
    first, block_size = -(count % LANES), block.size - LANES
    offset, prefix_maxima = (count + first) % block_size, load(blocks.prefix_maxima, 0)
    for i in range(first, x.size, LANES):
        prefetch(x, i + x.size)
        row = RECENT_ROWS + i
        maxima = maximum(load(span_maxima, row), load(span_maxima, row - extra_lag))
        store(block, offset, maxima)
        maxima = maximum(maxima, prefix_maxima)
        offset += LANES
        # Adding 0.0 removes the sign of a zero.
        store_masked(out, i, maximum(maxima, load(block, offset)) * sign + 0.0)
        if i + LANES > x.size:
            break
        prefix_maxima = maxima
        if offset == block_size:
            _compute_suffix_maxima(block, block_size)
            offset, prefix_maxima = 0, broadcast(-math.inf)
    store(blocks.prefix_maxima, 0, prefix_maxima)
    out[: max(blocks.min_periods - 1 - count, 0)] = math.nan
    return finish_results(blocks.statistic, x, out)


@inline
def _find_span_maxima(values: Lanes, carry: Any, span: int) -> Any:
    """Return the maxima of the last `span` values, and the `carry` for the next eight values."""
    pairs = maximum(values, shift_lanes(carry[0], values, 7))
    quadruples = maximum(pairs, shift_lanes(carry[1], pairs, 6))
    if span == LANES:
        maxima = maximum(quadruples, shift_lanes(carry[2], quadruples, 4))
    else:
        maxima = quadruples if span == 4 else pairs if span == 2 else values
    return maxima, (values, pairs, quadruples)


@inline
def _compute_suffix_maxima(block: Vector, block_size: int) -> None:
    maxima = load(block, block_size - LANES)
    for offset in range(block_size - 2 * LANES, 0, -LANES):
        maxima = maximum(maxima, load(block, offset))
        store(block, offset, maxima + 0.0)  # or LLVM emits a masked store, which is slow on AMD
