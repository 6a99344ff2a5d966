"""`LeadLag` on tick streams.

It reports the estimate from exact timestamps. The bar estimate takes its place while the ticks lie
on the grid of bars, and afterwards until the other covers as much of the window.
"""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streamts.durations import Span, format_duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.tick_overlaps import (
    BLOCK_COUNT,
    TickOverlaps,
    add_prices,
    advance_window,
)
from streamts.kernels.correlation.vector_scans import store_row
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved, Shared
from streamts.kernels.status import CONSTANT, WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.leadlag.bar_window import (
    LeadLagState,
    advance_bar_window,
    update_bar_peak,
)
from streamts.operators.leadlag.lead_lag import LeadLag
from streamts.operators.leadlag.tick_peak import TickPeak, find_tick_peak
from streamts.operators.leadlag.tick_reader import (
    TickPairReducer,
    TickReader,
    advance_time,
    convert_max_gap,
    convert_max_gap_to_rows,
    convert_times,
    convert_to_nanoseconds,
    end_bar,
    is_on_grid,
    record_prices,
    take_bar_prices,
)
from streamts.operators.leadlag.tick_result import (
    BEYOND_RANGE,
    FIELD_COUNT,
    HIGH,
    HIGH_SECONDS,
    LAG,
    LOW,
    LOW_SECONDS,
    SECONDS,
    SIGNIFICANT,
    TickLeadLagResult,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import TickLeadLagNode  # noqa: F401

CHANGE_CAPACITY = 4096  # of each price, within twice `max_lag`
UPDATES_PER_BLOCK = 2


class TickLeadLagState(State):
    window: float  # like the other spans, in units of `reader.unit`
    min_periods: float
    min_span: float  # that the increments must cover after a gap
    start_time: Saved[float]  # of the first price in `overlaps`, or NaN
    head_start: Saved[float]  # the span that `bars` had covered by `start_time`
    update_time: Saved[float]  # from which `peak` is stale
    result: Saved[Vector]
    no_result: Shared[Vector]  # NaN in each field
    reader: TickReader
    overlaps: TickOverlaps
    peak: TickPeak
    bars: LeadLagState


@kernel
def compute_tick_lead_lag(
    state: TickLeadLagState,
    time: Vector,
    bar_end: Vector,
    x: Vector,
    y: Vector,
    out: TickLeadLagResult,
) -> int:
    reader, result = state.reader, state.result
    convert_times(reader, time)
    for row in range(time.size):
        is_bar_end = bar_end[row] == 1
        if math.isnan(x[row]) & math.isnan(y[row]) & (not is_bar_end):
            continue
        if not math.isnan(time[row]):
            tick_time, x_price, y_price = advance_time(reader, row)
            if not (math.isnan(x_price) & math.isnan(y_price)) and not is_on_grid(reader):
                if math.isnan(state.start_time):
                    state.start_time = tick_time
                    state.head_start = state.bars.rows * (reader.every / reader.unit)
                add_prices(state.overlaps, tick_time, x_price, y_price)
            record_prices(reader, x[row], y[row])
            if is_bar_end:
                _update_result(state, end_bar(reader, time[row]))
        if is_bar_end:
            store_row(out, row, state.no_result if math.isnan(time[row]) else result)
    is_warming = state.bars.rows * (reader.every / reader.unit) < state.min_periods
    return get_result_status(result[LAG], WARMING if is_warming else CONSTANT)


@kernel
def _update_result(state: TickLeadLagState, bar_count: int) -> None:
    reader, bars = state.reader, state.bars
    bars.rows += bar_count
    x, y = take_bar_prices(reader)
    span = reader.time - state.start_time
    is_behind_bars = not span >= min(state.head_start, state.window)
    if is_on_grid(reader) or (reader.has_exact_bars and is_behind_bars):
        advance_bar_window(bars, x, y, bars.rows - 1)
        _copy_bar_result(state)
        return
    if reader.time >= state.update_time or math.isnan(state.peak.result[LAG]):
        _update_tick_peak(state)
    result, peak_result = state.result, state.peak.result
    for field in range(FIELD_COUNT):
        result[field] = peak_result[field]


@inline
def _update_tick_peak(state: TickLeadLagState) -> None:
    overlaps, reader = state.overlaps, state.reader
    if not math.isnan(overlaps.origin):
        advance_window(overlaps, float(reader.time))
    oldest_block = overlaps.newest_block + 1 - BLOCK_COUNT
    while oldest_block <= overlaps.newest_block and not (
        oldest_block >= 0 and overlaps.squares[oldest_block % BLOCK_COUNT, 0]
    ):
        oldest_block += 1
    span = reader.time - overlaps.origin - oldest_block * overlaps.block_length
    elapsed = state.bars.rows * (reader.every / reader.unit)
    if elapsed >= state.min_periods and span >= state.min_span:
        find_tick_peak(state.peak, overlaps)
    else:
        state.peak.result[:] = math.nan
    interval = overlaps.block_length / UPDATES_PER_BLOCK
    state.update_time = (reader.time // interval + 1) * interval


@inline
def _copy_bar_result(state: TickLeadLagState) -> None:
    bars, result, bar_seconds = state.bars, state.result, state.peak.bar_seconds
    update_bar_peak(bars, bars.rows - 1)
    for field, value in enumerate(bars.peak.result):
        result[field] = value
    result[SECONDS] = result[LAG] * bar_seconds
    result[LOW_SECONDS], result[HIGH_SECONDS] = (
        result[LOW] * bar_seconds,
        result[HIGH] * bar_seconds,
    )
    reaches_edge = max(-result[LOW], result[HIGH]) >= bars.overlaps.max_lag
    result[BEYOND_RANGE] = result[SIGNIFICANT] * reaches_edge


class TickLeadLag(TickPairReducer["TickLeadLagNode", TickLeadLagResult]):
    """`LeadLag` on exact timestamps. An integer span is a number of bars."""

    max_lag: Span
    window: Span
    min_periods: Span | None = None
    max_gap: Span | float | None = None
    log: bool = True

    max_window_bars: ClassVar[int] = 1 << 16  # bounds the memory of the bar operator
    kernel = compute_tick_lead_lag
    examples = {"max_lag": 4, "window": 60}, {"max_lag": "2500ms", "window": "1min", "log": False}

    def new_state(self) -> TickLeadLagState:
        every = self.get_bar_length()
        max_lag = convert_to_nanoseconds("max_lag", self.max_lag, every)
        window = convert_to_nanoseconds("window", self.window, every)
        if window <= max_lag:
            expected = f"longer than max_lag, {format_duration(max_lag)}"
            raise ArgumentError("window", expected, self.window)
        min_periods = window
        if self.min_periods is not None:
            min_periods = convert_to_nanoseconds("min_periods", self.min_periods, every)
        if min_periods > window:
            expected = f"at most the window, {format_duration(window)}"
            raise ArgumentError("min_periods", expected, self.min_periods)
        bars = self._create_bar_operator(every, max_lag, window, min_periods)
        reader = TickReader.create(max_lag, every, self.log, bars is not None)
        unit, max_gap = reader.unit, convert_max_gap(self.max_gap, every)
        return TickLeadLagState(
            window=window / unit,
            min_periods=min_periods / unit,
            min_span=window / unit / 2 if self.min_periods is None else 0.0,
            start_time=math.nan,
            update_time=-math.inf,
            result=np.full(FIELD_COUNT, math.nan),
            no_result=np.full(FIELD_COUNT, math.nan),
            reader=reader,
            overlaps=TickOverlaps.create(
                max_lag // unit, window / unit, max_gap / unit, self.log, CHANGE_CAPACITY
            ),
            peak=TickPeak.create(unit, every),
            bars=(bars or LeadLag(1, 3)).state,
        )

    def load_without_exact_bars(self, saved: dict[str, Any]) -> None:
        bars = self.state.bars.save() | {"rows": saved["state"]["bars"]["rows"]}
        super().load_without_exact_bars({"state": saved["state"] | {"bars": bars}})

    def _create_bar_operator(
        self, every: int, max_lag: int, window: int, min_periods: int
    ) -> LeadLag | None:
        """Return the equivalent operator on bars, if there is one of bounded cost."""
        lag_bars, window_bars = max_lag // every, window // every
        if max_lag % every or lag_bars > self.max_bar_lags:
            return None
        if not lag_bars + 2 <= window_bars <= self.max_window_bars:
            return None
        min_bars = None if self.min_periods is None else max(min_periods // every, 2)
        max_gap = convert_max_gap_to_rows(self.max_gap, every, every)
        return LeadLag(lag_bars, window_bars, min_bars, max_gap, self.log)
