"""The regression that AR and ADF share: a difference on the lagged level and lagged differences.

    y[t] - y[t-1]  on  1,  y[t-1],  y[t-1] - y[t-2],  ...

These regressors span the same space as the lagged levels, which are almost collinear for a
near-integrated series such as a price.
"""

import sys

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import Lanes, load
from streamts.kernels.jit import inline
from streamts.kernels.regression.gram import Gram, reserve_group_rows

LEVEL, DIFFERENCE, TIME = range(3)  # series indices in `History.values`
ROUNDING_ERROR = 2 * sys.float_info.epsilon


def build_difference_columns(lags: int) -> list[tuple[int, int]]:
    """Return the (series, lag) of the level, of `lags` lagged differences, and of the response."""
    return [(LEVEL, 1), *((DIFFERENCE, lag) for lag in range(1, lags + 1)), (DIFFERENCE, 0)]


@inline
def append_levels(gram: Gram, levels: Vector) -> int:
    """Append as many of `levels` as fit in the current group, and return their count."""
    row_count = min(reserve_group_rows(gram), levels.size)
    values, start = gram.history.values, gram.history.filled
    append_differences(levels[:row_count], values[LEVEL], values[DIFFERENCE], start)
    if len(values) > TIME:
        for index in range(start, start + row_count):
            values[TIME, index] = values[TIME, index - 1] + 1.0 if index else 0.0
    return row_count


@inline
def append_differences(new_levels: Vector, levels: Vector, differences: Vector, start: int) -> None:
    """Write `new_levels` to `levels` and their differences to `differences`, from `start` on."""
    previous = levels[start - 1] if start else new_levels[0]
    for i, level in enumerate(new_levels):
        levels[start + i], differences[start + i] = level, level - previous
        previous = level


@inline
def compute_rounding_noise(gram: Gram) -> Lanes:
    """Return an upper bound on what rounding the levels to floats adds to a sum of squares."""
    error = load(gram.history.values, (LEVEL, gram.group_start - 1)) * ROUNDING_ERROR
    return error * error * load(gram.matrix, (0, 0, 0))
