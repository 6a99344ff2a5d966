"""Prediction intervals: mean ± multiplier * standard error.

The multiplier starts as the normal quantile. If it is adaptive, each outcome updates it:

    multiplier *= exp(ADAPTATION_RATE * (is_miss - miss_rate))

While it stays within its limits, the fraction of misses in T rows is therefore within about
log(MAX_MULTIPLIER / MIN_MULTIPLIER) / (ADAPTATION_RATE * T) of `miss_rate`, for any data. Each
horizon has a separate multiplier.
"""

import math
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved, Shared

ADAPTATION_RATE = 0.05
MIN_MULTIPLIER, MAX_MULTIPLIER = 1e-3, 1e3


def compute_normal_multiplier(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)


class ForecastIntervals(Record):
    """The multipliers, and a ring buffer that keeps forecasts until their outcomes are observed."""

    adaptive_horizons: int
    hit_factor: float
    miss_factor: float
    multipliers: Saved[Vector]  # [horizon - 1]
    origin_rows: Saved[Ints]  # [ring index]: the row on which the forecasts were made
    means: Saved[Matrix]  # [ring index, horizon - 1]
    margins: Saved[Matrix]
    standard_errors: Shared[Vector]  # [horizon - 1]: scratch space for the current forecasts

    stored_keys = {"multipliers": "widths", "origin_rows": "made_on"}

    @classmethod
    def create(cls, level: float, adaptive_horizons: int) -> Self:
        ring_size = max(adaptive_horizons, 1)
        return cls(
            adaptive_horizons=adaptive_horizons,
            hit_factor=math.exp(ADAPTATION_RATE * (level - 1)),
            miss_factor=math.exp(ADAPTATION_RATE * level),
            multipliers=np.full(ring_size, compute_normal_multiplier(level)),
            origin_rows=ring_size,
            means=(ring_size, ring_size),
            margins=(ring_size, ring_size),
            standard_errors=ring_size,
        )


@inline
def update_multipliers(intervals: ForecastIntervals, row: int, value: float) -> int:
    """Score the forecasts of `row` against `value`, and return the ring index for new forecasts."""
    adaptive_horizons, multipliers = intervals.adaptive_horizons, intervals.multipliers
    current_index = ring_index = row % adaptive_horizons if adaptive_horizons > 1 else 0
    for h in range(adaptive_horizons):
        ring_index = (ring_index or adaptive_horizons) - 1
        margin = intervals.margins[ring_index, h]
        if intervals.origin_rows[ring_index] == row - 1 - h and margin > 0.0:
            is_miss = abs(value - intervals.means[ring_index, h]) > margin
            multiplier = multipliers[h] * (
                intervals.miss_factor if is_miss else intervals.hit_factor
            )
            multipliers[h] = min(max(multiplier, MIN_MULTIPLIER), MAX_MULTIPLIER)
    intervals.origin_rows[current_index] = row
    return current_index


@inline
def record_forecasts(intervals: ForecastIntervals, ring_index: int, out: Any, i: int) -> None:
    """Store the margins at `ring_index`, and write the one-step interval to row `i` of `out`."""
    for h in range(intervals.multipliers.size):
        intervals.margins[ring_index, h] = intervals.multipliers[h] * intervals.standard_errors[h]
    write_interval(intervals.means[ring_index, 0], intervals.margins[ring_index, 0], out, i)


@inline
def write_interval(mean: float, margin: float, out: Any, i: int) -> None:
    out.forecast[i] = replace_infinity(mean)
    out.low[i], out.high[i] = replace_infinity(mean - margin), replace_infinity(mean + margin)


@inline
def replace_infinity(value: float) -> float:
    """Return `value`, or NaN if it is infinite."""
    return value if abs(value) < math.inf else math.nan
