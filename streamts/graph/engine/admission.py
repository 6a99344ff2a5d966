"""Stores a tick in its open bar and in the tick queue, or returns it to Python."""

import math

import numpy as np

from streamts.graph.engine.bar_grid import find_bar
from streamts.graph.engine.open_bars import store_tick
from streamts.graph.engine.state import (
    INPUT_INDEX,
    REASON,
    SOURCE,
    TIME,
    EngineContext,
    PartitionState,
    ReturnReason,
)
from streamts.graph.engine.tick_queue import (
    LONG_QUEUE_TICKS,
    MAX_QUEUED_TICKS,
    enqueue_tick,
    get_oldest_time,
    get_queue,
    has_tick_streams,
)
from streamts.graph.engine.watermark import (
    compute_watermark,
)
from streamts.kernels.arrays import MAX_MAGNITUDE
from streamts.kernels.jit import inline, jit_optsize, kernel


@inline
def admit_tick(
    context: EngineContext, state: PartitionState, time: int, input_index: int, value: float
) -> None:
    """Store a tick in its bar or, if that has closed, reject it as late."""
    bar = find_bar(context.grid, time)
    is_late = bar < state.first_open
    if not is_late and has_tick_streams(context) and context.is_tick_input[input_index]:
        is_late = not _admit_to_queue(context, state, time, input_index, value)
    if is_late:
        state.counters.late += 1
        return_tick(context, time, input_index, value, 0, ReturnReason.LATE.value)
    else:
        store_in_bar(state, bar, time, input_index, value)


@kernel
def _admit_to_queue(
    context: EngineContext, state: PartitionState, time: int, input_index: int, value: float
) -> bool:
    """Queue a tick and return True, unless a later tick of its input may have been released."""
    queue = get_queue(state)
    if time < min(queue.release_time, state.counters.input_times[input_index]):
        return False
    enqueue_tick(context, queue, time, input_index, value)
    if queue.count > MAX_QUEUED_TICKS:
        queue.release_time = max(queue.release_time, get_oldest_time(queue))
        oldest_bar = find_bar(context.grid, get_oldest_time(queue))
        state.counters.closed_early += oldest_bar > state.first_open
        state.first_open = max(state.first_open, oldest_bar)
    elif queue.count % LONG_QUEUE_TICKS == 0:
        watermark = min(compute_watermark(state.clock, context.settings, 1), state.clock.newest)
        queue.release_time = max(queue.release_time, watermark)
    return True


@inline
def store_in_bar(
    state: PartitionState, bar: int, time: int, input_index: int, value: float
) -> None:
    counters = state.counters
    if abs(value) <= MAX_MAGNITUDE:
        times, index = counters.input_times, np.uint64(input_index)
        counters.input_ticks[index] += 1
        times[index] = max(times[index], time)
    else:
        counters.missing += 1
        value = math.nan
    store_tick(state, bar, input_index, time, value)


@jit_optsize
def return_tick(
    context: EngineContext, time: int, input_index: int, value: float, source: int, reason: int
) -> None:
    tick = context.returned_ticks[context.returned_count]
    tick[TIME], tick[INPUT_INDEX], tick[SOURCE], tick[REASON] = time, input_index, source, reason
    values = context.returned_values[context.returned_count]
    values[0] = value
    for i, field in enumerate(context.tick_fields):
        values[1 + i] = field
    context.returned_count += 1
