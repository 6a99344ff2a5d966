"""The variants of the rolling sums and moments that run on tick streams, with a time window."""

from typing import Any

from streamts.durations import Duration, parse_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.buffer import Buffer
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import kernel
from streamts.kernels.moments.central_moments import write_bivariate, write_univariate
from streamts.kernels.moments.time_window import (
    BIVARIATE_WORDS,
    UNIVARIATE_WORDS,
    TimeWindow,
    slide_window,
)
from streamts.kernels.status import CONSTANT, WARMING, get_result_status
from streamts.operators.arguments import validate_integer
from streamts.operators.driver import BLOCK_ROWS
from streamts.operators.fields import Number
from streamts.operators.ticks import BufferedOperator, BufferedState


class TimeWindowState(BufferedState):
    window: TimeWindow


@kernel
def slide_univariate_ticks(state: TimeWindowState, time: Vector, x: Vector, out: Number) -> int:
    is_warming = slide_window(
        state.window, state.buffer, time, x, x, write_univariate, out, UNIVARIATE_WORDS
    )
    return get_result_status(out[-1], WARMING if is_warming else CONSTANT)


@kernel
def slide_bivariate_ticks(
    state: TimeWindowState, time: Vector, x: Vector, y: Vector, out: Number
) -> int:
    is_warming = slide_window(
        state.window, state.buffer, time, x, y, write_bivariate, out, BIVARIATE_WORDS
    )
    return get_result_status(out[-1], WARMING if is_warming else CONSTANT)


class TickWindowOperator(BufferedOperator):
    """Base class of statistics of the ticks in (t - `window`, t].

    Without `min_periods`, the result is undefined until `window` has passed since the first tick
    and, except for a sum, while the ticks in the window span less than half of it.
    """

    statistic: str  # the name of a `Statistic`
    window: Duration
    min_periods: int | None = None
    ddof: int = 0

    def new_state(self) -> TimeWindowState:
        return TimeWindowState(**self.create_window_fields())

    def create_window_fields(self) -> dict[str, Any]:
        """Validate the arguments, and return the fields of a `TimeWindowState`."""
        if self.min_periods is not None:
            validate_integer("min_periods", self.min_periods, self.ddof + 1)
        statistic, length = Statistic[self.statistic], parse_duration("window", self.window)
        window = TimeWindow.create(statistic, length, self.min_periods, self.ddof, BLOCK_ROWS)
        return {"window": window, "buffer": Buffer(required=BLOCK_ROWS * window.tick_words)}


class TickWindowUnivariate(TickWindowOperator):
    kernel = slide_univariate_ticks


class TickWindowBivariate(TickWindowOperator):
    kernel = slide_bivariate_ticks
