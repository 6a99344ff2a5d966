"""Sliding-window sums of a[t] b[t + k] for all lags k, with one lag in each SIMD lane.

`a` and `b` have the layout of a `History` whose past is `window` rows and whose block is
`window - max_lag` rows. A pair that ends in the block is then always in the window. A pair that
ends in the past is in the window as long as its first element is.
"""

from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    load,
    load_masked,
    reverse_lanes,
    store,
)
from streamts.kernels.jit import inline, inline_view, kernel
from streamts.kernels.record import Record

# To fit in the CPU cache, sums over the past are stored once per stride of this many rows. The sums
# for the rows within a stride are computed on demand.
STRIDE = 16
MAX_LAGS = 100_000
NORMAL_975 = 1.959963984540054  # the 97.5% quantile of the standard normal distribution


class LaggedProducts(Record):
    block_sums: Vector  # [lag]: over the pairs that end in the current block
    stride_sums: Matrix  # [stride, lag]: over the past pairs still in the window after that stride
    past_sums: Matrix  # [row of the stride, lag]: over the past pairs in that row's window

    @classmethod
    def create(cls, max_lag: int, block: int) -> Self:
        """Return zeroed sums. A `block` of 0 selects an expanding window, where no pair expires."""
        width = (max_lag // LANES + 1) * LANES
        stride_count = -(-block // STRIDE)
        return cls(block_sums=width, stride_sums=(stride_count, width), past_sums=(STRIDE, width))


@kernel
def begin_block(products: LaggedProducts, past_a: Vector, past_b: Vector) -> None:
    """Reset `block_sums`, and compute `stride_sums` from `past_a` and `past_b`."""
    products.block_sums[:] = 0.0
    stride_sums = products.stride_sums
    end = past_a.size
    for stride in range(len(stride_sums) - 1, -1, -1):
        first = (stride + 1) * STRIDE + 1
        # The loop over lags is the outer one, so that `total` stays in a register.
        for lag in range(0, stride_sums.shape[1], LANES):
            total = broadcast(0.0)
            for t in range(first, end):
                total += past_a[np.uint64(t)] * load_masked(past_b, t + lag, 0.0)
            # Adding the next stride's sum last avoids a dependency chain between strides.
            if stride + 1 < len(stride_sums):
                total += load(stride_sums, (stride + 1, lag))
            store(stride_sums, (stride, lag), total)
        end = min(first, end)


@inline
def compute_window_sums(
    products: LaggedProducts, a: Vector, b: Vector, past: int, first: int, sums: Matrix
) -> None:
    """Fill `sums` for the rows that start at index `first`. They must lie within one stride."""
    block_sums, past_sums = products.block_sums, products.past_sums
    offset = get_stride_offset(past, first)
    if first >= past and offset == 0 and products.stride_sums.size:
        _compute_past_sums(products, a[:past], b[:past], first - past)
    for lag in range(0, block_sums.size, LANES):
        total = load(block_sums, lag)
        for row in range(len(sums)):
            total += b[np.uint64(first + row)] * load_reversed(a, first + row - lag)
            store(sums, (row, lag), total + load(past_sums, (offset + row, lag)))
        store(block_sums, lag, total)


@kernel
def advance_sums(
    products: LaggedProducts, a: Vector, b: Vector, past: int, summed_end: int, first: int
) -> None:
    """Advance `block_sums` and `past_sums` from row index `summed_end` to row index `first`."""
    if summed_end == past:
        begin_block(products, a[:past], b[:past])
    stride_start = first - get_stride_offset(past, first)
    if first >= past and summed_end <= stride_start:
        _compute_past_sums(products, a[:past], b[:past], stride_start - past)
    for lag in range(0, products.block_sums.size if summed_end < first else 0, LANES):
        total = load(products.block_sums, lag)
        for t in range(summed_end, first):
            total += b[np.uint64(t)] * load_reversed(a, t - lag)
        store(products.block_sums, lag, total)


@inline_view
def get_sum_arrays(products: LaggedProducts) -> Any:
    """Return the arrays for `add_row`. In a loop, aliasing would reload them after every store."""
    return products.block_sums, products.past_sums


@inline
def add_row(sum_arrays: Any, index: tuple[int, int], terms: Lanes) -> Lanes:
    """Add one row's products `terms` at eight lags, and return the sums over that row's window.

    `index` is (row of the stride, first lag).
    """
    block_sums, past_sums = sum_arrays
    total = load(block_sums, index[1]) + terms
    store(block_sums, index[1], total)
    return total + load(past_sums, index)


@inline
def load_reversed(values: Vector, t: int) -> Lanes:
    """Return `values` at indices t, t - 1, ..., t - 7, with zero for a negative index."""
    return reverse_lanes(load_masked(values, t - (LANES - 1), 0.0))


@inline
def get_stride_offset(past: int, index: int) -> int:
    """Return the offset of row `index` within its stride, or 0 if `index` is less than `past`."""
    return max(index - past, 0) % STRIDE


@inline
def _compute_past_sums(
    products: LaggedProducts, past_a: Vector, past_b: Vector, block_offset: int
) -> None:
    """Fill `past_sums` for the stride that starts at `block_offset`."""
    past_sums, stride_sums = products.past_sums, products.stride_sums
    for lag in range(0, past_sums.shape[1], LANES):
        total = load(stride_sums, (block_offset // STRIDE, lag))
        for row in range(STRIDE - 1, -1, -1):
            t = block_offset + row + 1
            if t < past_a.size:
                total += past_a[np.uint64(t)] * load_masked(past_b, t + lag, 0.0)
            store(past_sums, (row, lag), total)
