"""A fixed number of lag cells that cover a range of any size, at the resolution of the timestamps.

Times and lags are integers. The cells near the center hold one multiple of `step` each, and the
others widen geometrically, so the relative resolution is about constant. `step` is the greatest
common divisor of the spacings between ticks: timestamps in whole seconds carry no finer lag.
"""

import math
from typing import Any, Self

from streamts.kernels.arrays import Ints
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved

SAMPLE_TICKS = 16  # of each series, in one sample of the common divisor
CONFIRMING_SAMPLES = 3  # one irregular timestamp affects at most two samples


class LagCells(Record):
    max_lag: int  # the distance from the center to either end of the range
    center: Saved[int]
    step: Saved[int]  # 0 until two timestamps have been observed
    count: Saved[int]  # of the cells in use; it is odd
    starts: Saved[Ints]  # [cell]: its lowest lag, from the center; a last entry ends the range
    last_time: Saved[int]
    sample_divisor: Saved[int]  # -1 before the first timestamp
    sample_ticks: Saved[Ints]  # [series]
    candidate_step: Saved[int]  # the divisor of the latest complete sample, or 0
    candidate_samples: Saved[int]

    @classmethod
    def create(cls, max_lag: int, side_count: int) -> Self:
        """Return at most `side_count` cells on each side of the central one."""
        return cls(max_lag=max_lag, sample_divisor=-1, starts=2 * side_count + 2, sample_ticks=2)

    def load(self, saved: dict[str, Any]) -> None:
        """Load `saved`, and validate `count`, which bounds loops in compiled code."""
        super().load(saved)
        if not 0 <= self.count < self.starts.size:
            raise ValueError(f"count must be from 0 to {self.starts.size - 1}, got {self.count}")


@inline
def update_step(cells: LagCells, time: int, has_x: bool, has_y: bool) -> bool:
    """Observe a new timestamp. Return whether `step`, and with it every cell, has changed."""
    divisor = max(cells.sample_divisor, 0)
    if cells.sample_divisor not in (-1, 1):
        divisor = math.gcd(divisor, time - cells.last_time)
    cells.last_time, cells.sample_divisor = time, divisor
    cells.sample_ticks[0] += has_x
    cells.sample_ticks[1] += has_y
    is_accepted = not cells.candidate_step
    if min(cells.sample_ticks[0], cells.sample_ticks[1]) >= SAMPLE_TICKS:
        is_repeated = divisor == cells.candidate_step
        cells.candidate_samples = cells.candidate_samples + 1 if is_repeated else 1
        cells.candidate_step = divisor
        cells.sample_divisor = cells.sample_ticks[0] = cells.sample_ticks[1] = 0
        is_accepted |= cells.candidate_samples >= CONFIRMING_SAMPLES
    step = min(divisor, cells.max_lag)
    if not is_accepted or step == cells.step:
        return False
    set_step(cells, step)
    return True


@jit_optsize
def set_step(cells: LagCells, step: int) -> None:
    """Lay out the cells for lags that are multiples of `step`."""
    end = cells.max_lag // step + 1
    middle = min(cells.starts.size // 2 - 1, end - 1)
    cells.step, cells.count = step, 2 * middle + 1
    start = 1
    for i in range(middle + 1):
        cells.starts[middle + 1 + i], cells.starts[middle - i] = start * step, (1 - start) * step
        if i < middle:
            start = max(start + 1, int(start * (end / start) ** (1 / (middle - i)) + 0.5))


@inline
def get_edge(cells: LagCells, cell: int) -> float:
    """Return the boundary between `cell` and the one below it, as a distance from the center."""
    return float(cells.starts[cell] - cells.step / 2)


@inline
def get_width(cells: LagCells, cell: int) -> float:
    return float(cells.starts[cell + 1] - cells.starts[cell])


@inline
def get_midpoint(cells: LagCells, cell: int) -> float:
    """Return the middle of `cell`, as a distance from the center."""
    return get_edge(cells, cell) + get_width(cells, cell) / 2
