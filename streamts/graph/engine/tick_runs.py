"""A fast path for a sorted source: consecutive ticks of one tick stream form a *run*."""

import math
from typing import Any

import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.admission import store_in_bar
from streamts.graph.engine.bar_closing import append_empty_row, append_ticked_row
from streamts.graph.engine.bar_grid import add_saturating, find_bar, get_bar_start
from streamts.graph.engine.open_bars import get_bar_number, store_tick
from streamts.graph.engine.state import UNKNOWN, EngineContext, PartitionState
from streamts.graph.engine.tick_batch import TickBatch, view_field
from streamts.graph.engine.tick_queue import (
    BAR_END_COLUMN,
    CLOCK_COLUMN,
    INPUT_COLUMN,
    VALUE_COLUMN,
    get_queue,
)
from streamts.graph.engine.watermark import has_one_sorted_source
from streamts.kernels.arrays import MAX_MAGNITUDE
from streamts.kernels.jit import inline, kernel
from streamts.operators.driver import BLOCK_ROWS


@inline
def can_append_run(context: EngineContext, state: PartitionState, input_index: int) -> bool:
    """Return whether the input's next ticks go straight to the block, as nothing precedes them."""
    queue = get_queue(state)
    is_direct = has_one_sorted_source(context.settings) & (queue.count | state.is_diverting == 0)
    is_direct &= (state.next_row == state.first_open) & (state.tail - state.head == 1)
    is_direct &= (queue.origin != MIN_TIMESTAMP) & (input_index != UNKNOWN)
    return (
        is_direct
        and context.is_tick_input[np.uint64(input_index)] != 0
        and get_bar_number(state, state.head) == state.first_open
    )


@inline
def append_run(
    context: EngineContext,
    state: PartitionState,
    input_index: int,
    batch: TickBatch,
    ticks: Any,
    start: int,
) -> int:
    """Process the run that begins at `start`, as `process_tick` would, and return its end.

    It ends before the block is full. `ticks` is the times, the values, the input indices (None if
    they are all `input_index`) and the rows in `batch` (None if they are the ticks' own indices).
    """
    times, values, input_indices, _ = ticks
    queue, end = get_queue(state), start
    while True:
        end = _append_bar_ticks(context, state, input_index, batch, ticks, end)
        if end == times.size or not _is_in_run(values, input_indices, end, input_index):
            break
        bar = find_bar(context.grid, times[end])
        bar_end = get_bar_start(context.grid, bar + 1)  # it overflows for the last possible bar
        if not queue.release_time <= times[end] < bar_end:
            break
        if not _has_capacity_until(context, state, bar):
            break
        if end > start:
            store_tick(state, state.first_open, input_index, times[end - 1], values[end - 1])
        _close_bars_before(context, state, bar)
    if end > start:
        time = times[end - 1]
        state.clock.newest = max(state.clock.newest, time)
        state.counters.ticks += end - start
        state.counters.input_ticks[input_index] += end - start - 1
        store_in_bar(state, state.first_open, time, input_index, values[end - 1])
    return end


@kernel
def _append_bar_ticks(
    context: EngineContext,
    state: PartitionState,
    input_index: int,
    batch: TickBatch,
    ticks: Any,
    start: int,
) -> int:
    """Copy the run's ticks in the first open bar to the block, and return their end."""
    times, values, input_indices, batch_rows = ticks
    queue, columns, shift = get_queue(state), context.tick_columns, context.tick_rows - start
    time = max(queue.release_time, get_bar_start(context.grid, state.first_open))
    bar_end, origin = get_bar_start(context.grid, state.first_open + 1), queue.origin
    min_clock, end, limit = queue.clock, start, min(times.size, BLOCK_ROWS - 1 - shift)
    clocks, bar_ends = columns[CLOCK_COLUMN], columns[BAR_END_COLUMN]
    inputs, block_values = columns[INPUT_COLUMN], columns[VALUE_COLUMN]
    while end < limit:
        i, row = np.uint64(end), np.uint64(end + shift)
        is_next = (time <= times[i]) & (times[i] < bar_end)
        if not is_next & _is_in_run(values, input_indices, end, input_index):
            break
        time, end = times[i], end + 1
        clocks[row], bar_ends[row] = max(min_clock, float(add_saturating(time, -origin))), math.nan
        inputs[row], block_values[row] = input_index, values[i]
    if end > start:
        for field in range(batch.field_addresses.size):
            source, target = view_field(batch, field), columns[VALUE_COLUMN + 1 + field]
            for index in range(start, end):
                batch_row = _get_element(batch_rows, np.uint64(index), index)
                target[np.uint64(index + shift)] = source[np.uint64(batch_row)]
        context.tick_rows, queue.release_time = end + shift, time
        queue.clock = clocks[end + shift - 1]
    return end


@inline
def _is_in_run(values: Any, input_indices: Any, index: int, input_index: int) -> bool:
    i = np.uint64(index)
    is_same_input = _get_element(input_indices, i, input_index) == input_index
    return bool((abs(values[i]) <= MAX_MAGNITUDE) & is_same_input)


@inline
def _has_capacity_until(context: EngineContext, state: PartitionState, bar: int) -> bool:
    """Return whether the rows before `bar`, and a tick, leave the block less than full."""
    free_rows = BLOCK_ROWS - 2 - max(context.tick_rows, context.block_rows)
    if context.has_regular_bars:
        return state.first_open < bar <= add_saturating(state.first_open, free_rows)
    return state.first_open < bar and free_rows > 0


@inline
def _close_bars_before(context: EngineContext, state: PartitionState, bar: int) -> None:
    """Append the only open bar, and the gap after it, which is too short to be skipped."""
    append_ticked_row(context, state, state.first_open)
    while context.has_regular_bars and state.next_row < bar:
        append_empty_row(context, state)
    state.first_open = bar


@inline
def _get_element(array: Any, index: Any, default: int) -> Any:
    if array is None:
        return default
    return array[index]
