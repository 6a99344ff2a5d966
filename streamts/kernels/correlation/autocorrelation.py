"""Sums of (x[t] - m)(x[t+k] - m) at all lags k, with m the mean of a sliding or expanding window.

Call `append_values`, then `write_correlations` or `write_covariances` for the rows that it
appended.
"""

import math
from typing import Any, Self

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.pointers import flatten_array, prefetch
from streamts.kernels.compiler.simd import (
    LANES,
    iota,
    load,
    load_masked,
    minimum,
    sqrt,
    store,
    store_masked,
    where,
)
from streamts.kernels.correlation.lagged_products import (
    NORMAL_975,
    STRIDE,
    LaggedProducts,
    begin_block,
    compute_window_sums,
    get_stride_offset,
    load_reversed,
)
from streamts.kernels.history import History, copy_values, reserve_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved, Shared
from streamts.kernels.status import CONSTANT, WARMING, get_result_status

EXPANDING_BLOCK_ROWS = 256
# Indices into `row_stats`, the statistics of each row's window. SCALE is the reciprocal of the sum
# of squares about the mean. INVERSE_COUNT and SCALE are NaN during warm-up, and SCALE is also NaN
# if the window is constant.
COUNT, INVERSE_COUNT, TOTAL, MEAN, CORRECTION, SUM_SQUARES, SCALE = range(7)


class Autocorrelation(Record):
    window: int  # 0 for an expanding window
    min_periods: int
    value_count: Saved[int]
    origin: Saved[float]
    total: Saved[float]  # the sum of all centered values
    head_sums: Saved[Vector]  # [k]: the sum of the first k centered values
    history: History
    centered: Vector  # the history minus `origin`
    prefix_sums: Vector  # [t]: the prefix sum of `centered`, relative to the block's start
    products: LaggedProducts
    sums: Shared[Matrix]  # [row of the stride, lag]
    row_stats: Shared[Matrix]  # [statistic, row of the stride]

    stored_keys = {"value_count": "values", "head_sums": "head"}

    @classmethod
    def create(cls, lags: int, window: int, min_periods: int) -> Self:
        block = window and window - lags
        history = History.create(window or lags, block or EXPANDING_BLOCK_ROWS)
        products = LaggedProducts.create(lags, block)
        return cls(
            window=window,
            min_periods=min_periods,
            head_sums=0 if window else products.block_sums.size,
            history=history,
            centered=history.values.size,
            prefix_sums=history.values.size,
            products=products,
            sums=(STRIDE, products.block_sums.size),
            row_stats=(SCALE + 1, STRIDE),
        )

    def get_saved_fields(self) -> dict[str, Any]:
        if self.window:  # replaying the history rebuilds the other fields
            return {"value_count": self.value_count}
        lags = slice(self.history.past + 1)
        return {
            **super().get_saved_fields(),
            "head_sums": self.head_sums[lags],
            "products": self.products.block_sums[lags],
        }


@inline
def append_values(state: Autocorrelation, x: Vector) -> int:
    """Append as much of `x` as fits in the stride, and return the number of rows appended.

    This also computes `sums` and `row_stats` for those rows.
    """
    history = state.history
    capacity = reserve_rows(history)
    first = history.filled
    row_count = min(x.size, capacity, STRIDE - get_stride_offset(history.past, first))
    _append_centered(state, x[:row_count])
    compute_window_sums(
        state.products, state.centered, state.centered, history.past, first, state.sums[:row_count]
    )
    _compute_row_stats(state, first, row_count)
    return row_count


@inline
def write_correlations(state: Autocorrelation, row_count: int, acf: Matrix) -> None:
    """Write the autocorrelations of the last `row_count` rows to `acf`, starting at lag 0."""
    _write_scaled_sums(state, row_count, SCALE, acf)
    for row in range(row_count):
        acf[row, 0] = math.nan if math.isnan(state.row_stats[SCALE, row]) else 1.0


@inline
def write_covariances(state: Autocorrelation, row_count: int, gamma: Matrix) -> None:
    """Write the autocovariances of the last `row_count` rows to `gamma`, starting at lag 0."""
    _write_scaled_sums(state, row_count, INVERSE_COUNT, gamma)


@inline
def write_band(state: Autocorrelation, band: Vector) -> None:
    """Write the half-width of the 95% white-noise confidence band for the last appended rows."""
    for row in range(0, band.size, LANES):
        width = NORMAL_975 / sqrt(load(state.row_stats, (COUNT, row)))
        store_masked(band, row, where(load(state.row_stats, (SCALE, row)) > 0.0, width, math.nan))


