"""A sequential test for a change in a noisy level, which is measured once per block of rows.

Under the null hypothesis, the level stays within a tolerance of its expected value: that of earlier
days at the same time of day, or else its recent mean. With u the excess over the tolerance in
standard deviations, clipped so that no single block decides,

    S <- max(0, S + (u - 1/2) / inflation)

is the logarithm of a CUSUM e-detector for each direction. For independent sub-Gaussian residuals,
its average run length to a threshold h is at least exp(h) blocks. `inflation`, the ratio of the
residuals' long-run variance to their variance, discounts the evidence of clustered residuals.
"""

import math

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved
from streamts.operators.alerts.daily_profile import (
    DailyProfile,
    clear_profile,
    find_usual_range,
    record_level,
)

SEED_BLOCKS, WARM_UP_BLOCKS = 3, 16  # whose median is the first mean; and then before any test
MEAN_MEMORY, SMOOTHING_MEMORY, VARIANCE_MEMORY = 64, 8, 4096  # in blocks
MAX_DEVIATION = 2.0  # from the recent mean, of a level that is learned from
MAX_SCORE, MAX_RESIDUAL_SCORE = 3.0, 4.0  # in standard deviations beyond the tolerance
MIN_STANDARD_DEVIATION = 1e-3
# The tolerance in standard deviations of the residuals' persistent part, which is only wide enough
# to cover the daily cycle while there is no profile to subtract.
TOLERANCE_WITH_PROFILE, TOLERANCE_WITHOUT_PROFILE = 1.0, 2.5
CYCLE_TOLERANCE_EXPONENT = 0.75  # the cycle tolerance falls with this power of the days observed
# A short history understates clustering, so the test is stricter until there are this many blocks.
SHORT_HISTORY_BLOCKS = 48
FIRST_DAY_WEIGHT = 0.2  # of the residuals that include the cycle, once there is a profile
UP, DOWN = range(2)


class Moments(Record):
    mean: Saved[float]  # of the recent levels
    variance: Saved[float]  # of the residuals
    smoothed_variance: Saved[float]  # of their moving average


class LevelDetector(Record):
    false_alarm_interval: float  # the minimum mean number of rows between false alarms
    min_tolerance: float
    cycle_tolerance: float  # the minimum tolerance on the first day of a profile
    start_row: Saved[int]  # of the first block since the latest alert
    block_count: Saved[float]  # since then, excluding the seed blocks
    variance_count: Saved[float]  # the weight of the residuals so far, in blocks
    has_profile: Saved[int]  # whether a residual has been measured from the profile
    seed_levels: Saved[Vector]
    smoothed_residual: Saved[float]
    evidence: Saved[float]  # the larger of `log_e_values`, over the threshold
    # These are indexed by direction. A run is the blocks since its log e-value was last 0.
    log_e_values: Saved[Vector]
    run_lengths: Saved[Vector]
    run_levels: Saved[Vector]  # a mean, weighted toward the end of the run
    run_expected_levels: Saved[Vector]  # likewise
    latest: Moments
    reference: Moments  # `latest` before any current run, so that a change can't mask itself
    profile: DailyProfile


def create_detector(
    false_alarm_interval: int, min_tolerance: float, cycle_tolerance: float, profile: DailyProfile
) -> LevelDetector:
    return LevelDetector(
        false_alarm_interval=false_alarm_interval,
        min_tolerance=min_tolerance,
        cycle_tolerance=cycle_tolerance if profile.slots_per_row else 0.0,
        block_count=-SEED_BLOCKS,
        seed_levels=SEED_BLOCKS,
        evidence=math.nan,
        log_e_values=2,
        run_lengths=2,
        run_levels=2,
        run_expected_levels=2,
        latest=Moments(),
        reference=Moments(),
        profile=profile,
    )


@jit_optsize
def update_detector(detector: LevelDetector, row: int, level: float) -> tuple[float, float]:
    """Test the `level` of the block that ends at `row`. Return the old and new level, or NaNs."""
    if detector.block_count < 0:
        _seed_mean(detector, row, level)
        return math.nan, math.nan
    latest, reference = detector.latest, detector.reference
    low, high, day_count = find_usual_range(detector.profile, row)
    max_residual = math.inf
    if detector.block_count >= WARM_UP_BLOCKS:
        deviation = math.sqrt(reference.variance) + MIN_STANDARD_DEVIATION
        tolerance = _compute_tolerance(detector, day_count) + ((high - low) / 2 if day_count else 0)
        expected = (low + high) / 2 if day_count else reference.mean
        _update_runs(detector, level, expected, tolerance, deviation)
        direction = UP if detector.log_e_values[UP] > detector.log_e_values[DOWN] else DOWN
        detector.evidence = detector.log_e_values[direction] / _compute_threshold(detector, row)
        if detector.evidence >= 1:
            _reset_detector(detector)
            return detector.run_expected_levels[direction], detector.run_levels[direction]
        max_residual = tolerance + MAX_RESIDUAL_SCORE * deviation
    level = latest.mean + _clip_magnitude(level - latest.mean, MAX_DEVIATION)
    residual = level - ((low + high) / 2 if day_count else latest.mean)
    if day_count and not detector.has_profile:
        detector.has_profile = True
        detector.variance_count = max(FIRST_DAY_WEIGHT * detector.variance_count, WARM_UP_BLOCKS)
    record_level(detector.profile, row, level)
    _update_moments(detector, level, _clip_magnitude(residual, max_residual))
    return math.nan, math.nan


