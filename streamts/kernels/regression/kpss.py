"""The KPSS statistic: the squared partial sums S of the residuals, over their long-run variance.

It is computed from sliding sums. If cancellation makes those inaccurate, as when the trend is much
larger than the noise, or if a row needs more lags than are tracked, it is computed directly in a
few passes over the window.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.prefix_sum import prefix_sum, reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    broadcast_lane,
    iota,
    load,
    load_masked,
    maximum,
    store,
    store_masked,
    where,
)
from streamts.kernels.correlation.autocorrelation import (
    MEAN,
    SCALE,
    Autocorrelation,
    append_values,
    write_covariances,
)
from streamts.kernels.correlation.lagged_products import STRIDE, load_reversed
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Shared
from streamts.kernels.regression.autoregression import ROUNDING_ERROR

AUTOMATIC_LAGS = -1
SUM_P, SUM_P2, SUM_TP, SUM_T2P = range(4)  # row indices in `KPSSSums.moments`
MAX_TRACKED_LAGS = 1_000
BARTLETT_CONSTANT = 1.1447  # in the optimal bandwidth of the Bartlett kernel
CANCELLATION_THRESHOLD = 1e-7  # a difference below this fraction of its terms is too inexact
# Squared residuals below this fraction of the sum of squares, 1 / SCALE, are rounding errors.
EXACT_FIT_TOLERANCE = 1e-20


class KPSSSums(Record):
    lags: int
    pilot_lags: int  # the number of autocovariances that automatic lag selection uses
    has_slope: int
    acf: Autocorrelation
    # [moment, t]: prefix sums of P, P^2, t P and t^2 P, where P is the prefix sum of the centered
    # values in `acf`. They are indexed like P.
    moments: Matrix
    gamma: Shared[Matrix]  # [row of the stride, lag]
    residuals: Shared[Vector]
    partial_sums: Shared[Vector]

    stored_keys = {"acf": "auto"}

    @classmethod
    def create(cls, window: int, lags: int, has_slope: bool) -> Self:
        pilot_lags = int(window ** (2 / 9)) if lags == AUTOMATIC_LAGS else 0
        # The automatic choice if all pilot lags are perfectly correlated, as in a random walk.
        random_walk_lags = int(
            BARTLETT_CONSTANT
            * ((pilot_lags * (pilot_lags + 1) / (2 * pilot_lags + 1)) ** 2 * window) ** (1 / 3)
        )
        tracked_lags = min(max(lags, random_walk_lags) | 7, MAX_TRACKED_LAGS, window - 1)
        acf = Autocorrelation.create(tracked_lags, window, window)
        return cls(
            lags=lags,
            pilot_lags=pilot_lags,
            has_slope=has_slope,
            acf=acf,
            moments=(4, acf.prefix_sums.size),
            gamma=(STRIDE, tracked_lags + 1),
            residuals=window + LANES,
            partial_sums=window + LANES,
        )


@inline
def append_kpss_values(sums: KPSSSums, x: Vector) -> int:
    """Append as many values of `x` as fit in the stride, and return their count."""
    row_count = append_values(sums.acf, x)
    write_covariances(sums.acf, row_count, sums.gamma)
    _extend_moments(sums, sums.acf.history.filled - row_count)
    return row_count


@inline
def compute_kpss_statistic(sums: KPSSSums, row: int, end: int) -> tuple[float, int]:
    """Return the statistic and its number of lags for the window that ends at history index `end`.

    `row` is the index of that window among the values that were just appended.
    """
    # While a snapshot is replayed, the value count exceeds the length of the history.
    if end < sums.acf.window or not sums.acf.row_stats[SCALE, row] > 0.0:
        return math.nan, 0
    gamma, (numerator, slope) = sums.gamma[row], _compute_numerator(sums, row, end)
    if sums.has_slope:
        _remove_slope(sums.acf, end, slope, gamma)
    lags = _select_lags(sums, gamma)
    if lags >= gamma.size or math.isnan(numerator):
        return _compute_statistic_directly(sums, row, end)
    weighted = broadcast(0.0)
    for lag in range(0, lags + 1, LANES):
        weights = maximum(lags + 1 - iota(lag), 0.0)
        weighted += weights * load_masked(gamma, lag, 0.0)
    variance = 2 * reduce_sum(weighted) / (lags + 1) - gamma[0]
    return numerator / (sums.acf.window**2 * variance), lags


@inline
def _select_lags(sums: KPSSSums, gamma: Vector) -> int:
    """Return the fixed number of lags, or select it as in Hobijn, Franses and Ooms (1998)."""
    if sums.lags != AUTOMATIC_LAGS:
        return sums.lags
    s0, s1, n = gamma[0], 0.0, sums.acf.window
    for lag in range(1, sums.pilot_lags + 1):
        s0, s1 = s0 + 2 * gamma[lag], s1 + 2 * lag * gamma[lag]
    lags = BARTLETT_CONSTANT * ((s1 / s0) ** 2 * n) ** (1 / 3)
    return int(lags) if lags < n else n - 1


@inline
def _extend_moments(sums: KPSSSums, first: int) -> None:
    history, prefix_sums, moments = sums.acf.history, sums.acf.prefix_sums, sums.moments
    start = 0 if first < history.past else history.past
    if first == start:
        moments[:, start] = 0.0
        _accumulate_moments(prefix_sums, moments, start, start, 0, -1)
    _accumulate_moments(prefix_sums, moments, start, first + 1, history.filled + 1, 1)


@inline
def _accumulate_moments(
    prefix_sums: Vector, moments: Matrix, start: int, first: int, end: int, step: int
) -> None:
    """Extend `moments` from `first` to `end`, in the direction `step`.

    The sums run outward from the block's `start`, so a window never subtracts expired values.
    """
    is_backward = int(step < 0)
    previous = first - 1 + is_backward
    sum_p, sum_p2 = moments[SUM_P, previous], moments[SUM_P2, previous]
    sum_tp, sum_t2p = moments[SUM_TP, previous], moments[SUM_T2P, previous]
    for t in range(first, end, step):
        value, index, time = prefix_sums[np.uint64(t)], np.uint64(t - is_backward), float(t - start)
        term = step * value
        sum_p, sum_p2 = sum_p + term, sum_p2 + term * value
        sum_tp, sum_t2p = sum_tp + term * time, sum_t2p + term * time * time
        moments[SUM_P, index], moments[SUM_P2, index] = sum_p, sum_p2
        moments[SUM_TP, index], moments[SUM_T2P, index] = sum_tp, sum_t2p


@inline
def _compute_numerator(sums: KPSSSums, row: int, end: int) -> tuple[float, float]:
    """Return the sum of S^2, or NaN if cancellation makes it inexact, and the fitted slope.

    For j from 1 to n, S[j] = P[j] - P[0] - mean j - slope j (j - n) / 2.
    """
    acf, moments, start = sums.acf, sums.moments, end - sums.acf.window
    n, mean, p0 = float(acf.window), acf.row_stats[MEAN, row], acf.prefix_sums[start]
    sum_p = moments[SUM_P, end] - moments[SUM_P, start]
    sum_p2 = moments[SUM_P2, end] - moments[SUM_P2, start]
    sum_tp = moments[SUM_TP, end] - moments[SUM_TP, start]
    shift = n - start if start else 0.0  # j minus the t of `moments`
    sum_jp, time_squares = sum_tp + shift * sum_p, _sum_time_squares(n)
    mean_baseline, slope = p0 + mean * (n + 1) / 2, 0.0
    numerator = sum_p2 + mean_baseline * (n * mean_baseline - 2 * sum_p)
    numerator += mean * (mean * time_squares - 2 * sum_jp + (n + 1) * sum_p)
    if sums.has_slope:
        sum_t2p = moments[SUM_T2P, end] - moments[SUM_T2P, start]
        sum_j2p = sum_t2p + shift * (sum_tp + sum_jp)
        quadratic_products = (sum_j2p - n * sum_jp) / 2 + time_squares * (p0 + mean * n / 2)
        slope = (n * mean_baseline - sum_p) / time_squares
        numerator += slope * (slope * time_squares * (n * n + 1) / 10 - 2 * quadratic_products)
    return numerator if numerator > CANCELLATION_THRESHOLD * sum_p2 else math.nan, slope


@inline
def _remove_slope(acf: Autocorrelation, end: int, slope: float, gamma: Vector) -> None:
    """Convert `gamma` from autocovariances about the mean to those about the linear trend."""
    n = float(acf.window)
    prefix_sums, scale = acf.prefix_sums[end - acf.window : end + 1], slope / n
    trend_products, carry = 2 * slope * _sum_time_squares(n), broadcast(0.0)
    for first in range(0, gamma.size, LANES):
        lag, tail_sums = iota(first), load_reversed(prefix_sums, prefix_sums.size - 1 - first)
        edge_sums = (
            prefix_sums[-1] - tail_sums - load_masked(prefix_sums, first, 0.0) + prefix_sums[0]
        )
        cumulative_edge_sums = prefix_sum(edge_sums) + carry
        carry = broadcast_lane(cumulative_edge_sums, LANES - 1)
        cross_products = trend_products - edge_sums * ((n - 1) / 2) - cumulative_edge_sums
        trend_autocovariance = _sum_time_squares(n - lag) - (n - lag) * lag * lag * 0.25
        change = scale * (slope * trend_autocovariance - cross_products)
        store_masked(gamma, first, load_masked(gamma, first, 0.0) + change)


@inline
def _sum_time_squares(n: Any) -> Any:
    """Return the sum of squared deviations of `n` consecutive integers from their mean."""
    return n * (n * n - 1.0) * (1 / 12)


@kernel
def _compute_statistic_directly(sums: KPSSSums, row: int, end: int) -> tuple[float, int]:
    n, gamma = sums.acf.window, sums.gamma[row]
    numerator = _compute_residuals(sums, row, end)
    residuals, partial_sums = sums.residuals[:n], sums.partial_sums[:n]
    for lag in range(sums.pilot_lags + 1):
        products = broadcast(0.0)
        for t in range(0, n - lag, LANES):
            products += load(sums.residuals, t) * load_masked(residuals, t + lag, 0.0)
        gamma[lag] = reduce_sum(products)
    lags = _select_lags(sums, gamma)
    # The Bartlett weight of a pair of rows is proportional to the number of segments of lags + 1
    # rows that contain both.
    squares = broadcast(0.0)
    for t in range(0, n + lags, LANES):
        preceding_sums = load_masked(partial_sums, t - lags - 1, 0.0)
        segment_sums = load_masked(partial_sums, t, 0.0) - preceding_sums
        squares += segment_sums * segment_sums
    rounding_error = sums.acf.history.values[0, end - 1] * ROUNDING_ERROR
    noise = n * rounding_error * rounding_error
    if gamma[0] <= EXACT_FIT_TOLERANCE / sums.acf.row_stats[SCALE, row] + noise:
        return math.nan, 0
    return numerator * (lags + 1) / (n * reduce_sum(squares)), lags


@inline
def _compute_residuals(sums: KPSSSums, row: int, end: int) -> float:
    """Fill `residuals` and `partial_sums`, and return the sum of the squared partial sums."""
    n, mean = sums.acf.window, sums.acf.row_stats[MEAN, row]
    values, middle = sums.acf.centered[end - n : end], (n - 1) / 2
    time_products = carry = numerator = broadcast(0.0)
    for t in range(0, n if sums.has_slope else 0, LANES):
        time_products += (load_masked(values, t, mean) - mean) * iota(t - middle)
    slope = reduce_sum(time_products) / _sum_time_squares(float(n))
    for t in range(0, n, LANES):
        fitted = mean + slope * iota(t - middle)
        residuals = where(iota(t) < n, load_masked(values, t, 0.0) - fitted, 0.0)
        group_sums = prefix_sum(residuals)
        store(sums.residuals, t, residuals)
        store(sums.partial_sums, t, group_sums + carry)
        numerator += (group_sums + carry) * (group_sums + carry)
        carry += broadcast_lane(group_sums, LANES - 1)
    return reduce_sum(numerator)
