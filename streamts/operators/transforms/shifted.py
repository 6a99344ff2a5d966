"""The base class and kernels of `Lag`, `Diff` and `LogReturn`: functions of x[t] and x[t - lag]."""

import enum
import math
from typing import Any, ClassVar

import numpy as np

from streamts.durations import Duration, Span, is_duration, parse_duration
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.buffer import view_buffer_floats
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import LANES, load_masked, store_masked
from streamts.kernels.correlation.log_returns import compute_log_return, compute_log_returns
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import DEGENERATE, MISSING, WARMING, get_result_status
from streamts.kernels.window_queue import (
    ENTRY_WORDS,
    WindowQueue,
    append_entry,
    get_value,
    has_expired_entry,
    reserve_entries,
)
from streamts.operators.base import Operator
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.fields import Number
from streamts.operators.ticks import BufferedOperator
from streamts.operators.window_states import TickWindowState


class ShiftFormula(enum.IntEnum):
    """The function of x[t] and x[t - lag] that a kernel computes."""

    LAG = enum.auto()
    DIFFERENCE = enum.auto()
    LOG_RETURN = enum.auto()


class ShiftState(State):
    formula: int  # a `ShiftFormula`
    row_count: int
    offset: int  # the index of the oldest value
    values: Vector  # a ring buffer of the last `lag` rows, initially NaN


@kernel
def shift_rows(state: ShiftState, x: Vector, out: Number) -> int:
    formula, values, offset, lag = state.formula, state.values, state.offset, state.values.size
    buffered_count, lagged = min(lag, x.size), math.nan
    for i in range(buffered_count):
        lagged, values[offset] = values[offset], x[x.size - buffered_count + i]
        out[i] = _apply_formula(formula, x[i], lagged)
        offset = 0 if offset + 1 == lag else offset + 1
    if x.size > lag:
        _apply_formula_to_rows(formula, x[lag:], x, out[lag:])
        lagged = x[-1 - lag]
    state.offset, state.row_count = offset, state.row_count + x.size
    if state.row_count <= lag:
        return WARMING
    return get_result_status(out[-1], MISSING if math.isnan(lagged) else DEGENERATE)


@inline
def _apply_formula(formula: int, value: float, lagged: float) -> float:
    if formula == ShiftFormula.LOG_RETURN:
        return compute_log_return(lagged, value)
    return value - lagged if formula == ShiftFormula.DIFFERENCE else lagged


@kernel
def _apply_formula_to_rows(formula: int, x: Vector, lagged: Vector, out: Vector) -> None:
    if formula == ShiftFormula.LOG_RETURN:
        compute_log_returns(lagged, x, out)
        return
    for i in range(0, x.size, LANES):
        prefetch(lagged, lagged.size + i)  # for the next call
        result = load_masked(lagged, i, 0.0)
        if formula == ShiftFormula.DIFFERENCE:
            result = load_masked(x, i, 0.0) - result
        store_masked(out, i, result)


class ShiftOperator(Operator[Any, float, Vector]):
    """Base class of functions of x[t] and x[t - lag]. `lag` includes missing rows, as in pandas."""

    lag: Span = 1

    kernel = shift_rows
    counts_rows = True
    formula: ClassVar[ShiftFormula]
    examples = {}, {"lag": 7}, {"lag": "70s"}

    def new_state(self) -> ShiftState:
        return ShiftState(formula=self.formula, values=np.full(self.memory, math.nan))

    def for_ticks(self, every: int | None) -> Any:
        return TickShift(self.formula.name.lower(), self.lag) if is_duration(self.lag) else self

    def recent(self) -> Matrix:
        values = np.roll(self.state.values, -self.state.offset)
        return values[None, max(values.size - self.state.row_count, 0) :]

    @property
    def memory(self) -> int:
        return self.rows_in("lag", self.lag)

    @property
    def lookback(self) -> int:
        return self.memory + 1


class TickShiftState(TickWindowState):
    formula: int  # a `ShiftFormula`
    lagged: Saved[float]  # the value that left the window last


@kernel
def shift_ticks(state: TickShiftState, time: Vector, x: Vector, out: Number) -> int:
    window, lagged, formula = state.window, state.lagged, state.formula
    reserve_entries(window, state.buffer, time, BLOCK_ROWS)
    memory = view_buffer_floats(state.buffer)
    for i in range(x.size):
        while has_expired_entry(window, memory, time[i]):
            lagged = get_value(window, memory, window.head)
            window.head += 1
        append_entry(window, memory, time[i], x[i])
        out[i] = _apply_formula(formula, x[i], lagged)
    state.lagged = lagged
    return get_result_status(out[-1], WARMING if math.isnan(lagged) else DEGENERATE)


class TickShift(BufferedOperator[Any, float, Vector]):
    """The "lag", "difference" or "log_return" from the last tick at or before time - `lag`."""

    formula: str
    lag: Duration

    kernel = shift_ticks

    def new_state(self) -> TickShiftState:
        window = WindowQueue.create_for_ticks(parse_duration("lag", self.lag), 1, ENTRY_WORDS)
        formula = ShiftFormula[self.formula.upper()]
        return TickShiftState.create(window, formula=formula, lagged=math.nan)
