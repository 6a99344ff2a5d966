"""A pre-averaged close: the mean of a bar's ticks, with weights that decay before its last one.

Bid-ask bounce and prints slightly off the market bias the correlation of closing prices toward 0.
An average over a short part of the bar cancels most of that noise, and little of the return.
"""

import math

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.ticks import BarReducer

DECAYS_PER_BAR = 6  # the weights' time constant is a bar over this


class AveragedCloseState(State):
    decay_rate: float  # per nanosecond
    last_time: Saved[float]
    last_value: Saved[float]
    weight: Saved[float]  # 0 until the bar has a tick
    deviation: Saved[float]  # the weighted sum of the ticks less `last_value`; 0 if all are equal


@kernel
def average_closes(
    state: AveragedCloseState, time: Vector, bar_end: Vector, x: Vector, out: Number
) -> int:
    last_time, last_value, rate = state.last_time, state.last_value, state.decay_rate
    weight, deviation = state.weight, state.deviation
    for row, value in enumerate(x):
        if not math.isnan(value):
            decay = max(1.0 - (time[row] - last_time) * rate, 0.0)
            deviation = decay * (deviation + weight * (last_value - value))
            weight, last_time, last_value = decay * weight + 1.0, time[row], value
        if bar_end[row] == 1.0:
            out[row] = last_value + deviation / weight if weight else math.nan
            weight = deviation = 0.0
    state.last_time, state.last_value = last_time, last_value
    state.weight, state.deviation = weight, deviation
    return OK


class AveragedClose(BarReducer):
    """A bar with one tick, or with equal ticks, has exactly that value."""

    kernel = average_closes

    def new_state(self) -> AveragedCloseState:
        return AveragedCloseState(decay_rate=DECAYS_PER_BAR / (self.every or math.inf))
