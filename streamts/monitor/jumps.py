"""The operators that apply `jump_limiter` where `Levels` does not: to prices, and to returns."""

import math
from typing import Any, NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.jump_limiter import JumpLimiter, compute_excess, limit_step
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, OK, get_result_status
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Number


class AdjustedPricesResult(NamedTuple):
    scaled_x: Number
    scaled_y: Number


class JumpState(State):
    offsets: Saved[Vector]  # [series]: the sum of the omitted parts of its log returns
    limiter: JumpLimiter


@kernel
def adjust_prices(state: JumpState, x: Vector, y: Vector, out: AdjustedPricesResult) -> int:
    offsets = state.offsets
    for series in range(2):
        prices, adjusted = (y, out.scaled_y) if series else (x, out.scaled_x)
        for row, price in enumerate(prices):
            if price > 0.0:
                offsets[series] += compute_excess(state.limiter, series, math.log(price), True)
            adjusted[row] = price * math.exp(-offsets[series]) if offsets[series] else price
    return get_result_status(out.scaled_x[-1], MISSING)


@kernel
def limit_returns(state: JumpState, x: Vector, differences: Vector, out: Number) -> int:
    for row, value in enumerate(x):
        out[row] = limit_step(state.limiter, 0, value, not differences[row])
    return OK


class AdjustedPrices(Operator[Any, AdjustedPricesResult]):
    """Two prices, each multiplied by a factor that shortens its jumps."""

    kernel = adjust_prices
    counts_rows = True
    merges_keys = True
    tick_rows = TickRows.WITH_BAR_ENDS

    def new_state(self) -> JumpState:
        return JumpState(offsets=2, limiter=JumpLimiter.create(2))


class LimitedReturns(Operator):
    """Returns, with their jumps shortened. The second input is whether they are differences."""

    kernel = limit_returns

    def new_state(self) -> JumpState:
        return JumpState(offsets=0, limiter=JumpLimiter.create(1))
