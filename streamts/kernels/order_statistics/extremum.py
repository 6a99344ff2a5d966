"""What the kernels of the minimum, the maximum and the drawdown have in common.

Each finds a maximum. A minimum is the negated maximum of the negated values.
"""

import enum
import math

from streamts.kernels.arrays import MAX_MAGNITUDE, Vector
from streamts.kernels.compiler.simd import LANES, Lanes, load_masked, store_masked, where
from streamts.kernels.jit import inline
from streamts.kernels.status import DEGENERATE, OK, WARMING, get_result_status


class Extremum(enum.IntEnum):
    """The statistic that a kernel derives from the maximum."""

    MIN = enum.auto()
    MAX = enum.auto()
    DRAWDOWN = enum.auto()


@inline
def get_sign(statistic: int) -> float:
    return -1.0 if statistic == Extremum.MIN else 1.0


@inline
def compute_drawdown(value: Lanes, peak: Lanes) -> Lanes:
    ratio = value / peak
    return where((peak > 0.0) & (ratio >= -MAX_MAGNITUDE), ratio - 1.0, math.nan)


@inline
def finish_results(statistic: int, x: Vector, out: Vector) -> int:
    """Convert the extrema in `out`, which are NaN while warming, and return the status."""
    status = get_result_status(out[-1], WARMING)
    if statistic == Extremum.DRAWDOWN:
        for i in range(0, x.size, LANES):
            store_masked(out, i, compute_drawdown(load_masked(x, i, 1.0), load_masked(out, i, 1.0)))
    return get_result_status(out[-1], DEGENERATE) if status == OK else status