@inline
def get_acf_status(state: Autocorrelation, result: float) -> int:
    """Return the status of the last row, whose output is `result`."""
    return get_result_status(result, WARMING if state.value_count < state.min_periods else CONSTANT)


@inline
def _append_centered(state: Autocorrelation, x: Vector) -> None:
    """Append `x` to the history, and extend `centered` and `prefix_sums`."""
    history, centered, prefix_sums = state.history, state.centered, state.prefix_sums
    first = history.filled
    if state.value_count == 0 or (state.window and first in (0, history.past)):
        state.origin = x[0]  # every window that ends in this block contains this value
    if first == history.past:
        _center_past(state)
    copy_values(x, history.values[0, first:])
    origin, total = state.origin, prefix_sums[first]
    for i, value in enumerate(x):
        total += value - origin
        centered[first + i], prefix_sums[first + i + 1] = value - origin, total
    history.filled += x.size


@kernel
def _center_past(state: Autocorrelation) -> None:
    """Recompute `centered` and `prefix_sums` for the past rows, at the start of a block."""
    past, values, origin = state.history.past, state.history.values[0], state.origin
    centered, prefix_sums = state.centered, state.prefix_sums
    total = prefix_sums[past] = 0.0
    for t in range(past - 1, -1, -1):
        total -= values[t] - origin
        centered[t], prefix_sums[t] = values[t] - origin, total
    if state.window:
        begin_block(state.products, centered[:past], centered[:past])


@inline
def _compute_row_stats(state: Autocorrelation, first: int, row_count: int) -> None:
    """Fill `row_stats` for `row_count` rows, starting at history index `first`."""
    prefix_sums, window = state.prefix_sums, state.window
    row_stats, sums = state.row_stats, state.sums
    for row in range(row_count):
        row_stats[SUM_SQUARES, row] = sums[row, 0]
    for row in range(0 if window else row_count):
        row_stats[TOTAL, row] = state.total = state.total + state.centered[first + row]
        if 0 < state.value_count + row + 1 < state.head_sums.size:
            state.head_sums[state.value_count + row + 1] = state.total
    for row in range(0, row_count, LANES):
        n, edge_sum = iota(state.value_count + row + 1), load(prefix_sums, first + row + 1)
        is_warm = n >= state.min_periods
        if window:
            n = minimum(iota(first + row + 1), window)
            total = edge_sum = edge_sum - load_masked(prefix_sums, first + row + 1 - window, 0.0)
        else:
            total = load(row_stats, (TOTAL, row))
        n = where(is_warm, n, math.nan)
        inverse_count = 1.0 / n
        mean = total * inverse_count
        sum_squares = load(row_stats, (SUM_SQUARES, row)) - total * mean
        store(row_stats, (COUNT, row), n)
        store(row_stats, (INVERSE_COUNT, row), inverse_count)
        store(row_stats, (MEAN, row), mean)
        store(row_stats, (CORRECTION, row), edge_sum - n * mean)
        store(row_stats, (SCALE, row), where(sum_squares > 0.0, 1.0 / sum_squares, math.nan))
    state.value_count += row_count


@inline
def _write_scaled_sums(
    state: Autocorrelation, row_count: int, factor_index: int, result: Matrix
) -> None:
    """Write the sums of products about each window's mean, times `row_stats[factor_index]`.

    `sums` holds products about the origin. The correction for lag k excludes the window's first k
    values from the later factors, and its last k values from the earlier factors.
    """
    prefix_sums, row_stats = state.prefix_sums, state.row_stats
    window, sums = state.window, state.sums
    head_sums = prefix_sums if window else state.head_sums
    width, out = result.shape[1], flatten_array(result)
    first = state.history.filled - row_count
    for row in range(row_count):
        end = first + row + 1
        start = end - window if 0 < window < end else 0
        mean, scale = row_stats[MEAN, row], row_stats[factor_index, row]
        correction = row_stats[CORRECTION, row] - iota(0) * mean
        for lag in range(0, width, LANES):
            head, tail = load(head_sums, start + lag), load_reversed(prefix_sums, end - lag)
            products = load(sums, (row, lag)) + mean * (head - tail + correction)
            correction -= LANES * mean
            # Excess lanes are written to the next row, and overwritten when it is processed.
            store_masked(out, row * width + lag, products * scale)
            prefetch(out, (row + STRIDE) * width + lag)
