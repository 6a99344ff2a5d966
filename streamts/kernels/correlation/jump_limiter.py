"""A causal limit on isolated jumps, such as a split, that would decide a statistic on their own.

The usual limit of a series' steps is a decaying maximum of their sizes, and at least 6 times their
mean. A step of over 3 times that limit is a jump, and is shortened to the mean step. The rule
compares a series only with itself, so it holds for log returns and for differences in any unit.
A log return of under 0.1% is never a jump: a quiet price makes such moves after many of one tick.
Otherwise the first two steps are omitted, and only seed the mean: they have no reference, and may
come from a stale price or a bad print.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved

MAX_STEP_RATIO = 6  # a usual step is at most this multiple of the mean absolute step
STEP_MEMORY = 100  # the effective sample size of that mean
MAXIMUM_DECAY = 0.995  # per nonzero step
JUMP_RATIO = 3.0
JUMP_GROWTH = 1.5  # of the limit after a jump, so that frequent jumps become usual
MIN_LOG_JUMP = 0.001
SEED_STEP_COUNT = 2  # the steps to and from a bad print
MAX_RUN_LENGTH = 2  # more consecutive jumps in one direction are a trend, as in a crash or a flood


class JumpLimiter(Record):
    """Each vector has one entry per series."""

    step_counts: Saved[Vector]
    mean_steps: Saved[Vector]
    max_steps: Saved[Vector]
    run_lengths: Saved[Vector]  # of consecutive jumps, with the sign of their direction
    last_levels: Saved[Vector]

    @classmethod
    def create(cls, series_count: int) -> Self:
        shapes = dict.fromkeys(cls.record_fields, series_count)
        return cls(**shapes | {"last_levels": np.full(series_count, math.nan)})


@inline
def is_jump(limiter: JumpLimiter, series: int, size: float, is_log: bool) -> bool:
    threshold = max(JUMP_RATIO * _get_limit(limiter, series), MIN_LOG_JUMP * is_log)
    return bool((size > threshold) & (limiter.step_counts[series] > 0))


@inline
def _get_limit(limiter: JumpLimiter, series: int) -> float:
    return float(max(limiter.max_steps[series], MAX_STEP_RATIO * limiter.mean_steps[series]))


@inline
def limit_step(limiter: JumpLimiter, series: int, step: float, is_log: bool) -> float:
    """Return `step`, shortened if it is a jump."""
    size = abs(step)
    if not size > 0.0:
        return step
    count, mean_step = limiter.step_counts[series], limiter.mean_steps[series]
    if count < SEED_STEP_COUNT:
        limiter.step_counts[series] = count + 1
        limiter.mean_steps[series] = min(mean_step, size) if count else size
        return 0.0 if size > MIN_LOG_JUMP * is_log else step
    if count == SEED_STEP_COUNT and mean_step > JUMP_RATIO * MAX_STEP_RATIO * size:
        mean_step = size  # the seed steps were jumps
    max_step, run_length = limiter.max_steps[series] * MAXIMUM_DECAY, 0.0
    if is_jump(limiter, series, size, is_log):
        run_length = max(limiter.run_lengths[series] * math.copysign(1.0, step), 0.0) + 1
        if run_length <= MAX_RUN_LENGTH:
            size, max_step = mean_step, JUMP_GROWTH * _get_limit(limiter, series)
    count = limiter.step_counts[series] = min(count + 1, STEP_MEMORY)
    limiter.mean_steps[series] = mean_step + (size - mean_step) / count
    limiter.max_steps[series] = max(max_step, size)
    limiter.run_lengths[series] = math.copysign(run_length, step)
    return math.copysign(size, step)


@inline
def compute_excess(limiter: JumpLimiter, series: int, level: float, is_log: bool) -> float:
    """Return the part of the step to `level` that exceeds the limit: 0 unless it is a jump."""
    step = level - limiter.last_levels[series]
    limiter.last_levels[series] = level
    return 0.0 if math.isnan(step) else step - limit_step(limiter, series, step, is_log)
