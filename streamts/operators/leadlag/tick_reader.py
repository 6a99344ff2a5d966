"""The input stage of the lead-lag operators on tick streams.

It keeps each series' last price for each unit of time, usually 1 ms, so that the order of
simultaneous ticks has no effect. It also samples the prices in bars for the bar operator that each
tick operator contains, and detects ticks that lie on the grid of bars, such as daily closes. Their
timestamps add nothing to the bars.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from streamts.durations import DAY, Span, is_duration, parse_duration
from streamts.errors import ArgumentError, ClockRequiredError
from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector
from streamts.kernels.correlation.vector_scans import select_float
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.driver import BLOCK_ROWS
from streamts.operators.leadlag.prices import require_bar_length
from streamts.operators.ticks import BarReducer

MAX_TIME_UNIT = 10**6  # in nanoseconds
MIN_LAG_UNITS = 10  # the unit is shortened until `max_lag` has at least this many
MAX_SPAN = 2**62
NO_TIME = -(2**62)
GRID_MEMORY = 64
MAX_OFF_GRID_SHARE = 0.25


class TickReader(Record):
    unit: int  # in nanoseconds; `time` and `previous_time` count these
    every: int  # in nanoseconds
    has_exact_bars: Saved[int]  # whether the contained bar operator reads the graph's own bars
    price_floor: float  # the exclusive lower bound of a valid price
    time: Saved[int]
    previous_time: Saved[int]  # of the latest complete prices
    time_count: Saved[int]
    off_grid_share: Saved[float]
    bar_end_time: Saved[float]  # in nanoseconds, or NaN
    prices: Saved[Vector]  # [series]: its last valid price at `time`, or NaN
    bar_prices: Saved[Vector]  # [series]: its last price in the bar operator's row, or NaN
    bar_tick_counts: Saved[Ints]  # [series]: its distinct timestamps in this bar
    row_times: Shared[Vector]  # [row of the block]: see `convert_times`

    @classmethod
    def create(cls, max_lag: int, every: int, log: bool, has_exact_bars: bool) -> Self:
        return cls(
            unit=select_time_unit(max_lag),
            every=every,
            has_exact_bars=has_exact_bars,
            price_floor=get_price_floor(log),
            time=NO_TIME,
            bar_end_time=math.nan,
            prices=np.full(2, math.nan),
            bar_prices=np.full(2, math.nan),
            bar_tick_counts=2,
            row_times=BLOCK_ROWS,
        )

    def load(self, saved: dict[str, Any]) -> None:
        """The first snapshots of version 3 have no `has_exact_bars`."""
        super().load({"has_exact_bars": self.has_exact_bars} | saved)


@inline
def convert_times(reader: TickReader, nanoseconds: Vector) -> None:
    """Fill `reader.row_times`, in units. A division for each row would delay its branches."""
    row_times, unit = reader.row_times, float(reader.unit)
    for row in range(nanoseconds.size):
        # The offset absorbs the rounding of a float that has over 53 significant bits.
        row_times[row] = np.floor(nanoseconds[row] / unit + 1e-3)


@inline
def advance_time(reader: TickReader, row: int) -> tuple[int, float, float]:
    """Move to `row`. Return the time and the prices that it completes, with NaN for none."""
    time, now = reader.time, int(reader.row_times[np.uint64(row)])
    x, y = reader.prices[0], reader.prices[1]
    reader.time = max(time, now)
    if now <= time or (math.isnan(x) and math.isnan(y)):
        return time, math.nan, math.nan
    if reader.has_exact_bars:
        _update_off_grid_share(reader, time)
    reader.prices[0] = reader.prices[1] = math.nan
    return time, x, y


@inline
def _update_off_grid_share(reader: TickReader, time: int) -> None:
    counts = reader.bar_tick_counts
    is_off_grid = False
    for series in range(2):
        has_tick = not math.isnan(reader.prices[series])
        is_off_grid |= has_tick & (counts[series] > 0)
        counts[series] += has_tick
    # Days and months vary in length, and their values are stamped by many conventions.
    if reader.every < DAY and reader.time_count and not is_off_grid:
        spacing = (time - reader.previous_time) * reader.unit
        is_off_grid = spacing < reader.every or spacing % reader.every != 0
    reader.previous_time = time
    reader.time_count += 1
    weight = 1 / reader.time_count if reader.time_count < GRID_MEMORY else 1 / GRID_MEMORY
    reader.off_grid_share += (1.0 * is_off_grid - reader.off_grid_share) * weight


@inline
def record_prices(reader: TickReader, x: float, y: float) -> None:
    """Which series ticks is unpredictable, so this selects values instead of branching."""
    prices, bar_prices, price_floor = reader.prices, reader.bar_prices, reader.price_floor
    for series, price in enumerate((x, y)):
        old_price, old_bar_price = prices[series], bar_prices[series]
        is_valid = (price_floor < price) & (price <= MAX_MAGNITUDE)
        prices[series] = select_float(is_valid, price, old_price)
        bar_prices[series] = select_float(math.isnan(price), old_bar_price, price)


@inline
def end_bar(reader: TickReader, nanoseconds: float) -> int:
    """Return the number of bars since the previous bar end: more than 1 after empty bars."""
    elapsed_bars = (nanoseconds - reader.bar_end_time) / reader.every
    reader.bar_end_time = nanoseconds
    reader.bar_tick_counts[0] = reader.bar_tick_counts[1] = 0
    return int(elapsed_bars + 0.5) if elapsed_bars > 1 else 1


@inline
def take_bar_prices(reader: TickReader) -> tuple[float, float]:
    x, y = reader.bar_prices[0], reader.bar_prices[1]
    reader.bar_prices[0] = reader.bar_prices[1] = math.nan
    return x, y


@inline
def is_on_grid(reader: TickReader) -> bool:
    """Return whether the bar operator sees all that the recent timestamps contain."""
    return reader.has_exact_bars != 0 and reader.off_grid_share <= MAX_OFF_GRID_SHARE


class TickPairReducer[Wired, Row](BarReducer[Wired, Row, Row]):
    """An operator on the ticks of two prices, whose state has a bar operator's state as `bars`."""

    max_bar_lags: ClassVar[int] = 256  # bounds the cost of the bar operator

    def copy_for_graph(self, every: int | None) -> Self:
        require_bar_length(every)
        return super().copy_for_graph(every)

    def get_bar_length(self) -> int:
        if self.every is None:
            raise ClockRequiredError("every", "the bar length of a Graph", None)
        return self.every

    def load_bar_state(self, saved: dict[str, Any]) -> None:
        """Continue from the `save` of the bar operator that has the same arguments."""
        self.state.bars.load(saved["state"])

    def load_without_exact_bars(self, saved: dict[str, Any]) -> None:
        """Continue from the `save` of an operator whose limits excluded the graph's own bars."""
        self.state.reader.has_exact_bars = False
        self.state.load(saved["state"])


