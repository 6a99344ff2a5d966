"""Log returns, and detection of the gaps in a series that a return must not span."""

import math
from typing import Any

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, fma, load_masked, store_masked, to_bitmask
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved

MAX_SERIES_ARGUMENT = 0.02
GAP_FACTOR = 50  # a gap exceeds this multiple of the mean spacing, once that has converged
PRIOR_SPACING_COUNT = 20  # after n spacings, the gap limit is scaled by 1 + this / n
SPACING_MEMORY = 256  # the effective sample size of the mean spacing


@inline
def compute_log_return(old: float, new: float) -> float:
    if not (old > 0.0 and new > 0.0):
        return math.nan
    s = (new - old) / (new + old)
    if abs(s) < MAX_SERIES_ARGUMENT:
        return _compute_twice_atanh(s)
    # new / old loses precision for a small change, and new - old for a fall to near zero.
    return math.log1p((new - old) / old) if new > 0.5 * old else math.log(new / old)


@inline
def compute_log_returns(old: Vector, new: Vector, out: Vector) -> None:
    """Write log(`new` / `old`) into `out`, with SIMD for small returns and a scalar fallback."""
    for i in range(0, new.size, LANES):
        before, after = load_masked(old, i, math.nan), load_masked(new, i, math.nan)
        s = (after - before) / (after + before)
        store_masked(out, i, _compute_twice_atanh(s))
        fallback_mask = to_bitmask((abs(s) >= MAX_SERIES_ARGUMENT) | (before <= 0.0))
        for j in range(min(LANES, new.size - i) if fallback_mask else 0):
            if fallback_mask >> j & 1:
                out[i + j] = compute_log_return(old[i + j], new[i + j])


@inline
def _compute_twice_atanh(s: Any) -> Any:
    """Return log((1 + s) / (1 - s)), to full precision for |s| < `MAX_SERIES_ARGUMENT`."""
    q = s * s
    return s * fma(q, fma(q, fma(q, fma(q, 2 / 9, 2 / 7), 2 / 5), 2 / 3), 2.0)


class GapDetector(Record):
    """The running mean of the time between observations, for each of several series."""

    max_gap: float  # 0 derives the limit from the mean spacing
    mean_spacing: Saved[Vector]
    spacing_count: Saved[Vector]

    stored_keys = {"mean_spacing": "usual", "spacing_count": "seen"}


@inline
def detect_gap(detector: GapDetector, series: int, spacing: float) -> bool:
    """Return whether `spacing` is a gap in `series`, and update the mean spacing of `series`."""
    if detector.max_gap:
        return spacing > detector.max_gap
    mean_spacing, spacing_count = detector.mean_spacing[series], detector.spacing_count[series]
    limit = (
        mean_spacing * GAP_FACTOR * (1 + PRIOR_SPACING_COUNT / spacing_count)
        if mean_spacing
        else math.inf
    )
    # Clipping at `limit` bounds the effect of one gap; the mean still adapts to a slower feed.
    sample_size = min(spacing_count + 1, SPACING_MEMORY)
    detector.mean_spacing[series] += (min(spacing, limit) - mean_spacing) / sample_size
    detector.spacing_count[series] += 1
    return spacing > limit
