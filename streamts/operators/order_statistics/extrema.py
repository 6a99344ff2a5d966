"""The base class and kernels of `RollingMin`, `RollingMax` and `Drawdown`."""

from collections.abc import Callable
from typing import Any, ClassVar

from streamts.durations import Duration, is_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.buffer import view_buffer_floats
from streamts.kernels.jit import c_entry, kernel
from streamts.kernels.order_statistics.extremum import Extremum
from streamts.kernels.order_statistics.strided_blocks import StridedBlocks, update_blocks
from streamts.kernels.order_statistics.two_stacks import SLOT_WORDS, TwoStacks, update_extremum
from streamts.kernels.window_queue import reserve_entries
from streamts.operators.driver import BLOCK_ROWS, State, get_kernel_entry
from streamts.operators.fields import Number
from streamts.operators.order_statistics.base import (
    OrderStatistic,
    create_tick_window,
    validate_min_periods,
)
from streamts.operators.ticks import BufferedOperator
from streamts.operators.window_states import RowWindowState, TickWindowState


class CountExtremumState(State):
    blocks: StridedBlocks


class DurationExtremumState(RowWindowState):
    stacks: TwoStacks


class TickExtremumState(TickWindowState):
    stacks: TwoStacks


@kernel
def compute_count_extremum(state: CountExtremumState, x: Vector, out: Number) -> int:
    return update_blocks(state.blocks, state.rows - state.missing, x, out)


@kernel
def compute_duration_extremum(state: DurationExtremumState, x: Vector, out: Number) -> int:
    return update_extremum(state.stacks, state.window, state.memory, state.rows, x[:0], x, out)


@kernel
def compute_tick_extremum(state: TickExtremumState, time: Vector, x: Vector, out: Number) -> int:
    reserve_entries(state.window, state.buffer, time, BLOCK_ROWS)
    memory = view_buffer_floats(state.buffer)
    return update_extremum(state.stacks, state.window, memory, 0, time, x, out)


class ExtremumOperator(OrderStatistic):
    """Base class of the statistics of a window's extremum. Each kind of window has its kernel."""

    min_periods: int | None = None

    kernel = compute_count_extremum
    statistic: ClassVar[Extremum]

    def new_state(self) -> State:
        if self.counts_rows:
            window = self.create_window(self.min_periods, SLOT_WORDS)
            return DurationExtremumState.create(window, stacks=TwoStacks(statistic=self.statistic))
        size = self.rows_in("window", self.window)
        min_periods = validate_min_periods(self.min_periods, size) or size
        blocks = StridedBlocks.create(self.statistic, size, min_periods, BLOCK_ROWS)
        return CountExtremumState(blocks=blocks)

    def select_kernel(self) -> Callable[..., int]:
        return compute_duration_extremum if self.counts_rows else compute_count_extremum

    def get_entry_point(self) -> c_entry:
        return get_kernel_entry(self.select_kernel())

    def for_ticks(self, every: int | None) -> Any:
        if not is_duration(self.window):
            return self
        return TickExtremum(self.statistic.name.lower(), self.window, self.min_periods)


class TickExtremum(BufferedOperator[Any, float, Vector]):
    """The "min", "max" or "drawdown" of the ticks in (time - `window`, time]."""

    statistic: str
    window: Duration
    min_periods: int | None = None

    kernel = compute_tick_extremum

    def new_state(self) -> TickExtremumState:
        window = create_tick_window(self.window, self.min_periods, SLOT_WORDS)
        stacks = TwoStacks(statistic=Extremum[self.statistic.upper()])
        return TickExtremumState.create(window, stacks=stacks)
