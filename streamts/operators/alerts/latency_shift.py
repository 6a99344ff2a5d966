"""Whether two feeds' delays moved together with their lead, which points to a clock.

If a feed's clock gains a second, its ticks seem to come a second later, and their delay from
timestamp to receipt falls by a second. A change in the market leaves the delays as they were.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.durations import SECOND
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Flag, Number

if TYPE_CHECKING:
    from streamts.graph.nodes import LatencyShiftNode  # noqa: F401

MAX_SAMPLES = 64
ROW, A_DELAY, B_DELAY = range(3)  # the rows of the samples


class LatencyShiftResult(NamedTuple):
    moved: Flag
    a_seconds: Number
    b_seconds: Number


class LatencyShiftState(State):
    """The samples are spread evenly over the rows since the last alert."""

    row_seconds: float
    spacing: Saved[int]
    count: Saved[float]
    samples: Saved[Matrix]


@kernel
def compare_delays(
    state: LatencyShiftState,
    a: Vector,
    b: Vector,
    fired: Vector,
    since: Vector,
    shift: Vector,
    out: LatencyShiftResult,
) -> int:
    for i in range(a.size):
        out.moved[i] = out.a_seconds[i] = out.b_seconds[i] = math.nan
        if math.isnan(a[i] + b[i]):
            continue
        row, count = state.rows + i, int(min(max(0.0, state.count), MAX_SAMPLES))
        if fired[i] == 1.0 and count:
            start_row = row - since[i] / state.row_seconds
            out.a_seconds[i] = a[i] - _find_earlier_median(state, A_DELAY, count, start_row)
            out.b_seconds[i] = b[i] - _find_earlier_median(state, B_DELAY, count, start_row)
            if not math.isnan(shift[i]):
                out.moved[i] = abs(out.b_seconds[i] - out.a_seconds[i]) >= abs(shift[i]) / 2
            count, state.spacing = 0, 1
        if count == 0 or row >= state.samples[ROW, count - 1] + state.spacing:
            _add_sample(state, count, row, a[i], b[i])
    return OK


@jit_optsize
def _add_sample(state: LatencyShiftState, count: int, row: int, a: float, b: float) -> None:
    samples = state.samples
    if count == MAX_SAMPLES:
        count, state.spacing = count // 2, 2 * state.spacing
        for series in range(len(samples)):
            for i in range(count):
                samples[series, i] = samples[series, 2 * i]
    samples[ROW, count], samples[A_DELAY, count], samples[B_DELAY, count] = row, a, b
    state.count = count + 1


@jit_optsize
def _find_earlier_median(state: LatencyShiftState, series: int, count: int, row: float) -> float:
    """Return the median of the samples before `row`, or else the first sample."""
    while count > 1 and state.samples[ROW, count - 1] >= row:
        count -= 1
    values, median = state.samples[series, :count], math.inf
    for value in values:
        rank = 0
        for other in values:
            rank += other <= value
        if 2 * rank >= count:
            median = min(median, value)
    return median


class LatencyShift(Operator["LatencyShiftNode", LatencyShiftResult]):
    """The pair monitor's comparison of two feeds' delays, before and after a shift of the lead.

    Its inputs are the two delays, and the fields `fired`, `since_seconds` and `shift_seconds` of
    `LeadLagDrift`. It has a result only on the row of an alert.

    Returns
    -------
    moved : bool
        Whether the difference of the delays changed by at least half of the shift.
    a_seconds, b_seconds : float
        The change of each delay.
    """

    kernel = compare_delays
    counts_rows = True

    def new_state(self) -> LatencyShiftState:
        row_seconds = (self.every or SECOND) / SECOND
        return LatencyShiftState(row_seconds=row_seconds, spacing=1, samples=(3, MAX_SAMPLES))
