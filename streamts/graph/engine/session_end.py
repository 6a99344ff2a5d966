"""Closes the last bars of a trading session, for which no later tick comes until the next open."""

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.bar_closing import get_last_bar
from streamts.graph.engine.bar_grid import find_bar
from streamts.graph.engine.state import PARTITION_STATE_TYPE, EngineContext
from streamts.kernels.arrays import Ints
from streamts.kernels.compiler.pointers import view_record
from streamts.kernels.jit import jit_entry


@jit_entry
def end_session(context: EngineContext, addresses: Ints, close: int, elapsed: int) -> None:
    """Move each partition's watermark to `close`, which its feeds passed `elapsed` ns ago.

    A partition waits for `lateness` and its inputs' delays. As for an idle feed, no bar closes
    after the last one with a tick. `Command.RESUME` then runs the bars.
    """
    first_open = find_bar(context.grid, close)
    for i in range(addresses.size):
        state = view_record(PARTITION_STATE_TYPE, addresses[i])
        last, delay = get_last_bar(state), 0
        for input_index in range(state.clock.delays.size):
            delay = max(delay, state.clock.delays[input_index])
        if last != MIN_TIMESTAMP and elapsed >= context.settings.lateness + delay:
            state.first_open = max(state.first_open, min(first_open, last + 1))
