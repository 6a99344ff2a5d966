"""The extremum of a `WindowQueue`, in amortized constant time for each entry.

The entries before `boundary` have suffix maxima, and the later ones one running maximum. When the
former have all expired, the suffix maxima of the latter are computed.
"""

import math

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline
from streamts.kernels.order_statistics.extremum import finish_results, get_sign
from streamts.kernels.record import Record
from streamts.kernels.window_queue import (
    ENTRY_WORDS,
    WindowQueue,
    append_entry,
    get_entry_time,
    get_slot,
    get_value,
    has_expired_entry,
    has_result,
)

SLOT_WORDS = ENTRY_WORDS + 1


class TwoStacks(Record):
    statistic: int  # an `Extremum`
    boundary: int  # a sequence number
    newer_maximum: float  # of the entries from `boundary`


@inline
def update_extremum(
    stacks: TwoStacks,
    window: WindowQueue,
    memory: Vector,
    first_row: int,
    time: Vector,
    x: Vector,
    out: Vector,
) -> int:
    """Write each row's statistic to `out`. See `get_entry_time` for `first_row` and `time`."""
    suffix_maxima, sign = memory[ENTRY_WORDS * window.capacity :], get_sign(stacks.statistic)
    if not window.is_indexed:
        stacks.boundary, window.is_indexed = window.head, True
    for i, value in enumerate(x):
        out[i] = math.nan
        if math.isnan(value):
            continue
        now = get_entry_time(window, first_row, time, i)
        while has_expired_entry(window, memory, now):
            window.head += 1
        append_entry(window, memory, now, value)
        stacks.newer_maximum = max(stacks.newer_maximum, sign * value)
        if window.head >= stacks.boundary:
            maximum = -math.inf
            for sequence in range(window.tail - 1, window.head - 1, -1):
                maximum = max(maximum, sign * get_value(window, memory, sequence))
                suffix_maxima[get_slot(window, sequence)] = maximum
            stacks.boundary, stacks.newer_maximum = window.tail, -math.inf
        if has_result(window, memory, now):
            maximum = max(suffix_maxima[get_slot(window, window.head)], stacks.newer_maximum)
            out[i] = sign * maximum + 0.0  # a zero has no sign
    return finish_results(stacks.statistic, x, out)