@inline
def _seed_mean(detector: LevelDetector, row: int, level: float) -> None:
    seeds = detector.seed_levels
    seeds[0], seeds[1], seeds[2] = seeds[1], seeds[2], level
    low, high = min(seeds[0], seeds[1]), max(seeds[0], seeds[1])
    detector.latest.mean = min(max(level, low), high)  # the median of the three
    detector.block_count += 1
    detector.start_row = row


@inline
def _compute_tolerance(detector: LevelDetector, day_count: float) -> float:
    reference = detector.reference
    noise_variance = reference.variance / (2 * SMOOTHING_MEMORY - 1)
    persistent_deviation = math.sqrt(max(reference.smoothed_variance - noise_variance, 0.0))
    history_factor = 1 + SHORT_HISTORY_BLOCKS / detector.block_count
    multiplier = TOLERANCE_WITH_PROFILE if day_count else TOLERANCE_WITHOUT_PROFILE * history_factor
    return max(
        detector.min_tolerance + multiplier * persistent_deviation,
        detector.cycle_tolerance / (1 + day_count) ** CYCLE_TOLERANCE_EXPONENT,
    )


@inline
def _compute_threshold(detector: LevelDetector, row: int) -> float:
    """Return the log of the false alarm interval in blocks, doubled for the two directions."""
    block_rows = (row - detector.start_row) / (detector.block_count + 1)
    return max(math.log(2 * detector.false_alarm_interval / block_rows), MAX_SCORE)


@inline
def _update_runs(
    detector: LevelDetector, level: float, expected: float, tolerance: float, deviation: float
) -> None:
    long_run_variance = detector.reference.smoothed_variance * (2 * SMOOTHING_MEMORY - 1)
    min_inflation = 1 + (SHORT_HISTORY_BLOCKS / detector.block_count) ** 2
    inflation = max(long_run_variance / (deviation * deviation), min_inflation)
    for i in range(2):
        excess = (level - expected if i == UP else expected - level) - tolerance
        score = _clip_magnitude(excess / deviation, MAX_SCORE)
        detector.run_lengths[i] = detector.run_lengths[i] + 1 if detector.log_e_values[i] else 1
        detector.log_e_values[i] = max(detector.log_e_values[i] + (score - 0.5) / inflation, 0.0)
        # A run may start before the change, so the weights grow quadratically.
        weight = 3 / (detector.run_lengths[i] + 2)
        detector.run_levels[i] += weight * (level - detector.run_levels[i])
        detector.run_expected_levels[i] += weight * (expected - detector.run_expected_levels[i])


@inline
def _update_moments(detector: LevelDetector, level: float, residual: float) -> None:
    latest, reference = detector.latest, detector.reference
    detector.block_count += 1
    detector.smoothed_residual += (residual - detector.smoothed_residual) / SMOOTHING_MEMORY
    latest.mean += (level - latest.mean) / min(detector.block_count + 1, MEAN_MEMORY)
    detector.variance_count += 1
    weight = 1 / min(detector.variance_count, VARIANCE_MEMORY)
    latest.variance += weight * (residual * residual - latest.variance)
    latest.smoothed_variance += weight * (detector.smoothed_residual**2 - latest.smoothed_variance)
    if not (detector.log_e_values[UP] or detector.log_e_values[DOWN]):
        reference.mean, reference.variance = latest.mean, latest.variance
        reference.smoothed_variance = latest.smoothed_variance


@inline
def _reset_detector(detector: LevelDetector) -> None:
    detector.block_count, detector.smoothed_residual, detector.evidence = (
        -SEED_BLOCKS,
        0.0,
        math.nan,
    )
    detector.log_e_values[UP] = detector.log_e_values[DOWN] = 0.0
    detector.variance_count, detector.has_profile = 0.0, False
    clear_profile(detector.profile)


@inline
def _clip_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
