"""The common part of `CorrelationDrift` and `VolatilityDrift`.

Returns are grouped into blocks, each of which gives `level_detector` one level: the arcsine of its
correlation, or the logarithm of its root mean square.
"""

import math
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from streamts.durations import SECOND, Span, is_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.alerts.daily_profile import DailyProfile
from streamts.operators.alerts.level_detector import LevelDetector, create_detector, update_detector
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Flag, Number
from streamts.operators.leadlag.drift import convert_false_alarm_interval

if TYPE_CHECKING:
    from streamts.graph.nodes import ReturnDriftNode  # noqa: F401

MIN_BLOCK_RETURNS = 16  # that are nonzero in every input
MIN_BLOCK_DURATION = 60 * SECOND  # so that shorter bars don't multiply the evidence of one burst


class ReturnDriftResult(NamedTuple):
    fired: Flag
    old_value: Number
    new_value: Number
    evidence: Number


class ReturnDriftState(State):
    is_correlation: int
    min_block_rows: int
    # These describe the current block.
    start_row: Saved[int]
    return_count: Saved[int]
    nonzero_count: Saved[int]
    sum_xx: Saved[float]
    sum_yy: Saved[float]
    sum_xy: Saved[float]
    detector: LevelDetector


@kernel
def detect_return_drift(
    state: ReturnDriftState, x: Vector, y: Vector, out: ReturnDriftResult
) -> int:
    for i in range(x.size):
        out.fired[i], out.old_value[i], out.new_value[i] = 0.0, math.nan, math.nan
        xx, yy, xy = x[i] * x[i], y[i] * y[i], x[i] * y[i]
        if not math.isnan(xy):
            state.sum_xx += xx
            state.sum_yy += yy
            state.sum_xy += xy
            state.return_count += 1
            state.nonzero_count += (xx > 0) & (yy > 0)
            row_count = state.rows + i + 1 - state.start_row
            if state.nonzero_count >= MIN_BLOCK_RETURNS and row_count >= state.min_block_rows:
                _close_block(state, out, i)
        out.evidence[i] = 1.0 if out.fired[i] else state.detector.evidence
    return get_result_status(out.evidence[-1], WARMING)


@inline
def _close_block(state: ReturnDriftState, out: ReturnDriftResult, index: int) -> None:
    if state.is_correlation:
        correlation = state.sum_xy / (math.sqrt(state.sum_xx) * math.sqrt(state.sum_yy))
        level = math.asin(min(max(correlation, -1.0), 1.0))
    else:
        level = (math.log(state.sum_xx) - math.log(state.return_count)) / 2
    old_level, new_level = update_detector(state.detector, state.rows + index, level)
    if not math.isnan(new_level):
        out.fired[index] = 1.0
        out.old_value[index] = math.sin(old_level) if state.is_correlation else math.exp(old_level)
        out.new_value[index] = math.sin(new_level) if state.is_correlation else math.exp(new_level)
    state.start_row = state.rows + index + 1
    state.return_count = state.nonzero_count = 0
    state.sum_xx = state.sum_yy = state.sum_xy = 0.0


class ReturnDrift(Operator["ReturnDriftNode", ReturnDriftResult]):
    """Base class of the detectors. The tolerances are in units of the level."""

    false_alarm_every: Span | None = None

    min_tolerance: ClassVar[float]
    cycle_tolerance: ClassVar[float]
    counts_rows = True
    example_rows = 3000

    def new_state(self) -> ReturnDriftState:
        if is_duration(self.false_alarm_every) and self.every is None:
            self.rows_in("false_alarm_every", self.false_alarm_every)  # raises ClockRequiredError
        return ReturnDriftState(
            is_correlation=self.arity == 2,
            min_block_rows=-(-MIN_BLOCK_DURATION // self.every) if self.every else 1,
            detector=create_detector(
                convert_false_alarm_interval(self.false_alarm_every, self.every),
                self.min_tolerance,
                self.cycle_tolerance,
                DailyProfile.create(self.every, MIN_BLOCK_RETURNS),
            ),
        )
