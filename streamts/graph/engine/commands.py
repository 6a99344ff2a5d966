"""Everything but a batch of ticks that Python asks of the engine, through one entry point."""

import enum

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.admission import admit_tick, return_tick
from streamts.graph.engine.bar_closing import (
    MAX_EMITTED_GAP,
    advance_watermark,
    flush_block,
    get_last_bar,
    resume_closing,
)
from streamts.graph.engine.bar_grid import add_saturating, find_bar, get_bar_start
from streamts.graph.engine.state import (
    PARTITION_STATE_TYPE,
    EngineContext,
    PartitionState,
    ReturnReason,
)
from streamts.graph.engine.tick_loop import DONE, locate_tick
from streamts.graph.engine.tick_queue import get_queue, has_tick_streams, restart_clock
from streamts.graph.engine.watermark import (
    mark_input_idle,
    mark_source_idle,
    record_progress,
    unassign_sources,
)
from streamts.kernels.arrays import Ints
from streamts.kernels.compiler.pointers import view_record
from streamts.kernels.jit import inline, jit_entry, jit_entry_with_gil

MAX_GAP = 1 << 55  # rows, so that many steps do not overflow the operators' counts


class Command(enum.IntEnum):
    """The comments name what `index` and `time` mean, where they are not those of a tick."""

    RESUME = 0
    ADVANCE_WATERMARK = 1
    ADMIT = 2  # store a tick and record its progress, but leave the watermark
    ADMIT_WITHOUT_PROGRESS = 3
    REJECT = 4
    UNASSIGN_SOURCES = 5
    MARK_SOURCE_IDLE = 6  # the source, and its idle duration
    MARK_INPUT_IDLE = 7  # the input, and its idle duration
    END_TIMELINE = 8  # close every bar, and run a gap, before event time steps back to `time`
    CLOSE_ALL = 9
    RESTART_TICK_CLOCK = 10  # after END_TIMELINE


@jit_entry
def run_command(
    context: EngineContext, addresses: Ints, command: int, index: int, time: int, value: float
) -> int:
    """Apply a command to the partitions at `addresses`, and run the bars that it closes.

    Return DONE, or the index of the partition for which Python has to continue.
    """
    for i in range(addresses.size):
        state = view_record(PARTITION_STATE_TYPE, addresses[i])
        _apply_command(context, state, command, index, time, value)
        can_continue = resume_closing(context, state)
        if not (flush_block(context, state) and can_continue):
            return i
    return DONE


@jit_entry_with_gil
def get_position(
    context: EngineContext, state: PartitionState, time: int, input_index: int, source: int
) -> int:
    return locate_tick(context, state, time, input_index, source)


@jit_entry_with_gil
def get_bar_number_at(context: EngineContext, time: int) -> int:
    return find_bar(context.grid, time)


@jit_entry_with_gil
def reserve_row(context: EngineContext, state: PartitionState) -> int:
    """Count one more row, which the caller writes, and return its time."""
    state.first_open = state.next_row = state.next_row + 1
    state.counters.rows += 1
    return get_bar_start(context.grid, state.next_row - 1)


@inline
def _apply_command(
    context: EngineContext, state: PartitionState, command: int, index: int, time: int, value: float
) -> None:
    clock = state.clock
    if command == Command.ADVANCE_WATERMARK:
        advance_watermark(context, state, 1)
    elif command == Command.ADMIT:
        admit_tick(context, state, time, index, value)
        record_progress(clock, context.settings, index, time)
    elif command == Command.ADMIT_WITHOUT_PROGRESS:
        admit_tick(context, state, time, index, value)
    elif command == Command.REJECT:
        state.counters.wild += 1
        return_tick(context, time, index, value, 0, ReturnReason.WILD.value)
    elif command == Command.UNASSIGN_SOURCES:
        unassign_sources(clock, context.settings)
        clock.slowest = -1
    elif command == Command.MARK_SOURCE_IDLE:
        mark_source_idle(clock, index, time)
        advance_watermark(context, state, time)
    elif command == Command.MARK_INPUT_IDLE:
        mark_input_idle(clock, index, time)
        advance_watermark(context, state, time)
    elif command == Command.RESTART_TICK_CLOCK:
        if has_tick_streams(context):
            restart_clock(get_queue(state), time)
    elif command != Command.RESUME and get_last_bar(state) != MIN_TIMESTAMP:
        last = get_last_bar(state)
        state.first_open = max(state.first_open, add_saturating(last, 1))
        if command == Command.END_TIMELINE:
            _start_gap(context, state, last, find_bar(context.grid, time))


@inline
def _start_gap(context: EngineContext, state: PartitionState, last: int, next_bar: int) -> None:
    """The gap is as long as the step back, and too long to be emitted as rows."""
    length = max(min(add_saturating(last, -next_bar), MAX_GAP), MAX_EMITTED_GAP + 2)
    state.gap_end = add_saturating(last, length) if context.has_regular_bars else MIN_TIMESTAMP
    state.next_clock_offset = state.clock_offset + last + length - next_bar
