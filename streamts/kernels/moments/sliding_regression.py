"""The regression of y on x over a sliding window of rows, from the sums of `RollingMoments`."""

import math
from typing import Any

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, store_masked
from streamts.kernels.jit import kernel
from streamts.kernels.moments.central_moments import center_sums, compute_regression
from streamts.kernels.moments.moment_sums import SUM_COUNT
from streamts.kernels.moments.rolling import (
    RollingMoments,
    append_tile,
    is_window_full,
    prefetch_next_call,
)
from streamts.kernels.moments.window_sums import load_totals
from streamts.kernels.status import CONSTANT, WARMING, get_result_status


@kernel
def update_regression(rolling: RollingMoments, x: Vector, y: Vector, out: Any) -> int:
    """Fill the fields of `out`, and return the last row's status."""
    sums, counts = rolling.sums, rolling.counts
    values, partial_sums, start, is_warming = sums.values, sums.partial_sums, 0, False
    while start < x.size:
        offset, is_full = sums.offset, is_window_full(sums)
        count = append_tile(rolling, x, y, start, SUM_COUNT)
        origin, window = (sums.origin_x, sums.origin_y), broadcast(sums.window)
        for i in range(0, count, LANES):
            prefetch_next_call((x, y, out[0], out[1], out[2], out[3]), start + i)
            totals = load_totals(partial_sums, offset + i, SUM_COUNT)
            latest = load(values, (0, offset + i)), load(values, (1, offset + i))
            moments = center_sums(totals, window if is_full else load(counts, i), origin, latest, 0)
            for field, result in enumerate(compute_regression(moments)):
                store_masked(out[field], start + i, result)
        start, is_warming = start + count, not is_full and math.isnan(counts[count - 1])
    return get_result_status(out[0][-1], WARMING if is_warming else CONSTANT)
