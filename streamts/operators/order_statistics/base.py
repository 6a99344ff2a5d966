"""The windows of the order statistics, on rows and on ticks."""

from typing import TYPE_CHECKING

from streamts.durations import Duration, Span, is_duration, parse_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.window_queue import WindowQueue
from streamts.operators.arguments import MAX_ROWS, validate_integer
from streamts.operators.base import Operator

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401


class OrderStatistic(Operator["Stream", float, Vector]):
    """Base class of order statistics, whose windows follow the rules of `RollingOperator`."""

    window: Span

    def create_window(self, min_periods: int | None, slot_words: int) -> WindowQueue:
        window = self.rows_in("window", self.window)
        min_periods = validate_min_periods(min_periods, window)
        return WindowQueue.create_for_rows(window, min_periods, self.counts_rows, slot_words)

    @property
    def counts_rows(self) -> bool:
        return is_duration(self.window)

    @property
    def lookback(self) -> int | None:
        return self.rows_in("window", self.window)


def create_tick_window(window: Duration, min_periods: int | None, slot_words: int) -> WindowQueue:
    length = parse_duration("window", window)
    return WindowQueue.create_for_ticks(length, validate_min_periods(min_periods), slot_words)


def validate_min_periods(min_periods: int | None, maximum: int = MAX_ROWS) -> int | None:
    return None if min_periods is None else validate_integer("min_periods", min_periods, 1, maximum)
