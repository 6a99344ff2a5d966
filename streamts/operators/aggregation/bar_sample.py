"""The value of a tick stream at the end of each bar, which is how it becomes an output."""

import math

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.driver import State
from streamts.operators.fields import Numbers
from streamts.operators.ticks import BarReducer


class BarSampleState(State):
    sample: Saved[Vector]
    has_event: Saved[int]


@kernel
def sample_bars(
    state: BarSampleState, time: Vector, bar_end: Vector, event: Vector, x: Matrix, out: Numbers
) -> int:
    sample = state.sample
    for row in range(len(x)):
        is_event, has_value = event[row] == 1.0, False
        for i in range(sample.size):
            has_value |= not math.isnan(x[row, i])
        if is_event or (has_value and not state.has_event):
            state.has_event = is_event
            for i in range(sample.size):
                sample[i] = x[row, i]
        if bar_end[row] == 1.0:
            state.has_event = False
            for i in range(sample.size):
                out[row, i], sample[i] = sample[i], math.nan
    return OK


class BarSample(BarReducer):
    """The last value in each bar or, if the flag `event` was set in it, the value at that tick."""

    size: int = 1

    kernel = sample_bars

    def new_state(self) -> BarSampleState:
        return BarSampleState(sample=np.full(self.size, math.nan))

    def width(self, field: str) -> int:
        return self.size

    @property
    def extra_inputs(self) -> int:
        return self.size
