"""The compiled loop over ticks: each is stored in its bar, counted as late, or returned to Python.

The loop stops whenever Python has to empty or enlarge a buffer, handle returned ticks or raise a
node's exception. `PartitionRunner` does that, and calls it again.
"""

import enum
import math

import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.admission import admit_tick, return_tick, store_in_bar
from streamts.graph.engine.bar_closing import (
    advance_watermark,
    close_bars,
    flush_block,
    resume_closing,
    run_full_block,
)
from streamts.graph.engine.bar_grid import add_saturating, find_bar, get_bar_start
from streamts.graph.engine.open_bars import is_half_full
from streamts.graph.engine.state import (
    MAX_RETURNED_TICKS,
    UNKNOWN,
    EngineContext,
    PartitionState,
    ReturnReason,
)
from streamts.graph.engine.tick_batch import (
    TickBatch,
    view_field,
    view_key_indices,
    view_times,
    view_values,
)
from streamts.graph.engine.tick_queue import (
    append_tick,
    enqueue_tick,
    get_queue,
    has_tick_streams,
)
from streamts.graph.engine.tick_runs import append_run, can_append_run
from streamts.graph.engine.watermark import (
    MAX_PLAUSIBLE_JUMP,
    assign_source,
    get_passed_time,
    has_one_sorted_source,
    has_source,
    record_progress,
)
from streamts.kernels.jit import inline, jit_entry, jit_entry_with_gil

DONE = -1  # returned in place of the index at which a loop stopped


class PushResult(enum.IntEnum):
    COMPLETE = 0
    STOPPED = 1  # the tick was consumed, and Python has to continue
    LOCKED = 2  # the tick was not consumed


class Position(enum.IntEnum):
    """Where a timestamp is, relative to the current timeline."""

    BEHIND = -1
    ON_TIMELINE = 0
    AHEAD = 1


@jit_entry_with_gil
def push_tick(
    context: EngineContext,
    state: PartitionState,
    time: int,
    input_index: int,
    value: float,
    has_lock: bool,
) -> int:
    """Process one tick of source 0. The GIL makes the test and set of the flags atomic."""
    if (context.is_locked or context.is_pushing) and not has_lock:
        return PushResult.LOCKED.value
    context.is_pushing = True
    context.tick_fields[:] = math.nan
    can_continue = process_tick(
        context, state, time, input_index, value, 0, has_tick_streams(context)
    )
    is_complete = flush_block(context, state) and can_continue
    context.is_pushing = False
    if is_complete:
        return PushResult.COMPLETE.value
    context.is_locked = context.has_stopped = True
    return PushResult.STOPPED.value


@jit_entry
def push_ticks(
    context: EngineContext, state: PartitionState, batch: TickBatch, source: int, first: int
) -> int:
    """Process ticks of one source from row `first`. Return DONE, or the row to continue from."""
    times, input_indices, values = view_times(batch), view_key_indices(batch), view_values(batch)
    count, can_continue = first, resume_closing(context, state)
    # There are two loops so that a graph with no tick stream runs none of their code.
    has_ticks = has_tick_streams(context)
    if has_ticks:
        while can_continue and count < times.size:
            time, index = times[count], input_indices[count]
            load_fields(context, batch, count)
            can_continue = process_tick(
                context, state, time, index, values[count], source, has_ticks
            )
            count += 1
            if can_continue and can_append_run(context, state, index):
                ticks = times, values, input_indices, None
                count = append_run(context, state, index, batch, ticks, count)
    else:
        while can_continue and count < times.size:
            i = np.uint64(count)
            time, index = times[i], input_indices[i]
            can_continue = process_tick(context, state, time, index, values[i], source, has_ticks)
            count += 1
    return DONE if flush_block(context, state) and can_continue else count


