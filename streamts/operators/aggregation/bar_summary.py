"""The first, highest, lowest and last value of each bar, its total weight and weighted mean."""

import math
from typing import NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number
from streamts.operators.ticks import BarReducer


class OHLCVResult(NamedTuple):
    open: Number
    high: Number
    low: Number
    close: Number
    volume: Number
    vwap: Number
    count: Count


class BarSummaryState(State):
    """The summary of the current bar so far."""

    first: Saved[float]
    high: Saved[float]
    low: Saved[float]
    last: Saved[float]
    weight: Saved[float]
    weighted_sum: Saved[float]
    count: Saved[int]
    weight_count: Saved[int]


@kernel
def summarize_bars(
    state: BarSummaryState, time: Vector, bar_end: Vector, x: Vector, w: Vector, out: OHLCVResult
) -> int:
    first, high, low, last = state.first, state.high, state.low, state.last
    weight, weighted_sum = state.weight, state.weighted_sum
    count, weight_count = state.count, state.weight_count
    for i, value in enumerate(x):
        if not math.isnan(value):
            first = first if count else value
            high, low = high if high > value else value, low if low < value else value
            last, count = value, count + 1
            if not math.isnan(w[i]):
                weight, weighted_sum = weight + w[i], weighted_sum + value * w[i]
                weight_count += 1
        if bar_end[i] == 1.0:
            out.open[i], out.high[i], out.low[i], out.close[i] = first, high, low, last
            out.volume[i] = math.nan if count and not weight_count else weight
            out.vwap[i], out.count[i] = weighted_sum / weight if weight else math.nan, count
            first = high = low = last = math.nan
            weight, weighted_sum, count, weight_count = 0.0, 0.0, 0, 0
    state.first, state.high, state.low, state.last = first, high, low, last
    state.weight, state.weighted_sum = weight, weighted_sum
    state.count, state.weight_count = count, weight_count
    return OK


class BarSummary(BarReducer):
    """Implements `OHLCV`, and the aggregates of a stream. Its inputs are a value and a weight.

    With a weight of 1, `vwap` is the mean. With the value as its own weight, `volume` is the sum.
    """

    kernel = summarize_bars

    def new_state(self) -> BarSummaryState:
        return BarSummaryState(first=math.nan, high=math.nan, low=math.nan, last=math.nan)
