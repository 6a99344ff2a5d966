"""Removes the missing rows from a column, and reinserts them, eight rows at a time.

Missing rows are unpredictable, so the code is branch-free. The validity bitmap has a byte for each
group of eight rows, in which bit i is set if row i is complete.
"""

import math

import numpy as np

from streamts.kernels.arrays import MAX_MAGNITUDE, Bytes, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    load_masked,
    maximum,
    permute,
    store,
    store_masked,
    to_bitmask,
    where,
)
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline

# Lookup tables, indexed by a byte of the bitmap.
_IS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
POPCOUNTS = _IS_SET.sum(axis=1, dtype=np.uint8)
COMPRESS_PERMUTATIONS = np.argsort(1 - _IS_SET, axis=1, kind="stable").astype(np.uint8)
EXPAND_PERMUTATIONS = np.where(_IS_SET, _IS_SET.cumsum(axis=1) - 1, LANES).astype(np.uint8)


@inline
def clear_missing_bits(column: Vector, width: int, bitmap: Bytes) -> bool:
    """Clear the bits of the rows that have a missing value. Return whether all such are NaN."""
    if width == 1:
        maxima = broadcast(0.0)
        for group in range(bitmap.size):
            magnitudes = abs(load_masked(column, group * LANES, math.nan))
            bitmap[group] &= to_bitmask(magnitudes <= MAX_MAGNITUDE)
            maxima = maximum(magnitudes, maxima)
        return bool(to_bitmask(maxima > MAX_MAGNITUDE) == 0)
    max_magnitude = 0.0
    for row in range(column.size // max(width, 1)):
        missing = False
        for i in range(row * width, (row + 1) * width):
            magnitude = abs(column[np.uint64(i)])
            missing |= not magnitude <= MAX_MAGNITUDE
            max_magnitude = maximum(magnitude, max_magnitude)
        bitmap[row // LANES] &= ~(missing << row % LANES)
    return max_magnitude <= MAX_MAGNITUDE


@inline
def count_set_bits(bitmap: Bytes) -> int:
    count = 0
    for mask in bitmap:
        count += POPCOUNTS[mask]
    return count


@inline
def is_bit_set(bitmap: Bytes, row: int) -> bool:
    return bool(bitmap[row // LANES] >> row % LANES & 1)


@inline
def copy_with_nan(column: Vector, target: Vector) -> None:
    """Copy the column with NaN for each missing value. `target` is padded to whole groups."""
    for i in range(0, column.size, LANES):
        values = load_masked(column, i, math.nan)
        store(target, i, where(abs(values) <= MAX_MAGNITUDE, values, math.nan))


@inline
def compress_rows(column: Vector, width: int, bitmap: Bytes, target: Vector) -> None:
    """Copy the complete rows. `target` is padded to whole groups."""
    count = 0
    if width == 1:
        for group, mask in enumerate(bitmap):
            store(
                target,
                count,
                permute(load_masked(column, group * LANES, 0.0), COMPRESS_PERMUTATIONS[mask]),
            )
            count += POPCOUNTS[mask]
        return
    for row in range(column.size // max(width, 1)):
        copy_values(column[row * width : (row + 1) * width], target[count * width :])
        count += is_bit_set(bitmap, row)


@inline
def expand_rows(column: Vector, width: int, bitmap: Bytes, count: int) -> None:
    """Move `count` rows from the front of `column` to their own indices; the rest become NaN."""
    if width == 1:
        for group in range(bitmap.size - 1, -1, -1):
            count -= POPCOUNTS[bitmap[group]]
            compressed = load_masked(column, count, 0.0)
            store_masked(
                column, group * LANES, permute(compressed, EXPAND_PERMUTATIONS[bitmap[group]])
            )
        return
    column[count * width :] = math.nan
    row = column.size // max(width, 1)
    while 0 < count < row:  # the rows from `count` to before `row` are NaN
        row -= 1
        if is_bit_set(bitmap, row):
            count -= 1
            source = column[count * width : (count + 1) * width]
            copy_values(source, column[row * width :])
            source[:] = math.nan