def convert_to_nanoseconds(name: str, span: Span, every: int) -> int:
    """Convert a duration, or a count of bars that last `every` nanoseconds."""
    if is_duration(span):
        return parse_duration(name, span)
    return validate_integer(name, span, 1, MAX_SPAN // every) * every


def convert_max_gap(max_gap: Any, every: int) -> float:
    """Convert `max_gap` to nanoseconds, or to 0 for the default."""
    if max_gap is None or max_gap == math.inf:
        return max_gap or 0.0
    return convert_to_nanoseconds("max_gap", max_gap, every)


def convert_max_gap_to_rows(max_gap: Any, every: int, row_length: int) -> Any:
    if max_gap is None or max_gap == math.inf:
        return max_gap
    return max(int(convert_max_gap(max_gap, every)) // row_length, 1)


def select_time_unit(max_lag: int) -> int:
    """Return the power of ten, in nanoseconds, within which ticks count as simultaneous."""
    if max_lag < MIN_LAG_UNITS:
        raise ArgumentError("max_lag", f"at least {MIN_LAG_UNITS} nanoseconds", max_lag)
    return min(int(10 ** (len(str(max_lag // MIN_LAG_UNITS)) - 1)), MAX_TIME_UNIT)


def get_price_floor(log: bool) -> float:
    return 0.0 if validate_choice("log", log, (True, False)) else -MAX_MAGNITUDE
