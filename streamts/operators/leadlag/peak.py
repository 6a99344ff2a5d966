"""The lead, its significance and its confidence interval, from the Hayashi-Yoshida sums.

If the prices are unrelated, each product at a lag is equally likely to be negative or positive,
for any tails and volatility. The test therefore compares the sum of the products' signed square
roots with its standard deviation under random signs.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, load_masked, maximum, minimum, to_bitmask
from streamts.kernels.correlation.hayashi_yoshida import (
    ADJACENT_ROOTS,
    DURATIONS,
    ENTERING_WEIGHT,
    LEAVING_WEIGHT,
    MAGNITUDES,
    PRODUCT_DELTA,
    ROOT_DELTA,
    SQUARES,
    OverlapSums,
)
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Shared
from streamts.operators.fields import Count, Flag, Number

SIGNIFICANCE_LEVEL = 0.05
INTERVAL_Z_SCORE = 2.0  # a lag this many standard errors below the peak is outside the interval
TIE_TOLERANCE = 1e-11  # correlations within this distance differ only by rounding error
MIN_VARIANCE = 1e-18  # keeps rounding error from being significant at a lag with no products
MAX_AUTOCORRELATION = 0.95
# The lowest and the highest set bit of each mask of lanes.
FIRST_LANES = np.array([(mask & -mask).bit_length() - 1 for mask in range(1 << LANES)], np.int8)
LAST_LANES = np.array([mask.bit_length() - 1 for mask in range(1 << LANES)], np.int8)


class LeadLagResult(NamedTuple):
    lag: Count
    corr: Number
    low: Number
    high: Number
    significant: Flag
    pvalue: Number
    leader: Count
    refined: Number
    ratio: Number
    at_edge: Flag
    instant_corr: Number


FIELD_COUNT = len(LeadLagResult._fields)


class CorrelationPeak(Record):
    result: Vector  # the fields of `LeadLagResult`
    corr: Shared[Vector]  # [lag + max_lag]
    roots: Shared[Vector]  # like `corr`, for the signed roots of the increments
    variance: Shared[Vector]  # of `roots`, if the prices are unrelated
    turnover: Shared[Vector]  # the variance of the terms that enter or leave `roots` up to a lag

    @classmethod
    def create(cls, max_lag: int) -> Self:
        lag_count = 2 * max_lag + 1
        curves = dict.fromkeys(("corr", "roots", "variance", "turnover"), lag_count)
        return cls(result=FIELD_COUNT, **curves)


@jit_optsize
def find_peak(peak: CorrelationPeak, overlaps: OverlapSums) -> None:
    """Fill `peak.result` from `overlaps`, with NaN if either price has no increment."""
    corr, totals, max_lag = peak.corr, overlaps.totals, overlaps.max_lag
    if not 0.0 < totals[0, SQUARES] * totals[1, SQUARES] < math.inf:
        peak.result[:] = math.nan
        return
    variance_scale = _compute_variance_inflation(overlaps) / (
        totals[0, MAGNITUDES] * totals[1, MAGNITUDES]
    )
    peak_index = _find_peak_index(corr, _fill_curves(peak, overlaps, variance_scale))
    sign = math.copysign(1.0, corr[peak_index])
    z_score = (
        sign * peak.roots[peak_index] / math.sqrt(max(peak.variance[peak_index], MIN_VARIANCE))
    )
    pvalue = min(corr.size * math.erfc(z_score / math.sqrt(2)), 1.0)  # Bonferroni, over the lags
    low, high = -float(max_lag), float(max_lag)
    if pvalue <= SIGNIFICANCE_LEVEL:
        first, last = _find_interval_indices(peak, sign)
        # The true lag is within half a row of the integer lag that peaks asymptotically.
        low = max(low, min(first, peak_index) - max_lag - 0.5)
        high = min(high, max(last, peak_index) - max_lag + 0.5)
    fields = (
        float(peak_index - max_lag),
        _clip_correlation(corr[peak_index]),
        low,
        high,
        1.0 * (pvalue <= SIGNIFICANCE_LEVEL),
        pvalue,
        1.0 * (low > 0) - 1.0 * (high < 0),
        peak_index - max_lag + _interpolate_peak_offset(corr, peak_index),
        compute_lead_lag_ratio(corr, max_lag),
        1.0 * (abs(peak_index - max_lag) == max_lag),
        _clip_correlation(corr[max_lag]),
    )
    for i, value in enumerate(fields):
        peak.result[i] = value


@inline
def _fill_curves(peak: CorrelationPeak, overlaps: OverlapSums, variance_scale: float) -> float:
    """Fill the curves of `peak`, and return the maximum |corr|."""
    corr, roots, variance, turnover = peak.corr, peak.roots, peak.variance, peak.turnover
    deltas, totals = overlaps.deltas, overlaps.totals
    scale = 1 / math.sqrt(totals[0, SQUARES] * totals[1, SQUARES])
    root_scale = 1 / math.sqrt(totals[0, MAGNITUDES] * totals[1, MAGNITUDES])
    products = root_sum = magnitudes = crossings = max_abs_corr = 0.0
    for i in range(corr.size):
        products += deltas[i, PRODUCT_DELTA]
        root_sum += deltas[i, ROOT_DELTA]
        magnitudes += deltas[i, ENTERING_WEIGHT] - deltas[i, LEAVING_WEIGHT]
        crossings += deltas[i, ENTERING_WEIGHT] + deltas[i, LEAVING_WEIGHT]
        corr[i], roots[i] = products * scale, root_sum * root_scale
        variance[i], turnover[i] = magnitudes * variance_scale, crossings * variance_scale
        max_abs_corr = max(max_abs_corr, abs(products * scale))
    return max_abs_corr


@inline
def _compute_variance_inflation(overlaps: OverlapSums) -> float:
    """Return the variance inflation due to autocorrelated increments (bid-ask bounce, momentum).

    Consecutive products differ in the increment of x, in that of y, or in both.
    """
    totals, head, tail = overlaps.totals, overlaps.head, overlaps.tail
    autocorrelation_x = totals[0, ADJACENT_ROOTS] / totals[0, MAGNITUDES]
    autocorrelation_y = totals[1, ADJACENT_ROOTS] / totals[1, MAGNITUDES]
    rate_x = (tail[0] - head[0]) / totals[0, DURATIONS]
    rate_y = (tail[1] - head[1]) / totals[1, DURATIONS]
    rate_both = rate_x * rate_y
    weighted_autocorrelation = (
        (rate_x - rate_both) * autocorrelation_x
        + (rate_y - rate_both) * autocorrelation_y
        + rate_both * autocorrelation_x * autocorrelation_y
    )
    return compute_ar1_inflation(weighted_autocorrelation / (rate_x + rate_y - rate_both))


@inline
def compute_ar1_inflation(autocorrelation: float) -> float:
    """Return the long-run variance of an AR(1) series over its variance, but at least 1."""
    clipped = min(max(autocorrelation, 0.0), MAX_AUTOCORRELATION)
    return (1 + clipped) / (1 - clipped)


@inline
def _find_peak_index(corr: Vector, max_abs_corr: float) -> int:
    """Return the middle of the first run of lags at `max_abs_corr`. Sparse ticks cause runs."""
    first = 0
    while abs(corr[first]) < max_abs_corr - TIE_TOLERANCE:
        first += 1
    last = first
    while last + 1 < corr.size and abs(corr[last + 1]) >= max_abs_corr - TIE_TOLERANCE:
        last += 1
    # Of two middle indices, select the one that is closer to lag 0.
    return (first + last + (first + last < corr.size - 1)) // 2


@inline
def _find_interval_indices(peak: CorrelationPeak, sign: float) -> tuple[int, int]:
    """Return the first and last index at which `peak.roots` is not significantly below its peak.

    Nearby lags share most of their products, and only unshared ones add variance to a difference.
    """
    roots, variance, turnover = peak.roots, peak.variance, peak.turnover
    peak_index, max_height = 0, -math.inf
    for root in roots:
        max_height = max(max_height, sign * root)
    while sign * roots[peak_index] < max_height - TIE_TOLERANCE:
        peak_index += 1
    first = last = peak_index
    for i in range(0, roots.size, LANES):
        unshared_variance = abs(load_masked(turnover, i, 0.0) - turnover[peak_index])
        total_variance = load_masked(variance, i, 0.0) + variance[peak_index]
        difference_variance = maximum(minimum(unshared_variance, total_variance), MIN_VARIANCE)
        deficit = roots[peak_index] - load_masked(roots, i, math.nan)
        mask = to_bitmask(deficit * deficit <= INTERVAL_Z_SCORE**2 * difference_variance)
        if mask:
            first, last = min(first, i + FIRST_LANES[mask]), max(last, i + LAST_LANES[mask])
    return first, last


@inline
def _interpolate_peak_offset(corr: Vector, peak_index: int) -> float:
    """Return the fractional offset of the peak from `peak_index`, from -1/2 to 1/2.

    A fractional lag splits a cusp between two rows. This solves for the split, assuming that the
    cusp decays geometrically, as it does with random ticks. A parabolic fit is biased toward 0.
    """
    if peak_index == 0 or peak_index == corr.size - 1 or abs(corr[peak_index]) <= TIE_TOLERANCE:
        return 0.0
    below, above = corr[peak_index - 1] / corr[peak_index], corr[peak_index + 1] / corr[peak_index]
    asymmetry = above - below
    if abs(asymmetry) <= 1e-9:
        return 0.0
    return min(max(asymmetry / (abs(asymmetry) + 1 - below * above), -0.5), 0.5)


@inline
def compute_lead_lag_ratio(corr: Vector, max_lag: int) -> float:
    """Return Huth and Abergel's lead-lag ratio."""
    leading = lagging = 0.0
    for i in range(max_lag):
        lagging += corr[i] * corr[i]
        leading += corr[max_lag + 1 + i] * corr[max_lag + 1 + i]
    return leading / lagging if lagging > TIE_TOLERANCE * TIE_TOLERANCE else math.nan


@inline
def _clip_correlation(corr: float) -> float:
    """Clip `corr` to [-1, 1], which the Hayashi-Yoshida estimate can exceed in a small sample."""
    return min(max(corr, -1.0), 1.0)