@inline
def process_tick(
    context: EngineContext,
    state: PartitionState,
    time: int,
    input_index: int,
    value: float,
    source: int,
    has_ticks: bool,
) -> bool:
    """Consume one tick, whose fields are loaded. Return False if the loop must stop after it."""
    state.counters.ticks += 1
    if input_index == UNKNOWN:
        state.counters.unknown += 1
        return True
    first_open, bar = state.first_open, find_bar(context.grid, time)
    is_sorted = has_one_sorted_source(context.settings)
    if has_ticks:
        is_sorted &= time >= get_queue(state).release_time
    if is_sorted and bar >= first_open and not state.is_diverting:
        # With one ordered source, the watermark is the time of the tick.
        state.first_open, state.clock.newest = bar, max(state.clock.newest, time)
        store_in_bar(state, bar, time, input_index, value)
        if has_ticks:
            return _pass_sorted_tick(context, state, time, input_index, value)
    else:
        _process_unordered_tick(context, state, time, input_index, value, source)
        if context.returned_count == MAX_RETURNED_TICKS:
            return False
        if has_ticks:
            return resume_closing(context, state)
    is_over_limit = state.tail - state.head > context.max_open_bars
    if (state.first_open > first_open or is_over_limit) and not close_bars(context, state):
        return False
    return not is_half_full(state)


@inline
def load_fields(context: EngineContext, batch: TickBatch, row: int) -> None:
    """Make the fields of a row of `batch` those of the current tick."""
    for field in range(context.tick_fields.size):
        context.tick_fields[field] = view_field(batch, field)[np.uint64(row)]


@inline
def _pass_sorted_tick(
    context: EngineContext, state: PartitionState, time: int, input_index: int, value: float
) -> bool:
    """Append a tick to the block, once all that precedes it is there."""
    queue, can_continue = get_queue(state), True
    queue.release_time = time
    if queue.count or state.next_row != state.first_open:
        can_continue = close_bars(context, state) and not is_half_full(state)
    if not context.is_tick_input[np.uint64(input_index)]:
        return can_continue
    if not can_continue:
        enqueue_tick(context, queue, time, input_index, value)
        return False
    append_tick(context, queue, time, input_index, value, context.tick_fields)
    return run_full_block(context, state)


@inline
def _process_unordered_tick(
    context: EngineContext,
    state: PartitionState,
    time: int,
    input_index: int,
    value: float,
    source: int,
) -> None:
    if state.is_diverting or (
        locate_tick(context, state, time, input_index, source) != Position.ON_TIMELINE.value
    ):
        state.is_diverting = True
        return_tick(context, time, input_index, value, source, ReturnReason.DIVERTED.value)
        return
    clock, settings = state.clock, context.settings
    admit_tick(context, state, time, input_index, value)
    record_progress(clock, settings, input_index, time)
    # The watermark can close a bar only if the input that last limited it has passed that bar.
    slowest = clock.slowest
    if slowest < 0 or get_passed_time(clock, settings, slowest) >= state.next_close_time:
        advance_watermark(context, state, 1)


@inline
def locate_tick(
    context: EngineContext, state: PartitionState, time: int, input_index: int, source: int
) -> int:
    """Assign the input to `source`, and return the `Position` of `time`."""
    clock, settings = state.clock, context.settings
    if clock.sources[np.uint64(input_index)] != source:
        assign_source(clock, settings, input_index, source)
    if time > add_saturating(clock.newest, clock.tolerance):
        is_ordered = has_source(settings.ordered_sources, source)
        return Position.ON_TIMELINE.value if is_ordered else Position.AHEAD.value
    reference = clock.fronts[np.uint64(clock.feeds[np.uint64(input_index)])]
    if reference == MIN_TIMESTAMP and has_source(settings.per_key_sources, source):
        reference = add_saturating(clock.newest, -MAX_PLAUSIBLE_JUMP)
    if find_bar(context.grid, time) < state.first_open:
        reference = max(reference, get_bar_start(context.grid, state.first_open))
    if time < add_saturating(reference, -max(settings.idle_after, settings.min_tolerance)):
        return Position.BEHIND.value
    return Position.ON_TIMELINE.value
