"""The levels of two series: their logarithms while they can be prices, and otherwise their values.

A value that is not positive is either a bad print in a price, or a normal reading of a series that
has no log returns. It is a reading if the series could reach it by a usual step, or if it recurs.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.jump_limiter import (
    MAX_STEP_RATIO,
    STEP_MEMORY,
    JumpLimiter,
    compute_excess,
    is_jump,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, get_result_status
from streamts.operators.arguments import validate_choice
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Flag, Number

if TYPE_CHECKING:
    from streamts.graph.nodes import LevelsNode  # noqa: F401

MAX_BAD_PRINTS = 2  # per series, until BAD_PRINT_MEMORY consecutive values have been positive
BAD_PRINT_MEMORY = 100
MAX_PRICE_AUTOCORRELATION = 0.4  # of consecutive steps
SMOOTHNESS_RATE = 0.002  # the weight of each step in that estimate


class LevelsResult(NamedTuple):
    x: Number
    y: Number
    scaled_x: Number
    scaled_y: Number
    differences: Flag


class LevelsState(State):
    uses_differences: Saved[int]
    # Each vector has one entry per series.
    scales: Saved[Vector]  # keeps the mean size of the changes continuous at the switch
    last_values: Saved[Vector]  # the last positive value before the switch, or 0 if there is none
    mean_steps: Saved[Vector]
    mean_log_steps: Saved[Vector]
    step_counts: Saved[Vector]
    bad_print_counts: Saved[Vector]
    positive_run_lengths: Saved[Vector]
    anchors: Saved[Vector]  # the values at which the scaled levels switched, or NaN
    last_steps: Saved[Vector]
    step_products: Saved[Vector]  # the mean product of consecutive steps
    step_squares: Saved[Vector]
    jump_offsets: Saved[Vector]  # the parts of jumps that the scaled levels omit
    last_logs: Vector  # of `last_values`
    limiter: JumpLimiter

    def load(self, saved: dict[str, Any]) -> None:
        """Snapshots before version 3 have no test for smooth series, and some no `limiter`."""
        anchors = saved["last_values"] if saved["uses_differences"] else np.full(2, math.nan)
        names = "last_steps", "step_products", "step_squares", "jump_offsets"
        defaults: dict[str, Any] = dict.fromkeys(names, np.zeros(2))
        history = {"step_counts": saved["step_counts"], "mean_steps": saved["mean_log_steps"]}
        defaults |= {"anchors": anchors, "limiter": self.limiter.save() | history}
        super().load(defaults | saved)
        self.last_logs = np.array([math.log(x) if x > 0 else 0.0 for x in self.last_values])


@kernel
def compute_levels(state: LevelsState, x: Vector, y: Vector, out: LevelsResult) -> int:
    for row in range(x.size):
        x_value, y_value = x[row], y[row]
        if (x_value <= 0.0) | (y_value <= 0.0):
            for series, value in enumerate((x_value, y_value)):
                if not state.uses_differences and _detect_reading(state, series, value):
                    state.uses_differences = True
        if math.isnan(state.anchors[0]) and (state.uses_differences or _are_smooth(state)):
            _anchor_scaled_levels(state)
        out.x[row], out.scaled_x[row] = _convert_value(state, 0, x_value)
        out.y[row], out.scaled_y[row] = _convert_value(state, 1, y_value)
        out.differences[row] = state.uses_differences
    return get_result_status(out.x[-1], MISSING)


@inline
def _convert_value(state: LevelsState, series: int, value: float) -> tuple[float, float]:
    """Return the level and the scaled level of `value`."""
    if state.uses_differences:
        level = state.last_logs[series] + (value - state.last_values[series])
    else:
        level = _record_price(state, series, value)
    if math.isnan(level):
        return level, level
    scaled_level, anchor = level, state.anchors[series]
    if not math.isnan(anchor):
        scaled_level = _get_origin(anchor) + (value - anchor) * state.scales[series]
    state.jump_offsets[series] += compute_excess(
        state.limiter, series, scaled_level, math.isnan(anchor)
    )
    return level, scaled_level - state.jump_offsets[series]


@inline
def _detect_reading(state: LevelsState, series: int, value: float) -> bool:
    """Return whether `value` is not positive and is not a bad print. Count it if it is one."""
    if not value <= 0.0:
        return False
    bad_print_count = state.bad_print_counts[series] + 1.0
    state.bad_print_counts[series] = bad_print_count
    state.positive_run_lengths[series] = 0
    last_value = state.last_values[series]
    if last_value > 0.0:
        is_plausible = last_value - value <= MAX_STEP_RATIO * state.mean_steps[series]
    else:
        is_plausible = value < 0.0  # a price feed may start with a placeholder of 0
    return bool(is_plausible or bad_print_count > MAX_BAD_PRINTS)


@inline
def _get_origin(value: float) -> float:
    return math.log(value) if value > 0.0 else 0.0


@inline
def _are_smooth(state: LevelsState) -> bool:
    """Return whether each series' steps are too autocorrelated for a price."""
    counts, products, squares = state.step_counts, state.step_products, state.step_squares
    is_first_smooth = products[0] > MAX_PRICE_AUTOCORRELATION * squares[0]
    is_second_smooth = products[1] > MAX_PRICE_AUTOCORRELATION * squares[1]
    return is_first_smooth and is_second_smooth and min(counts[0], counts[1]) == STEP_MEMORY


