"""A buffer of recent values, contiguous and oldest first: `past` rows, then the current block.

Window sums never subtract. They add the past rows that are still in the window to the rows of the
current block, so a value that has left the window causes no rounding error. Blocks start at fixed
row counts, so neither chunking nor a replay of `recent()` changes any rounding.
"""

from typing import Self

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, load, store
from streamts.kernels.jit import inline
from streamts.kernels.record import Record


class History(Record):
    past: int  # rows kept before the block
    block: int  # rows in a full block
    filled: int  # rows in use, of both
    values: Matrix  # [series, row]

    @classmethod
    def create(cls, past: int, block: int, series: int = 1) -> Self:
        # The padding allows a SIMD load at any row.
        width = (past + block) // LANES * LANES + 2 * LANES
        return cls(past=past, block=block, values=(series, width))

    def recent(self, series: int = 1) -> Matrix:
        """Return the buffered rows of the first `series` series, for `Operator.recent`."""
        return self.values[:series, : self.filled]


@inline
def reserve_rows(history: History) -> int:
    """Return how many rows fit in the past or the block. A full block is moved to the past."""
    past, block = history.past, history.block
    if history.filled == past + block:
        values = history.values
        for series in range(len(values)):
            copy_values(values[series, block : block + past], values[series])
        history.filled = past
    return (past if history.filled < past else past + block) - history.filled


@inline
def copy_values(source: Vector, target: Vector) -> None:
    """Copy `source` to the start of `target`, which may overlap it at a lower address."""
    simd_end = source.size // LANES * LANES
    for i in range(0, simd_end, LANES):
        store(target, i, load(source, i))
    for i in range(simd_end, source.size):
        target[i] = source[i]
