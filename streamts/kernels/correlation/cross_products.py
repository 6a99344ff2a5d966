"""Sums of (x[t] - mean x)(y[t+h] - mean y) over a sliding window, for positive and negative h.

Converting products about the origin to products about the window means requires, for each lag, the
sums of the values that belong to a complete pair. In a window without gaps, prefix sums provide
them. With gaps they are lagged products too, which are updated only while the window has a gap.

One fused loop computes a row's output for both signs of the lag, so that the row's statistics are
loaded once. `xy` is a sum of products whose earlier factor is x and whose later factor is y. `n` is
the indicator of a complete row.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Matrix
from streamts.kernels.compiler.pointers import flatten_array, prefetch
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    iota,
    load,
    maximum,
    minimum,
    reverse_lanes,
    store_masked,
    where,
)
from streamts.kernels.correlation.centered_pair import COUNT, CenteredPair, X, Y, has_gaps
from streamts.kernels.correlation.lagged_products import (
    STRIDE,
    LaggedProducts,
    add_row,
    advance_sums,
    get_stride_offset,
    get_sum_arrays,
    load_reversed,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Shared

SCALE, PAIR_COUNT = COUNT + 1, COUNT + 2  # indices into `row_stats`, after X, Y and COUNT


class CrossProducts(Record):
    pair: CenteredPair
    summed_end: int  # the row index up to which `xy` and `yx` are summed
    gaps_summed_end: int  # the row index up to which the other products are summed
    xy: LaggedProducts
    yx: LaggedProducts
    xn: LaggedProducts
    nx: LaggedProducts
    yn: LaggedProducts
    ny: LaggedProducts
    nn: LaggedProducts
    row_stats: Shared[Matrix]
    """[statistic, row]. The caller sets X and Y (the means), COUNT, and SCALE (the factor for the
    sums). With gaps, `write_stride` sets PAIR_COUNT to the number of pairs at all lags >= 0."""

    @classmethod
    def create(cls, max_lag: int, window: int, max_rows: int) -> Self:
        sums = LaggedProducts.create(max_lag, window - max_lag)
        return cls(
            pair=CenteredPair.create(window, window - max_lag),
            row_stats=(PAIR_COUNT + 1, max_rows + LANES),
            **dict.fromkeys(("xy", "yx", "xn", "nx", "yn", "ny", "nn"), sums),
        )


@inline
def write_stride(cross: CrossProducts, first: int, row: int, out: Matrix) -> bool:
    """Write to `out` the scaled sums of the rows from history index `first`, within one stride.

    `row` is the index of the first of them in `row_stats`. Return whether any window has a gap.
    """
    pair, end = cross.pair, first + len(out)
    x, y, window = pair.centered[X], pair.centered[Y], pair.history.past
    advance_sums(cross.xy, x, y, window, cross.summed_end, first)
    advance_sums(cross.yx, y, x, window, cross.summed_end, first)
    cross.summed_end = end
    if not has_gaps(pair, first, end):
        _write_without_gaps(cross, first, row, out)
        return False
    _advance_gap_sums(cross, first)
    cross.gaps_summed_end = end
    _write_with_gaps(cross, first, row, out)
    return True


@inline
def _write_without_gaps(cross: CrossProducts, first: int, row: int, out: Matrix) -> None:
    """Write `out`. Lag h omits the leading series' last h values and the other series' first h."""
    pair, row_stats, window = cross.pair, cross.row_stats, cross.pair.history.past
    x, y = pair.centered[X], pair.centered[Y]
    prefix_x, prefix_y = pair.prefix_sums[X], pair.prefix_sums[Y]
    xy, yx = get_sum_arrays(cross.xy), get_sum_arrays(cross.yx)
    offset = get_stride_offset(window, first)
    for i in range(len(out)):
        t, start, stats_index = first + i, max(first + i + 1 - window, 0), np.uint64(row + i)
        mean_x, mean_y = row_stats[X, stats_index], row_stats[Y, stats_index]
        scale = row_stats[SCALE, stats_index]
        new_x, new_y, mean_product = x[np.uint64(t)], y[np.uint64(t)], mean_x * mean_y
        start_correction = mean_y * prefix_x[np.uint64(start)] - mean_x * prefix_y[np.uint64(start)]
        lag_correction = iota(0) * mean_product
        for lag in range(0, out.shape[1] // 2 + 1, LANES):
            index = offset + i, lag
            x_leads = add_row(xy, index, new_y * load_reversed(x, t - lag))
            x_leads += start_correction - lag_correction
            y_leads = add_row(yx, index, new_x * load_reversed(y, t - lag))
            y_leads -= start_correction + lag_correction
            x_leads += mean_x * load(prefix_y, start + lag)
            y_leads += mean_y * load(prefix_x, start + lag)
            x_leads -= mean_y * load_reversed(prefix_x, t + 1 - lag)
            y_leads -= mean_x * load_reversed(prefix_y, t + 1 - lag)
            _store_lags(out, i, lag, x_leads * scale, y_leads * scale)
            lag_correction += LANES * mean_product


@inline
def _advance_gap_sums(cross: CrossProducts, first: int) -> None:
    """Advance the products that involve the indicator `n` to row index `first`."""
    centered, window = cross.pair.centered, cross.pair.history.past
    summed_end = cross.gaps_summed_end
    x, y, n = centered[X], centered[Y], centered[COUNT]
    advance_sums(cross.xn, x, n, window, summed_end, first)
    advance_sums(cross.nx, n, x, window, summed_end, first)
    advance_sums(cross.yn, y, n, window, summed_end, first)
    advance_sums(cross.ny, n, y, window, summed_end, first)
    advance_sums(cross.nn, n, n, window, summed_end, first)


@kernel
def _write_with_gaps(cross: CrossProducts, first: int, row: int, out: Matrix) -> None:
    """Write `out`, with each lag's sum rescaled to the pair count of a window without gaps.

    An incomplete row adds no product and has no result, so it is skipped.
    """
    centered, row_stats, window = cross.pair.centered, cross.row_stats, cross.pair.history.past
    x, y, n, offset = centered[X], centered[Y], centered[COUNT], get_stride_offset(window, first)
    xy, xn, nx = get_sum_arrays(cross.xy), get_sum_arrays(cross.xn), get_sum_arrays(cross.nx)
    yx, yn, ny = get_sum_arrays(cross.yx), get_sum_arrays(cross.yn), get_sum_arrays(cross.ny)
    nn, max_lag = get_sum_arrays(cross.nn), out.shape[1] // 2
    for i in range(len(out)):
        t, length, stats_index = first + i, min(first + i + 1, window), np.uint64(row + i)
        mean_x, mean_y = row_stats[X, stats_index], row_stats[Y, stats_index]
        scale = row_stats[SCALE, stats_index] * row_stats[COUNT, stats_index]
        new_x, new_y, new_n = x[np.uint64(t)], y[np.uint64(t)], n[np.uint64(t)]
        total_pairs = broadcast(0.0)
        for lag in range(0, max_lag + 1 if new_n else 0, LANES):
            index, lags, lagged_index = (offset + i, lag), iota(lag), t - lag
            old_x, old_y = load_reversed(x, lagged_index), load_reversed(y, lagged_index)
            old_n = load_reversed(n, lagged_index)
            pair_count = add_row(nn, index, new_n * old_n)
            x_leads = add_row(xy, index, new_y * old_x) - mean_y * add_row(xn, index, new_n * old_x)
            y_leads = add_row(yx, index, new_x * old_y) - mean_x * add_row(yn, index, new_n * old_y)
            x_leads -= mean_x * (add_row(ny, index, new_y * old_n) - mean_y * pair_count)
            y_leads -= mean_y * (add_row(nx, index, new_x * old_n) - mean_x * pair_count)
            factor = where(
                pair_count > 0.0, (length - lags) * scale / (pair_count * length), math.nan
            )
            _store_lags(out, i, lag, x_leads * factor, y_leads * factor)
            total_pairs += where(lags <= max_lag, pair_count, 0.0)
        row_stats[PAIR_COUNT, stats_index] = reduce_sum(total_pairs)


@inline
def _store_lags(out: Matrix, row: int, lag: int, x_leads: Lanes, y_leads: Lanes) -> None:
    """Store eight lags of each sign, clipped to [-1, 1].

    Lag 0 is the middle column of `out`. `x_leads` extends to the right, and `y_leads` to the left.
    """
    right, left = out.shape[1] // 2 + lag, out.shape[1] // 2 - lag - (LANES - 1)
    store_masked(out, (row, left), reverse_lanes(minimum(1.0, maximum(-1.0, y_leads))))
    store_masked(out, (row, right), minimum(1.0, maximum(-1.0, x_leads)))
    prefetch(flatten_array(out), (row + STRIDE) * out.shape[1] + left)
    prefetch(flatten_array(out), (row + STRIDE) * out.shape[1] + right)