@inline
def _anchor_scaled_levels(state: LevelsState) -> None:
    for series, mean_step in enumerate(state.mean_steps):
        state.anchors[series] = state.last_values[series]
        if mean_step > 0.0:
            state.scales[series] = state.mean_log_steps[series] / mean_step


@inline
def _record_price(state: LevelsState, series: int, value: float) -> float:
    """Update the statistics of `series`, and return log(`value`), or NaN if it is not positive."""
    if not value > 0.0:
        return math.nan
    last_value, last_log = state.last_values[series], state.last_logs[series]
    level = last_log if value == last_value else math.log(value)
    step, log_step = abs(value - last_value), abs(level - last_log)
    if last_value > 0.0 and not is_jump(state.limiter, series, log_step, True):
        count = state.step_counts[series] = min(state.step_counts[series] + 1, STEP_MEMORY)
        weight = 1 / STEP_MEMORY if count == STEP_MEMORY else 1 / count
        state.mean_steps[series] += (step - state.mean_steps[series]) * weight
        state.mean_log_steps[series] += (log_step - state.mean_log_steps[series]) * weight
        product = (value - last_value) * state.last_steps[series]
        state.step_products[series] += (product - state.step_products[series]) * SMOOTHNESS_RATE
        state.step_squares[series] += (step * step - state.step_squares[series]) * SMOOTHNESS_RATE
        state.last_steps[series] = value - last_value
    state.last_values[series], state.last_logs[series] = value, level
    state.positive_run_lengths[series] += 1
    if state.positive_run_lengths[series] >= BAD_PRINT_MEMORY:
        state.bad_print_counts[series] = 0
    return level


class Levels(Operator["LevelsNode", LevelsResult]):
    """Levels of two series, whose changes are log returns for prices and differences otherwise.

    Both series switch to differences, permanently, at a value that is not positive and that is
    within 6 mean steps of the previous value, or is negative with no positive value before it, or
    is the third with no 100 consecutive positive values between. Any other is a bad print.

    Parameters
    ----------
    differences : bool, default False
        Whether to use differences from the first row.

    Returns
    -------
    x, y : float
        The logarithm of each input, or NaN for a bad print. After the switch, the input plus a
        constant that keeps the level continuous.
    scaled_x, scaled_y : float
        The same, for scale-free statistics. After the switch, differences are multiplied by a
        constant that gives them the size of the recent log returns, so neither dominates a window.
        These also switch alone, if both series are smoother than prices, as river levels are.
        An isolated jump, such as a split, is shortened in either mode: a step of over 3 times the
        largest recent step, and 18 mean steps, becomes one mean step. A log return must also
        exceed 0.1%. The first two steps, which have no reference, are omitted above that.
    differences : bool
        Whether the switch has occurred.

    Examples
    --------
    >>> Levels().update_many([1, 0, 1], [1, 1, 1]).x.tolist()
    [0.0, nan, 0.0]
    >>> Levels().update_many([2, 1, 0, -1], [1, 1, 1, 1]).x.round(2).tolist()
    [0.69, 0.0, -1.0, -2.0]
    """

    differences: bool = False

    kernel = compute_levels
    counts_rows = True
    merges_keys = True
    tick_rows = TickRows.WITH_BAR_ENDS
    examples = {}, {"differences": True}

    def new_state(self) -> LevelsState:
        zeros = np.zeros(2)
        return LevelsState(
            uses_differences=validate_choice("differences", self.differences, (True, False)),
            scales=np.ones(2),
            last_values=zeros,
            mean_steps=zeros,
            mean_log_steps=zeros,
            step_counts=zeros,
            bad_print_counts=zeros,
            positive_run_lengths=zeros,
            anchors=np.full(2, math.nan),
            last_steps=zeros,
            step_products=zeros,
            step_squares=zeros,
            jump_offsets=zeros,
            last_logs=zeros,
            limiter=JumpLimiter.create(2),
        )
