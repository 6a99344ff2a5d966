"""The central moments of a row's window, and the statistics derived from them.

Exponential weights, row windows and time windows each compute the moments, and share the rest.
Values are scalars or `Lanes`.
"""

import math
from typing import Any, NamedTuple

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    load,
    maximum,
    minimum,
    sqrt,
    store_masked,
    to_bitmask,
    where,
)
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import inline
from streamts.kernels.moments.moment_sums import Sums


class Moments(NamedTuple):
    x: Any  # the row's values; for `Statistic.SUM`, the sum
    y: Any
    deviation_x: Any  # those values minus the means
    deviation_y: Any
    xx: Any  # the variances and the covariance
    xy: Any
    yy: Any


UNDEFINED = Moments(*[math.nan] * len(Moments._fields))


@inline
def center_sums(sums: Sums, count: Any, origin: Any, latest: Any, ddof: int) -> Moments:
    """Return the moments, from sums about `origin`.

    `origin` and `latest` are (x, y) pairs. If `count` is NaN, so is every statistic.
    """
    x, xx, y, xy, yy = sums
    inverse, normalizer = 1.0 / count, 1.0 / (count - ddof)
    mean_x, mean_y = x * inverse, y * inverse
    return Moments(
        latest[0],
        latest[1],
        latest[0] - origin[0] - mean_x,
        latest[1] - origin[1] - mean_y,
        (xx - x * mean_x) * normalizer,
        (xy - x * mean_y) * normalizer,
        (yy - y * mean_y) * normalizer,
    )


@inline
def compute_correlation(xx: Any, xy: Any, yy: Any) -> Any:
    """Return the correlation from sums of products about the means, or NaN if it is undefined."""
    product = xx * yy
    scale, in_range = sqrt(product), (abs(product) > 1e-290) & (product < math.inf)
    if to_bitmask(~in_range):  # a second sqrt is slow: use it only on overflow or underflow
        scale = where(in_range, scale, sqrt(xx) * sqrt(yy))
        scale = where(scale > 0.0, scale, math.nan)
    return minimum(1.0, maximum(-1.0, xy / scale))


@inline
def compute_regression(moments: Moments) -> tuple[Any, Any, Any, Any]:
    """Return beta, alpha, the residual and R squared of the regression of y on x."""
    x, y, deviation_x, deviation_y, xx, xy, yy = moments
    beta = xy / xx
    beta = where((xx > 0.0) & (abs(beta) < math.inf), beta, math.nan)
    residual = deviation_y - beta * deviation_x
    r_squared = where(yy > 0.0, minimum(1.0, beta * xy / yy), math.nan)
    return beta, y - beta * x - residual, residual, r_squared


# A scalar kernel takes one of these writers, with a statistic for it, to store each row's result.


@inline
def write_univariate(statistic: int, moments: Moments, out: Vector, row: int) -> None:
    if statistic == Statistic.MEAN:
        out[row] = moments.x - moments.deviation_x
    elif statistic == Statistic.SUM:
        out[row] = moments.x
    elif statistic == Statistic.VARIANCE:
        out[row] = maximum(0.0, moments.xx)
    elif statistic == Statistic.STD:
        out[row] = sqrt(maximum(0.0, moments.xx))
    else:
        out[row] = _compute_zscore(moments.deviation_x, moments.xx)


@inline
def write_bivariate(statistic: int, moments: Moments, out: Vector, row: int) -> None:
    if statistic == Statistic.CORRELATION:
        out[row] = compute_correlation(moments.xx, moments.xy, moments.yy)
    else:
        out[row] = moments.xy


@inline
def write_regression(_: int, moments: Moments, out: Any, row: int) -> None:
    out[0][row], out[1][row], out[2][row], out[3][row] = compute_regression(moments)


@inline
def write_table(statistic: int, moments: Moments, table: Matrix, row: int) -> None:
    """Store what `finish_table` needs for a z-score or a correlation."""
    is_zscore = statistic == Statistic.ZSCORE
    table[0, row], table[1, row] = moments.xx, moments.deviation_x if is_zscore else moments.xy
    if not is_zscore:
        table[2, row] = moments.yy


@inline
def finish_table(statistic: int, table: Matrix, out: Vector) -> None:
    """Take the roots and quotients in SIMD. One at a time, they cost more than the moments."""
    for i in range(0, out.size, LANES):
        xx, numerator = load(table, (0, i)), load(table, (1, i))
        if statistic == Statistic.ZSCORE:
            result = _compute_zscore(numerator, xx)
        else:
            result = compute_correlation(xx, numerator, load(table, (2, i)))
        store_masked(out, i, result)


@inline
def _compute_zscore(deviation: Any, variance: Any) -> Any:
    std = sqrt(maximum(0.0, variance))
    return where(std > 0.0, deviation / std, math.nan)
