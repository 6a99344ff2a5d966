"""The int64 matrix in which ticks travel from the decoder to the Arrow batch, one in each row."""

import numpy as np

from streamts.kernels.arrays import IntMatrix
from streamts.kernels.jit import jit_entry_with_gil

# Column indices. ID_COUNT is the number of IDs that the tick aggregates, or 0 if IDs are not
# consecutive. IS_TICK is 0 if the row only consumes an ID, or is a duplicate. VALUE holds the bits
# of a float64, and so does each later column, which is a field.
ID, ID_COUNT, CHANNEL, IS_TICK, TIME, KEY_INDEX, RECEIVE_TIME, VALUE = range(8)
CONNECTION_MARKER = -1  # the CHANNEL of a row that precedes the rows of a new connection
MISSING = -(2**63)

type Row = tuple[tuple[int, ...], list[float]]
"""The columns before VALUE, and the others."""


def stack_rows(rows: list[Row], field_count: int) -> IntMatrix:
    matrix = np.empty((len(rows), VALUE + 1 + field_count), np.int64)
    if rows:
        matrix[:, :VALUE], matrix.view(np.float64)[:, VALUE:] = zip(*rows, strict=True)
    return matrix


def build_marker_row(field_count: int) -> IntMatrix:
    """Return the row that precedes those of a new connection."""
    integers = MISSING, 0, CONNECTION_MARKER, False, MISSING, 0, MISSING
    return stack_rows([(integers, [0.0] * (1 + field_count))], field_count)


@jit_entry_with_gil
def transpose_ticks(rows: IntMatrix, out: IntMatrix) -> int:
    """Write the ticks' times, keys, values, receive times and fields to `out`, and count them."""
    count = 0
    for i in range(len(rows)):
        out[0, count], out[1, count] = rows[i, TIME], rows[i, KEY_INDEX]
        out[2, count], out[3, count] = rows[i, VALUE], rows[i, RECEIVE_TIME]
        for column in range(4, len(out)):
            out[column, count] = rows[i, TIME + column]
        count += rows[i, IS_TICK]
    return count
