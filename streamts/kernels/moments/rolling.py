"""Means, variances and covariances of one or two series over a sliding window of rows.

Sums and statistics are computed in separate loops over a tile of rows, because a fused loop would
run out of registers. `sum_count` is a constant: see `window_sums.py`.
"""

import math
from typing import Any, Self

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.prefix_sum import prefix_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    extract_lane,
    fma,
    iota,
    load,
    load_masked,
    maximum,
    sqrt,
    store,
    store_masked,
    where,
)
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.coverage import Coverage, mask_uncovered_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.moments.central_moments import compute_correlation
from streamts.kernels.moments.moment_sums import (
    BIVARIATE_SUM_COUNT,
    COVARIANCE_SUM_COUNT,
    DISPERSION_SUM_COUNT,
    MEAN_SUM_COUNT,
    Sums,
)
from streamts.kernels.moments.window_sums import WindowSums, append_row, append_rows, load_totals
from streamts.kernels.record import Record
from streamts.kernels.status import CONSTANT, WARMING, get_result_status

TILE_ROWS = 512
SUM_COUNTS = {
    Statistic.MEAN: MEAN_SUM_COUNT,
    Statistic.COVARIANCE: COVARIANCE_SUM_COUNT,
    Statistic.CORRELATION: BIVARIATE_SUM_COUNT,
    Statistic.REGRESSION: BIVARIATE_SUM_COUNT,
}


class RollingMoments(Record):
    statistic: int  # a `Statistic`
    ddof: int
    min_rows: int  # warm-up length in rows, including missing rows
    min_periods: int  # minimum number of complete rows in the window
    count: float  # number of complete rows in the latest window
    coverage: Coverage
    sums: WindowSums
    counts: Vector  # `count` for each row of the tile, or NaN if it has no result

    @classmethod
    def create(
        cls,
        statistic: Statistic,
        window: int,
        min_periods: int | None,
        ddof: int,
        has_missing: bool,
    ) -> Self:
        """Return the initial state. If `min_periods` is None, a result requires a full window."""
        sum_count = SUM_COUNTS.get(statistic, DISPERSION_SUM_COUNT)
        return cls(
            statistic=statistic,
            ddof=ddof,
            min_rows=window if min_periods is None else 0,
            min_periods=min_periods or min(statistic.get_default_periods(ddof), window),
            coverage=Coverage.create(window, has_missing and min_periods is None),
            sums=WindowSums.create(window, sum_count, has_missing),
            counts=min(window + LANES, TILE_ROWS),
        )


@inline
def update_moments(
    rolling: RollingMoments, x: Vector, y: Vector, out: Vector, std_out: Vector, sum_count: int
) -> int:
    """Write each row's statistic to `out`, and return the status of the last row.

    For a z-score, also write the standard deviation to `std_out`, unless that is empty. For a
    univariate statistic, pass `x` as `y`.
    """
    sums, statistic, ddof = rolling.sums, rolling.statistic, rolling.ddof
    n = float(sums.window)
    scale = _compute_scale(n, ddof, sum_count)
    if x.size == 1 and sums.offset and not std_out.size and is_window_full(sums):
        row_totals, row = append_row(sums, x[0], y[0], sum_count), (sums.origin_x, x[0])
        out[0], _ = _compute_statistic(statistic, row_totals, n, scale, row, sum_count)
        return get_result_status(out[0], CONSTANT)
    start, is_warming = 0, False
    while start < x.size:
        offset, is_full = sums.offset, is_window_full(sums)
        count = append_tile(rolling, x, y, start, sum_count)
        partial_sums, counts, origin = sums.partial_sums, rolling.counts, sums.origin_x
        tile_n, tile_scale = broadcast(n), broadcast(scale)
        for i in range(0, count, LANES):
            prefetch_next_call((x, y, out), start + i)
            if not is_full:
                tile_n = load(counts, i)
                tile_scale = _compute_scale(tile_n, ddof, sum_count)
            totals = load_totals(partial_sums, offset + i, sum_count)
            latest = origin, load(sums.values, (0, offset + i))
            result, std = _compute_statistic(
                statistic, totals, tile_n, tile_scale, latest, sum_count
            )
            # Lanes beyond the tile are overwritten by the next one.
            store_masked(out, start + i, result)
            if std_out.size:
                store_masked(std_out, start + i, std)
        start, is_warming = start + count, not is_full and math.isnan(counts[count - 1])
    return get_result_status(out[-1], WARMING if is_warming else CONSTANT)


