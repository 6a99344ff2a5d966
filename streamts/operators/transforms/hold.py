"""Forward fill: repeat the last value over missing rows."""

import math
from typing import Any

import numpy as np

from streamts.durations import Duration, Span, is_duration, parse_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.branchless import select_integer
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    broadcast_lane,
    iota,
    load,
    shift_lanes,
    store,
    where,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.ticks import TickOperator

NO_LIMIT = 2**63 - 1


class HoldState(State):
    limit: int
    value: Saved[float]
    last_value_row: Saved[int]

    stored_keys = {"last_value_row": "seen_at"}


@kernel
def fill_forward(state: HoldState, x: Vector, out: Number) -> int:
    held, limit = state.value, state.limit
    last = min(state.last_value_row - state.rows, -1)  # the last value's index, relative to `x`
    simd_end = x.size // LANES * LANES
    if simd_end:
        last = _fill_groups(x[:simd_end], held, last, limit, out)
    for i in range(simd_end, x.size):
        last = select_integer(math.isnan(x[i]), last, i)  # a branch would often be mispredicted
        value = held if last < 0 else x[np.uint64(last)]
        out[i] = value if i - last <= limit else math.nan
    state.value, state.last_value_row = held if last < 0 else x[last], state.rows + last
    return get_result_status(out[-1], MISSING)


@inline
def _fill_groups(x: Vector, held: float, last: int, limit: int, out: Vector) -> int:
    """Fill whole SIMD groups. Return the index of the last value, which was `last` before `x`."""
    values, indices = broadcast(held), broadcast(last)
    for i in range(0, x.size, LANES):
        prefetch(x, i + x.size)  # for the next call
        group = load(x, i)
        result = values = _fill_lanes(group, values)
        if limit != NO_LIMIT:
            indices = _fill_lanes(where(group == group, iota(i), math.nan), indices)
            result = where(iota(i) - indices <= limit, values, math.nan)
        store(out, i, result)
    for i in range(x.size - 1, -1, -1):
        if not math.isnan(x[i]):
            return i
    return last


@inline
def _fill_lanes(lanes: Lanes, previous: Lanes) -> Lanes:
    """Replace each NaN with the value before it, which may be the last lane of `previous`."""
    missing = broadcast(math.nan)
    lanes = where(lanes == lanes, lanes, shift_lanes(missing, lanes, 7))
    lanes = where(lanes == lanes, lanes, shift_lanes(missing, lanes, 6))
    lanes = where(lanes == lanes, lanes, shift_lanes(missing, lanes, 4))
    return where(lanes == lanes, lanes, broadcast_lane(previous, LANES - 1))


class Hold(Operator[Any, float, Vector]):
    """Forward-fill missing rows, as pandas' `ffill(limit=...)`.

    A filled value is not an observation, and biases correlations toward zero: see `returns`.

    Parameters
    ----------
    limit : int or duration, optional
        The maximum number of consecutive missing rows to fill. On bars, a duration is rounded down
        to a multiple of the bar length. On ticks, it is the maximum age of the value. By default
        there is no limit.

    Returns
    -------
    value : float
        The last value, or NaN if it is more than `limit` rows old.

    Examples
    --------
    >>> Hold(limit=1).update_many([1, None, None, 4]).tolist()
    [1.0, 1.0, nan, 4.0]
    """

    limit: Span | None = None

    kernel = fill_forward
    counts_rows = True
    fills_missing = True
    tick_rows = TickRows.ALL
    examples = {"limit": 2}, {"limit": "30s"}

    def new_state(self) -> HoldState:
        return HoldState(limit=NO_LIMIT if self.limit is None else self.reach, value=math.nan)

    def for_ticks(self, every: int | None) -> Any:
        return TickHold(self.limit) if self.limit is not None and is_duration(self.limit) else self

    @property
    def reach(self) -> int:
        if self.limit is None:  # so that a graph still omits the rows of a long gap
            return 0
        if is_duration(self.limit) and self.every:  # round down to a multiple of the bar length
            return self.rows_in(
                "limit", parse_duration("limit", self.limit, self.every) // self.every
            )
        return self.rows_in("limit", self.limit)

    @property
    def memory(self) -> int:
        return self.reach + 1

    @property
    def lookback(self) -> int | None:
        return None if self.limit is None else self.reach + 1


class TickHoldState(State):
    limit: float
    value: Saved[float]
    last_value_time: Saved[float]


@kernel
def fill_ticks_forward(state: TickHoldState, time: Vector, x: Vector, out: Number) -> int:
    value, last_value_time, limit = state.value, state.last_value_time, state.limit
    for i in range(x.size):
        if not math.isnan(time[i] + x[i]):
            value, last_value_time = x[i], time[i]
        out[i] = value if time[i] - last_value_time <= limit else math.nan
    state.value, state.last_value_time = value, last_value_time
    return get_result_status(out[-1], MISSING)


class TickHold(TickOperator[Any, float, Vector]):
    """On each tick, the last value, if it is at most `limit` old."""

    limit: Duration

    kernel = fill_ticks_forward
    counts_rows = True
    tick_rows = TickRows.ALL

    def new_state(self) -> TickHoldState:
        return TickHoldState(limit=parse_duration("limit", self.limit), value=math.nan)
