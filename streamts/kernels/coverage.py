"""Whether the complete rows of a time window span enough of it for a result.

After a gap, such as a night, a time window holds only its latest rows. By default it has a result
again once its oldest and latest complete rows span half of it. A minimum count could not express
this, because a sparse series fills few rows of a window that it covers well.
"""

import math
from typing import Self

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record

NEVER = -(2**62)
MIN_CORRELATION_ROWS = 3  # the default `min_periods`, as two rows always correlate at -1 or 1


class Coverage(Record):
    """A replay of the window's rows rebuilds this record, so snapshots omit it."""

    window: int
    min_span: int  # in rows, including both ends; 0 disables the rule
    last_row: int  # the latest complete row
    # The rows from `start` to before `stop` are uncovered. Such ranges never overlap.
    start: int
    stop: int

    @classmethod
    def create(cls, window: int, is_required: bool) -> Self:
        min_span = get_min_span(window) if is_required else 0
        return cls(window=window, min_span=min_span, last_row=NEVER, start=NEVER, stop=NEVER)


def get_min_span(window: int) -> int:
    return (window + 1) // 2


@inline
def add_complete_row(coverage: Coverage, row: int) -> bool:
    """Record that `row` is complete, and return whether its window is covered."""
    start, stop = coverage.last_row + coverage.window, row + coverage.min_span - 1
    if start < stop:
        coverage.start, coverage.stop = start, stop
    coverage.last_row = row
    return not coverage.start <= row < coverage.stop


@inline
def is_last_row_covered(coverage: Coverage) -> bool:
    return not coverage.start <= coverage.last_row < coverage.stop


@kernel
def mask_uncovered_rows(
    coverage: Coverage, first_row: int, x: Vector, y: Vector, out: Vector
) -> None:
    """Record the complete rows of `x` and `y`, and set `out` to NaN on the uncovered ones."""
    i = 0
    while coverage.min_span and i < x.size:
        if not math.isnan(x[i] + y[i]):
            if not add_complete_row(coverage, first_row + i):
                out[i] = math.nan
            # No gap between two complete rows this close uncovers a row, so skip those between.
            ahead = min(i + coverage.min_span, x.size - 1)
            if first_row + i >= coverage.stop and not math.isnan(x[ahead] + y[ahead]):
                i = max(i, ahead - 1)
        i += 1