@inline
def prefetch_next_call(columns: Any, row: int) -> None:
    """Prefetch `row` of the next call, whose columns usually follow `columns` in memory."""
    for column in columns:
        prefetch(column, column.size + row)


@inline
def is_window_full(sums: WindowSums) -> bool:
    """Return whether every later window has `window` complete rows."""
    return not sums.has_missing and sums.row_count >= sums.window


@inline
def append_tile(rolling: RollingMoments, x: Vector, y: Vector, start: int, sum_count: int) -> int:
    """Append the rows from index `start` that fit in a tile, and return their count.

    Unless the window was full, fill `counts` too.
    """
    sums = rolling.sums
    count = min(x.size - start, sums.window - sums.offset, TILE_ROWS)
    if not is_window_full(sums):
        _count_windows(rolling, x[start : start + count], y[start : start + count])
    append_rows(sums, x, y, start, count, sum_count)
    return count


@kernel
def _count_windows(rolling: RollingMoments, x: Vector, y: Vector) -> None:
    """Fill `counts` for rows that are about to be appended.

    Counts are exact, so unlike the sums they can be updated by subtracting the expired row.
    """
    sums, counts, count = rolling.sums, rolling.counts, rolling.count
    expired_x, expired_y = sums.values[0, sums.offset :], sums.values[-1, sums.offset :]
    for i in range(0, x.size, LANES):
        incoming = load_masked(x, i, 0.0) + load_masked(y, i, 0.0)
        outgoing = load(expired_x, i) + load(expired_y, i)
        change = where(incoming == incoming, 1.0, 0.0) - where(outgoing == outgoing, 1.0, 0.0)
        n = count + prefix_sum(change)
        is_warm = (n >= rolling.min_periods) & (iota(sums.row_count + i + 1) >= rolling.min_rows)
        store(counts, i, where((incoming == incoming) & is_warm, n, math.nan))
        count = extract_lane(n, min(x.size - i, LANES) - 1)
    rolling.count = count
    mask_uncovered_rows(rolling.coverage, sums.row_count, x, y, counts)


@inline
def _compute_scale(n: Any, ddof: int, sum_count: int) -> Any:
    return 1.0 / (n if sum_count == MEAN_SUM_COUNT else n * (n - ddof))


@inline
def _compute_statistic(
    statistic: int,
    totals: Sums,
    n: Any,
    scale: Any,
    latest: tuple[float, Any],
    sum_count: int,
) -> tuple[Any, Any]:
    """Return the statistic and, for a z-score, the standard deviation.

    `latest` is the origin and the last value of x. If `n` is NaN, so are the results. Values are
    scalars or `Lanes`.
    """
    (x, xx, y, xy, yy), (origin, value) = totals, latest
    if sum_count == MEAN_SUM_COUNT:
        return fma(x, scale, origin), n
    if sum_count == COVARIANCE_SUM_COUNT:
        return fma(-x, y, n * totals[1]) * scale, n
    # Each of these is n times the sum of products about the means, which needs no division.
    xx, xy, yy = fma(-x, x, n * xx), fma(-x, y, n * xy), fma(-y, y, n * yy)
    if sum_count == BIVARIATE_SUM_COUNT:
        return compute_correlation(xx, xy, yy), n
    variance = maximum(xx, 0.0) * scale
    if statistic == Statistic.VARIANCE:
        return variance, n
    std = sqrt(variance)
    if statistic == Statistic.STD:
        return std, std
    return where(std > 0.0, fma(n, value - origin, -x) / (n * std), math.nan), std
