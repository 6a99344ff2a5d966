"""A causal filter of outliers, such as bad prints. An accepted value is never delayed or altered.

A value is an outlier if its change from the last accepted value exceeds

    scale (multiplier + warm-up terms) + gap allowance

or if it is out of proportion: zero, of the other sign, or a factor of 10 away, in a stream that
makes no such moves. `scale` tracks a high quantile of the nonzero changes, so repeated values don't
shrink it. Consecutive outliers confirm a jump, which is accepted and raises `multiplier`: a feed
whose large moves persist gets a wide threshold, and one whose large moves revert gets a narrow one.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import DAY
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Flag, Number
from streamts.operators.ticks import TickOperator

if TYPE_CHECKING:
    from streamts.graph.nodes import OutlierFilterNode  # noqa: F401

SCALE_DECAY, MAX_SCALE_GROWTH = 0.998, 1.2  # factors per nonzero change
MIN_MULTIPLIER, MAX_MULTIPLIER = 2.5, 16.0
MULTIPLIER_DECAY, MULTIPLIER_GROWTH = 1 - 5e-5, 1.5  # per nonzero change, and per confirmed jump
# After n nonzero changes, the warm-up terms are FAST_WARM_UP / n^2 and SLOW_WARM_UP / sqrt(n).
FAST_WARM_UP, SLOW_WARM_UP = 1000.0, 80.0
WARM_UP_CHANGES = 32
DAILY_ALLOWANCE = 0.5  # of the level: the gap allowance grows linearly to this in a day
# A relative change is a change over the larger of its two magnitudes: 0.9 is a factor of 10.
MAX_RELATIVE_CHANGE, RELATIVE_MULTIPLIER, RELATIVE_DECAY = 0.9, 3.0, 0.99
# A rejection widens the thresholds, so that frequent spikes, as of a rain gauge, become normal.
REJECTION_GROWTH, RELATIVE_REJECTION_STEP = 1.05, 0.02
MAX_LEARNED_EXCESS = 30.0  # an outlier beyond this many thresholds does not widen them
MIN_RUN_LENGTH, MIN_REPEATED_RUN_LENGTH, MAX_RUN_LENGTH = 3, 5, 8  # that confirm a jump
MAX_STEP_RATIO = 3.0  # of the confirming value's step, to the jump that it confirms


class OutlierResult(NamedTuple):
    value: Number
    fired: Flag
    rejected: Count


class OutlierState(State):
    row_duration: float  # in nanoseconds; 0 without a clock
    last_value: Saved[float]  # the last accepted one
    last_time: Saved[float]
    accepted_count: Saved[int]
    rejected_count: Saved[int]
    change_count: Saved[float]  # of nonzero changes
    scale: Saved[float]
    relative_scale: Saved[float]  # a decaying maximum of the relative changes
    multiplier: Saved[float]
    warm_up_maximum: Saved[float]  # of the changes since `change_count` was a power of 2
    origin_value: Saved[float]  # the level before the latest jump
    origin_change_count: Saved[float]  # `change_count` at that jump, or -1 if it can't be undone
    run_length: Saved[int]  # of consecutive outliers
    run_value: Saved[float]  # the latest of them
    run_min_step: Saved[float]  # the smallest step to one of them from the value before it


@kernel
def filter_rows(state: OutlierState, x: Vector, out: OutlierResult) -> int:
    for i in range(x.size):
        _filter_value(state, (state.rows + i) * state.row_duration, x[i], out, i)
    return get_result_status(out.value[-1], MISSING)


@kernel
def filter_ticks(state: OutlierState, time: Vector, x: Vector, out: OutlierResult) -> int:
    for i in range(x.size):
        _filter_value(state, time[i], x[i], out, i)
    return get_result_status(out.value[-1], MISSING)


@inline
def _filter_value(
    state: OutlierState, time: float, value: float, out: OutlierResult, row: int
) -> None:
    is_accepted = True
    if not math.isnan(value):
        change = abs(value - state.last_value)
        relative_change = change / max(abs(value), abs(state.last_value), 1e-300)
        if (
            (change <= state.scale * state.multiplier)
            & (relative_change <= MAX_RELATIVE_CHANGE)
            & (state.change_count >= WARM_UP_CHANGES)
        ):
            _update_scales(state, change, relative_change)
        else:
            is_accepted = _classify_value(state, time, value, change, relative_change)
        if is_accepted:
            state.last_value, state.last_time, state.run_length = value, time, 0
            state.accepted_count += 1
    out.value[row] = value if is_accepted else math.nan
    out.fired[row], out.rejected[row] = not is_accepted, state.rejected_count


@inline
def _update_scales(state: OutlierState, change: float, relative_change: float) -> None:
    """Update the scales with an ordinary change. A zero change has no effect, without a branch."""
    weight = 1.0 * (change > 0)
    state.change_count += weight
    state.scale = max(
        state.scale * (1 - weight * (1 - SCALE_DECAY)), min(change, MAX_SCALE_GROWTH * state.scale)
    )
    state.relative_scale = max(
        state.relative_scale * (1 - weight * (1 - RELATIVE_DECAY)), relative_change
    )
    state.multiplier = max(state.multiplier * (1 - weight * (1 - MULTIPLIER_DECAY)), MIN_MULTIPLIER)


@jit_optsize
def _classify_value(
    state: OutlierState, time: float, value: float, change: float, relative_change: float
) -> bool:
    """Return whether to accept `value`, which is in the warm-up or has a large `change`."""
    if not state.accepted_count or not change:
        return True
    count = state.change_count
    if count:
        fast_term = FAST_WARM_UP / (count * count)
        threshold = state.scale * (state.multiplier + fast_term + SLOW_WARM_UP / math.sqrt(count))
        threshold += (
            DAILY_ALLOWANCE * abs(state.last_value) * min((time - state.last_time) / DAY, 1)
        )
        relative_threshold = state.relative_scale * (RELATIVE_MULTIPLIER + fast_term)
    else:  # only a repeated nonzero level is evidence of what to expect
        threshold = math.inf
        has_level = state.accepted_count > 1 and state.last_value != 0
        relative_threshold = state.relative_scale * RELATIVE_MULTIPLIER if has_level else math.inf
    # A small change is never out of proportion, so that a stream can cross zero.
    is_proportionate = change <= state.scale or relative_change <= max(
        relative_threshold, MAX_RELATIVE_CHANGE
    )
    if change <= threshold and is_proportionate:
        _update_scales(state, change, relative_change)
        if count < WARM_UP_CHANGES:
            _update_warm_up_scale(state, change)
        return True
    if count == state.origin_change_count and abs(value - state.origin_value) <= threshold:
        # The jump was to a constant, as in a dropout or a burst of late prints, and is now undone.
        state.origin_change_count = -1.0
        state.multiplier = max(state.multiplier / MULTIPLIER_GROWTH, MIN_MULTIPLIER)
        return True
    if _extend_run(state, value, change):
        state.origin_value = state.last_value
        state.origin_change_count = count if count and not state.run_min_step else -1.0
        state.scale = max(state.scale * MAX_SCALE_GROWTH, state.run_min_step)
        state.multiplier = min(state.multiplier * MULTIPLIER_GROWTH, MAX_MULTIPLIER)
        return True
    state.rejected_count += 1
    if change < MAX_LEARNED_EXCESS * threshold:
        state.scale *= REJECTION_GROWTH
        state.relative_scale += RELATIVE_REJECTION_STEP
    return False


@inline
def _update_warm_up_scale(state: OutlierState, change: float) -> None:
    """Set `scale` to the largest recent change, so that it forgets an invalid first value."""
    state.scale = max(state.scale, change)
    state.warm_up_maximum = max(state.warm_up_maximum, change)
    count = int(state.change_count)
    if count >= 4 and count & (count - 1) == 0:
        state.scale, state.warm_up_maximum = state.warm_up_maximum, 0.0


@inline
def _extend_run(state: OutlierState, value: float, change: float) -> bool:
    """Append `value` to the run of outliers, and return whether that confirms a jump."""
    step = abs(value - state.run_value) if state.run_length else change
    is_consistent = step <= MAX_STEP_RATIO * abs(state.run_value - state.last_value)
    state.run_min_step = min(state.run_min_step, step) if state.run_length else step
    state.run_length += 1
    state.run_value = value
    # A late trade is often reported in several parts at one price, so repeats count for less.
    required_length = MIN_RUN_LENGTH if state.run_min_step else MIN_REPEATED_RUN_LENGTH
    return state.run_length >= (required_length if is_consistent else MAX_RUN_LENGTH)


def _create_state(row_duration: int) -> OutlierState:
    return OutlierState(
        row_duration=row_duration, multiplier=MIN_MULTIPLIER, origin_change_count=-1
    )


class OutlierFilter(Operator["OutlierFilterNode", OutlierResult]):
    """Reject isolated outliers, such as bad prints, and pass every other value at once.

    The threshold adapts to the stream, which may be prices or sensor values of any sign. A jump
    beyond it is accepted at its third value, or its fifth if a value repeats, and at most 7
    consecutive values are rejected. In a graph, the threshold widens with the time since the last
    value, by up to half of the level after a day. The first value is always accepted.

    Returns
    -------
    value : float
        The input, or undefined if it was rejected.
    fired : bool
        Whether this row's value was rejected.
    rejected : int
        The number of values rejected so far.

    Examples
    --------
    >>> prices = [100.0, 100.01, 100.02, 0.0, 100.01, 50.0, 50.01, 50.02]
    >>> result = OutlierFilter().update_many(prices)
    >>> result.value.tolist()
    [100.0, 100.01, 100.02, nan, 100.01, nan, nan, 50.02]
    >>> int(result.rejected[-1])
    3
    """

    kernel = filter_rows
    counts_rows = True
    examples = ({},)
    scale_free = ("fired", "rejected")

    def new_state(self) -> OutlierState:
        return _create_state(self.every or 0)

    def for_ticks(self, every: int | None) -> Any:
        return TickOutlierFilter()

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return `prices` with bad prints, and with a split at the midpoint."""
        prices = prices.copy()
        prices[:, 70::90] *= 100
        prices[:, 110::90] = 0.0
        prices[:, prices.shape[1] // 2 :] /= 20
        return prices


class TickOutlierFilter(TickOperator[Any, OutlierResult]):
    """`OutlierFilter` on a tick stream, where gaps are measured by the ticks' times."""

    kernel = filter_ticks

    def new_state(self) -> OutlierState:
        return _create_state(0)
