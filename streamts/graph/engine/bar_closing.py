"""Advances the watermark, and turns the bars that it closes into rows."""

import math

import numpy as np

from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP
from streamts.graph.engine.bar_grid import add_saturating, find_later_bar, get_bar_start
from streamts.graph.engine.open_bars import get_bar_number, get_value, is_half_full
from streamts.graph.engine.plan import can_run_block, run_plan, skip_empty_bars
from streamts.graph.engine.state import EngineContext, PartitionState
from streamts.graph.engine.tick_queue import (
    append_bar_end,
    get_oldest_time,
    get_queue,
    has_tick_streams,
    release_oldest_tick,
)
from streamts.graph.engine.watermark import compute_watermark
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.operators.driver import BLOCK_ROWS

MAX_EMITTED_GAP = 1000  # a longer run of empty bars is skipped, not emitted


@kernel
def advance_watermark(context: EngineContext, state: PartitionState, idle_duration: int) -> None:
    """Move `state.first_open` to the watermark. See `compute_watermark` for `idle_duration`."""
    watermark = compute_watermark(state.clock, context.settings, idle_duration)
    if watermark == MIN_TIMESTAMP:
        return
    first_open = find_later_bar(context.grid, state.first_open, watermark)
    if state.clock.slowest < 0:  # idleness closes no bar after the last one with a tick
        last = get_last_bar(state)
        if last == MIN_TIMESTAMP:
            return
        first_open = min(first_open, add_saturating(last, 1))
    state.first_open = max(state.first_open, first_open)
    state.next_close_time = get_bar_start(context.grid, state.first_open + 1)


@inline
def get_last_bar(state: PartitionState) -> int:
    """Return the last bar with a tick, whether it is open or not."""
    return get_bar_number(state, state.tail - 1) if state.tail > state.head else state.last_ticked


@inline
def close_bars(context: EngineContext, state: PartitionState) -> bool:
    """Add the closed bars to the block, and run it when full. Return False to stop for Python."""
    while state.head < state.tail:
        bar = get_bar_number(state, state.head)
        if state.tail - state.head > context.max_open_bars and bar >= state.first_open:
            state.first_open = bar + 1
            state.counters.closed_early += 1
            context.has_closed_early = True
        if context.has_regular_bars and MIN_TIMESTAMP < state.next_row < bar:
            if not _advance_in_gap(context, state, bar):
                break
        elif has_tick_streams(context) and not _release_ticks(context, state, bar):
            return False
        elif bar < state.first_open:
            append_ticked_row(context, state, bar)
        else:
            break
        if not run_full_block(context, state):
            return False
    return True


@jit_optsize
def resume_closing(context: EngineContext, state: PartitionState) -> bool:
    """Continue after a stop or a command. Return False to stop for Python."""
    if not (can_run_block(context) and close_bars(context, state)):
        return False
    while state.next_row < state.gap_end:
        state.first_open = MAX_TIMESTAMP
        _advance_in_gap(context, state, state.gap_end)
        if not run_full_block(context, state):
            return False
    return not is_half_full(state)


@inline
def flush_block(context: EngineContext, state: PartitionState) -> bool:
    """Run the rows in the block. Return False if Python has something to handle."""
    run_plan(context, state.node_states)
    return can_run_block(context) and not context.returned_count


@inline
def run_full_block(context: EngineContext, state: PartitionState) -> bool:
    """Run the block if it is full. Return False if Python has to empty or enlarge a buffer."""
    if max(context.block_rows, context.tick_rows) == BLOCK_ROWS:
        run_plan(context, state.node_states)
    return context.block_rows > 0 or can_run_block(context)


@kernel
def _release_ticks(context: EngineContext, state: PartitionState, bar: int) -> bool:
    """Move the due ticks of `bar`, which is the next row, to the block."""
    queue, end = get_queue(state), get_bar_start(context.grid, bar + 1)
    last_time = end - 1 if bar < state.first_open else min(end - 1, queue.release_time)
    while queue.count and get_oldest_time(queue) <= last_time:
        release_oldest_tick(context, queue)
        if not run_full_block(context, state):
            return False
    return True


@jit_optsize
def _advance_in_gap(context: EngineContext, state: PartitionState, gap_end: int) -> bool:
    """Emit one empty bar before `gap_end`, or skip them all. Return False if neither is possible.

    A bar that may have a result is run when it closes. The others wait until `gap_end` has closed,
    when the length of the gap is known. With tick streams they wait only until it is the first
    open bar, because its ticks may be released from then on.
    """
    bar, is_length_known = state.next_row, gap_end - has_tick_streams(context) < state.first_open
    is_within_reach = bar <= state.last_ticked + context.reach
    if not (is_length_known or (is_within_reach and bar < state.first_open)):
        return False
    if is_within_reach or gap_end - 1 <= state.last_ticked + MAX_EMITTED_GAP:
        append_empty_row(context, state)
    else:
        run_plan(context, state.node_states)
        skip_empty_bars(context, state.node_states, bar, gap_end)
        state.counters.skipped_rows += gap_end - bar
        state.next_row = gap_end
    return True


@inline
def append_empty_row(context: EngineContext, state: PartitionState) -> None:
    for input_index in range(len(context.inputs)):
        context.inputs[input_index, context.block_rows] = math.nan
    _append_row(context, state, state.next_row)


@inline
def append_ticked_row(context: EngineContext, state: PartitionState, bar: int) -> None:
    """Turn the oldest open bar, whose number is `bar`, into a row."""
    inputs, bar_counts = context.inputs, state.counters.input_bars
    head, row = state.head, np.uint64(context.block_rows)
    for input_index in range(bar_counts.size):
        value = inputs[input_index, row] = get_value(state, head, input_index)
        bar_counts[input_index] += not math.isnan(value)
    state.head += 1
    state.last_ticked = bar
    _append_row(context, state, bar)


@inline
def _append_row(context: EngineContext, state: PartitionState, bar: int) -> None:
    row, clock = np.uint64(context.block_rows), bar + state.clock_offset
    context.times[row] = get_bar_start(context.grid, bar)
    context.clock[row] = clock if context.has_regular_bars else clock * 1e-9
    if context.partition_indices.size:
        context.partition_indices[row] = state.index
    if has_tick_streams(context):
        append_bar_end(context, get_queue(state), get_bar_start(context.grid, bar + 1))
    context.block_rows += 1
    state.next_row = bar + 1
    state.counters.rows += 1
