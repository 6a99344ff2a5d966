"""DTW of a batch of `LANES` pairs of equal length, with one pair in each SIMD lane.

In a narrow band, the anti-diagonals of one pair are too short to fill the SIMD pipeline. The
operations and their order are those of `sweep_antidiagonals`, so both break ties identically.

Arrays are interleaved: they hold `LANES` consecutive values for each position.
"""

import math
from typing import Any

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, minimum, store
from streamts.kernels.dtw.antidiagonal import get_row_range
from streamts.kernels.jit import inline, inline_view


def get_cells_size(band: int) -> int:
    """Return the size of the scratch array `cells`: a group per lead j - i, and two of padding."""
    return (2 * band + 3) * LANES


@inline
def get_center_offset(band: int) -> int:
    """Return the offset in `cells` of lead 0, where every path begins and ends."""
    return (band + 1) * LANES


@inline_view
def sweep_batch(x: Vector, y: Vector, band: int, cells: Vector, on_cell: Any, context: Any) -> Any:
    """Return the DTW cost of each lane of `x` against the same lane of `y`.

    `on_cell(context, lead, offset, from_corner, from_up)` receives the predecessor of each cell.
    In `cells`, a cell overwrites its corner predecessor, which has the same lead. Its upper
    predecessor is in the next group, and its left predecessor in the previous group.
    """
    n = x.size // LANES
    cells[:] = math.inf
    store(cells, get_center_offset(band), broadcast(0.0))
    for diagonal in range(2 * n - 1):
        low, high = get_row_range(n, n, band, diagonal)
        for i in range(low, high + 1):
            lead = diagonal - 2 * i
            offset = get_center_offset(band) + lead * LANES
            corner, up = load(cells, offset), load(cells, offset + LANES)
            best = minimum(minimum(corner, load(cells, offset - LANES)), up)
            difference = load(x, i * LANES) - load(y, (i + lead) * LANES)
            store(cells, offset, best + difference * difference)
            on_cell(context, lead, offset, corner == best, up == best)
    return load(cells, get_center_offset(band))
