"""The base class and kernels of `RollingMedian` and `RollingQuantile`."""

import abc
from typing import Any

from streamts.durations import Duration, is_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.buffer import view_buffer_floats
from streamts.kernels.jit import kernel
from streamts.kernels.order_statistics.quantile import (
    QuantileTrees,
    get_slot_words,
    update_quantile,
)
from streamts.kernels.window_queue import reserve_entries
from streamts.operators.arguments import real
from streamts.operators.driver import BLOCK_ROWS
from streamts.operators.fields import Number
from streamts.operators.order_statistics.base import OrderStatistic, create_tick_window
from streamts.operators.ticks import BufferedOperator
from streamts.operators.window_states import RowWindowState, TickWindowState


class QuantileState(RowWindowState):
    trees: QuantileTrees


class TickQuantileState(TickWindowState):
    trees: QuantileTrees


@kernel
def compute_quantile(state: QuantileState, x: Vector, out: Number) -> int:
    return update_quantile(state.trees, state.window, state.memory, state.rows, x[:0], x, out)


@kernel
def compute_tick_quantile(state: TickQuantileState, time: Vector, x: Vector, out: Number) -> int:
    reserve_entries(state.window, state.buffer, time, BLOCK_ROWS)
    memory = view_buffer_floats(state.buffer)
    return update_quantile(state.trees, state.window, memory, 0, time, x, out)


class QuantileOperator(OrderStatistic):
    """Base class of the quantiles of a window."""

    kernel = compute_quantile

    @abc.abstractmethod
    def get_quantile_arguments(self) -> tuple[float, int | None]:
        """Return the quantile and `min_periods`."""

    def new_state(self) -> QuantileState:
        quantile, min_periods = self.get_quantile_arguments()
        trees = QuantileTrees(quantile=real("quantile", quantile, 0, 1))
        window = self.create_window(min_periods, get_slot_words(quantile))
        return QuantileState.create(window, trees=trees)

    def for_ticks(self, every: int | None) -> Any:
        if not is_duration(self.window):
            return self
        return TickQuantile(self.window, *self.get_quantile_arguments())


class TickQuantile(BufferedOperator[Any, float, Vector]):
    """A quantile of the ticks in (time - `window`, time]."""

    window: Duration
    quantile: float
    min_periods: int | None = None

    kernel = compute_tick_quantile

    def new_state(self) -> TickQuantileState:
        window = create_tick_window(self.window, self.min_periods, get_slot_words(self.quantile))
        return TickQuantileState.create(window, trees=QuantileTrees(quantile=self.quantile))
