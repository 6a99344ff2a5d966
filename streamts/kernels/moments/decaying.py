"""Exponentially weighted moments of one or two series, at regular or irregular times.

With a the decay since the previous observation, and a prime for that observation's values:

    V = a * W'                  the weight of the earlier observations
    W = V + 1                   the total weight
    P = a^2 * P' + 2 * V        W^2 minus the sum of squared weights, without cancellation
    E = x - x' + D'             x minus the previous mean
    D = E * V / W               x minus the mean
    C = a * C' + Ex * Dy        the sum of products about the means: P / W times the covariance

Only differences of the inputs enter, so a large offset causes no cancellation error. At regular
times W and P reach a fixed point, after which a row needs no division.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import fma
from streamts.kernels.jit import inline
from streamts.kernels.moments.central_moments import UNDEFINED, Moments
from streamts.kernels.moments.moment_sums import DISPERSION_SUM_COUNT, MEAN_SUM_COUNT
from streamts.kernels.record import Record, Saved
from streamts.kernels.regression.gram import UNDERFLOW_THRESHOLD
from streamts.kernels.status import CONSTANT, WARMING, get_result_status

MIN_EXPONENT = -300.0  # of a decay, so that its square is not subnormal
FLUSH_PERIOD = 64  # observations between tests for values near the slow subnormal range
PREFETCH_ROWS = 640  # the prefetch distance in the input arrays
type Weights = tuple[float, float, float, float]  # W, P, V / W and W / P


class DecayingMoments(Record):
    rate: float  # the logarithm of the decay per unit of time
    unit_decay: float  # exp(`rate`)
    min_periods: int
    count: Saved[int]  # observations so far
    last_time: Saved[float]
    weight: Saved[float]  # W
    cross_weight: Saved[float]  # P
    latest: Saved[Vector]  # `Moments`, with C in place of each variance
    retention: float  # V / W
    normalizer: float  # W / P
    steady_decay: float  # a decay that leaves W and P unchanged, or 0 if none is known

    @classmethod
    def create(cls, halflife: float, min_periods: int) -> Self:
        rate = max(-math.log(2) / halflife, MIN_EXPONENT)
        return cls(
            rate=rate, unit_decay=math.exp(rate), min_periods=min_periods, latest=len(UNDEFINED)
        )

    def load(self, saved: dict[str, Any]) -> None:
        super().load(_apply_pending_rows(saved) if "pending" in saved else saved)


@inline
def smooth_rows(
    moments: DecayingMoments,
    times: tuple[Vector, int],
    x: Vector,
    y: Vector,
    write: Any,
    statistic: int,
    out: Any,
    sum_count: int,
) -> None:
    """Call a writer of `central_moments` for each row.

    `times` holds the ticks' times or, for rows, an empty vector and the first row's number.
    `sum_count` is a constant, which selects the moments to keep: see `moment_sums.py`.
    """
    (tick_times, first_row), saved = times, moments.latest
    latest = Moments(saved[0], saved[1], saved[2], saved[3], saved[4], saved[5], saved[6])
    weights = moments.weight, moments.cross_weight, moments.retention, moments.normalizer
    i, steady_decay = 0, moments.steady_decay
    while i < x.size:
        if math.isnan(x[i]) or math.isnan(y[i]):
            write(statistic, UNDEFINED, out, i)
            i += 1
            continue
        now, count = tick_times[i] if tick_times.size else float(first_row + i), moments.count
        if count % FLUSH_PERIOD == 0:
            latest = _flush_tiny_moments(latest)
        # The rows from `start` to before `end` have the same decay, unless one is missing.
        start, end, is_warming = i, i + 1, count + 1 < moments.min_periods
        elapsed, decay = now - moments.last_time, moments.unit_decay
        if elapsed != 1.0:
            decay = math.exp(max(max(elapsed, 0.0) * moments.rate, MIN_EXPONENT))
        elif not (tick_times.size or is_warming):
            end = min(x.size, i + FLUSH_PERIOD - count % FLUSH_PERIOD)
        is_steady = decay == steady_decay
        for row in range(np.uint64(start), np.uint64(end)):
            prefetch(x, row + np.uint64(PREFETCH_ROWS))
            prefetch(y, row + np.uint64(PREFETCH_ROWS))
            if math.isnan(x[row]) or math.isnan(y[row]):
                break
            if not is_steady:
                weights, is_steady = _advance_weights(weights, decay)
            latest = _add_observation(latest, x[row], y[row], decay, weights[2])
            write(statistic, _normalize_moments(latest, weights[3]), out, row)
            i += 1
        if is_warming:
            write(statistic, UNDEFINED, out, start)
        moments.count, moments.last_time = count + i - start, now + (i - start - 1)
        steady_decay = decay if is_steady else 0.0
    moments.weight, moments.cross_weight, moments.retention, moments.normalizer = weights
    moments.steady_decay = steady_decay
    saved[0], saved[2] = latest.x, latest.deviation_x
    if sum_count > MEAN_SUM_COUNT:
        saved[4] = latest.xx
    if sum_count > DISPERSION_SUM_COUNT:
        saved[1], saved[3], saved[5], saved[6] = latest.y, latest.deviation_y, latest.xy, latest.yy


@inline
def get_decaying_status(moments: DecayingMoments, result: float) -> int:
    return get_result_status(result, WARMING if moments.count < moments.min_periods else CONSTANT)


@inline
def _advance_weights(weights: Weights, decay: float) -> tuple[Weights, bool]:
    """Return the next weights, and whether they are a fixed point."""
    last_weight, last_cross_weight, _, _ = weights
    old_weight, weight = decay * last_weight, fma(decay, last_weight, 1.0)
    cross_weight = fma(decay * decay, last_cross_weight, 2.0 * old_weight)
    is_steady = weight == last_weight and cross_weight == last_cross_weight
    return (weight, cross_weight, old_weight / weight, weight / cross_weight), is_steady


@inline
def _add_observation(last: Moments, x: float, y: float, decay: float, retention: float) -> Moments:
    """Return the next D and C. Each depends on its last value through a single operation."""
    change_x, change_y = x - last.x, y - last.y
    error_x, error_y = change_x + last.deviation_x, change_y + last.deviation_y
    deviation_x = fma(retention, last.deviation_x, retention * change_x)
    deviation_y = fma(retention, last.deviation_y, retention * change_y)
    xx = fma(decay, last.xx, error_x * deviation_x)
    xy = fma(decay, last.xy, error_x * deviation_y)
    return Moments(
        x, y, deviation_x, deviation_y, xx, xy, fma(decay, last.yy, error_y * deviation_y)
    )


@inline
def _normalize_moments(moments: Moments, normalizer: float) -> Moments:
    x, y, deviation_x, deviation_y, xx, xy, yy = moments
    return Moments(
        x, y, deviation_x, deviation_y, xx * normalizer, xy * normalizer, yy * normalizer
    )


@inline
def _flush_tiny_moments(moments: Moments) -> Moments:
    x, y, deviation_x, deviation_y, xx, xy, yy = moments
    deviation_x, deviation_y = _flush_tiny(deviation_x), _flush_tiny(deviation_y)
    return Moments(
        x, y, deviation_x, deviation_y, _flush_tiny(xx), _flush_tiny(xy), _flush_tiny(yy)
    )


@inline
def _flush_tiny(value: float) -> float:
    return 0.0 if abs(value) < UNDERFLOW_THRESHOLD else value


def _apply_pending_rows(saved: dict[str, Any]) -> dict[str, Any]:
    """Migrate a state that holds W * D and C at a multiple of eight rows, and the later rows."""
    weight, cross_weight, carries = saved["weight"], saved["cross_weight"], saved["carries"]
    deviations, products = carries[2:4] / max(weight, 1.0), carries[4:]
    rows = saved["pending"].T[: saved["count"] % 8 + 1]
    for change, decay in zip(np.diff(rows[:, :2], axis=0), rows[1:, 2], strict=True):
        errors, old_weight = change + deviations, decay * weight
        weight, cross_weight = old_weight + 1, decay**2 * cross_weight + 2 * old_weight
        deviations = errors * old_weight / weight
        products = decay * products + errors[[0, 0, 1]] * deviations[[0, 1, 1]]
    latest = np.concatenate([rows[-1, :2], deviations, products])
    return saved | {"weight": weight, "cross_weight": cross_weight, "latest": latest}
