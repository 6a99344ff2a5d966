"""The sums of x, x^2, y, xy and y^2 over a sliding window of rows, without subtraction.

Rows are grouped in blocks of one window. A window's sum is a suffix of the previous block plus a
prefix of the current one, so an expired value causes no rounding error. Blocks start at fixed row
counts, so chunking changes no rounding.

Each SIMD lane sums every eighth row, which needs no operation across lanes. Two lanes together give
a partial sum over every fourth row of the window, and four consecutive partial sums give its total.

Values are centered on the first complete row of the current block, which every window that ends in
the block contains. A large offset therefore causes no cancellation error, and a constant window
sums to exactly zero. A row with a NaN counts toward the window length and contributes zero.

Only the first `sum_count` sums are computed. Pass a constant, so that the loops are specialized.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    Mask,
    broadcast,
    iota,
    load,
    load_masked,
    round_up_to_lanes,
    shift_lanes,
    store,
    where,
)
from streamts.kernels.jit import inline
from streamts.kernels.moments.moment_sums import (
    DISPERSION_SUM_COUNT,
    SUM_COUNT,
    Sums,
    add_terms,
)
from streamts.kernels.record import Record

STRIDE = LANES // 2
PAGE_WORDS = 512


class WindowSums(Record):
    window: int
    has_missing: int  # whether rows may contain NaN
    row_count: int
    offset: int  # the index of the next row in its block
    origin_x: float  # NaN until the block has a complete row
    origin_y: float
    values: Matrix  # [series, offset]: a ring buffer of the window's rows, initially NaN
    prefixes: Matrix  # [sum, lane]: over the current block
    # [sum, offset + STRIDE]: over every fourth row of that offset's window, or only over those in
    # the previous block if its row has not arrived.
    partial_sums: Matrix

    @classmethod
    def create(cls, window: int, sum_count: int, has_missing: bool) -> Self:
        width = round_up_to_lanes(window) + LANES
        return cls(
            window=window,
            has_missing=has_missing,
            values=np.full((2 if sum_count > DISPERSION_SUM_COUNT else 1, width), math.nan),
            prefixes=(sum_count, LANES),
            partial_sums=(sum_count, _pad_row(width + LANES)),
        )

    def recent(self) -> Matrix:
        """Return rows whose replay rebuilds this state, with the window as their last rows."""
        full_block = self.values[:, : self.window if self.row_count >= self.window else 0]
        return np.hstack([full_block, self.values[:, : self.offset]])


def _pad_row(width: int) -> int:
    """Lengthen a row of about a multiple of 4 KiB, so that each row maps to other cache sets."""
    boundary = round(width / PAGE_WORDS) * PAGE_WORDS
    is_aliased = boundary and abs(width - boundary) < PAGE_WORDS // LANES
    return boundary + round_up_to_lanes(PAGE_WORDS / SUM_COUNT) if is_aliased else width


@inline
def append_rows(
    sums: WindowSums, x: Vector, y: Vector, start: int, count: int, sum_count: int
) -> None:
    """Append `count` rows from index `start`, which fit in the block.

    For one series, pass `x` as `y`.
    """
    first, end, shift = sums.offset, sums.offset + count, start - sums.offset
    if first == 0 or math.isnan(sums.origin_x):
        _begin_block(sums, x, y, start, count, sum_count)
    arrays, has_missing = (sums.values, sums.partial_sums), sums.has_missing
    origin_x, origin_y, prefixes = sums.origin_x, sums.origin_y, _load_prefixes(sums, sum_count)
    i = first // LANES * LANES
    while i < end:
        full_end = i if has_missing or i < first else end // LANES * LANES
        while i < full_end:
            xs, ys, is_new = load(x, shift + i), load(y, shift + i), iota(0) >= 0
            deviations = xs - origin_x, ys - origin_y
            prefixes = _append_group(arrays, i, (xs, ys), deviations, is_new, prefixes, sum_count)
            i += LANES
        if i < end:
            xs = load_masked(x, shift + i, 0.0)
            ys = load_masked(y, shift + i, 0.0) if sum_count > DISPERSION_SUM_COUNT else xs
            is_new = (iota(i) >= first) & (iota(i) < end)
            is_complete = is_new & (xs == xs) & (ys == ys)
            deviations = where(is_complete, xs - origin_x, 0), where(is_complete, ys - origin_y, 0)
            prefixes = _append_group(arrays, i, (xs, ys), deviations, is_new, prefixes, sum_count)
            i += LANES
    for k in range(sum_count):
        store(sums.prefixes, (k, 0), prefixes[k])
    _advance_offset(sums, count)


@inline
def append_row(sums: WindowSums, x: float, y: float, sum_count: int) -> Sums:
    """Like `append_rows` and `load_totals`, for one complete row of a block that has an origin."""
    prefixes, partial_sums, offset = sums.prefixes, sums.partial_sums, np.uint64(sums.offset)
    lane, other_lane = offset % np.uint64(LANES), (offset + np.uint64(STRIDE)) % np.uint64(LANES)
    sums.values[0, offset] = x
    if sum_count > DISPERSION_SUM_COUNT:
        sums.values[1, offset] = y
    terms = x - sums.origin_x, y - sums.origin_y
    updated = add_terms(_map_sums(_get_element, prefixes, lane, sum_count), terms, sum_count)
    for k in range(sum_count):
        prefixes[k, lane] = updated[k]
        partial_sums[k, offset + np.uint64(STRIDE)] += updated[k] + prefixes[k, other_lane]
    _advance_offset(sums, 1)
    return _map_sums(_get_total, partial_sums, np.int64(offset), sum_count)


@inline
def load_totals(partial_sums: Matrix, offset: int, sum_count: int) -> Sums:
    """Return the sums of the eight windows from the one that ends at `offset`."""
    return _map_sums(_load_total, partial_sums, offset, sum_count)


@inline
def _begin_block(
    sums: WindowSums, x: Vector, y: Vector, start: int, count: int, sum_count: int
) -> None:
    """Set the origin to the first complete one of `count` rows from `start`, if there is one."""
    sums.origin_x = math.nan
    for k in range(sum_count):
        store(sums.prefixes, (k, 0), broadcast(0.0))
    for i in range(start, start + count):
        if not math.isnan(x[i] + y[i]):
            sums.origin_x, sums.origin_y = x[i], y[i]
            break
    if sums.row_count >= sums.window and not math.isnan(sums.origin_x):
        _sum_suffixes(sums, sum_count)


@inline
def _sum_suffixes(sums: WindowSums, sum_count: int) -> None:
    """Fill `partial_sums` with the suffix sums of the previous block."""
    partial_sums, window, has_missing = sums.partial_sums, sums.window, sums.has_missing
    x, y, origin_x, origin_y = sums.values[0], sums.values[-1], sums.origin_x, sums.origin_y
    end, zero = x.size - LANES, broadcast(0.0)
    suffixes = zero, zero, zero, zero, zero
    for k in range(sum_count):
        store(partial_sums, (k, end), zero)
    for i in range(end - LANES, -1, -LANES):
        xs, ys = load(x, i) - origin_x, load(y, i) - origin_y
        if has_missing or i + LANES > window:  # the padding is NaN too
            is_complete = (xs == xs) & (ys == ys) if sum_count > DISPERSION_SUM_COUNT else xs == xs
            xs, ys = where(is_complete, xs, 0.0), where(is_complete, ys, 0.0)
        updated = add_terms(suffixes, (xs, ys), sum_count)
        for k in range(sum_count):
            store(partial_sums, (k, i), updated[k] + shift_lanes(updated[k], suffixes[k], STRIDE))
        suffixes = updated


@inline
def _append_group(
    arrays: tuple[Matrix, Matrix],
    offset: int,
    inputs: tuple[Lanes, Lanes],
    deviations: tuple[Lanes, Lanes],
    is_new: Mask,
    prefixes: Sums,
    sum_count: int,
) -> Sums:
    """Store the lanes `is_new` of the SIMD group at `offset`, and return the new prefix sums."""
    values, partial_sums = arrays
    for k in range(2 if sum_count > DISPERSION_SUM_COUNT else 1):
        # Without the addition, LLVM emits a masked store, which is slow on AMD.
        store(values, (k, offset), where(is_new, inputs[k], load(values, (k, offset)) + 0.0))
    updated = add_terms(prefixes, deviations, sum_count)
    for k in range(sum_count):
        index, prefix = (
            (k, offset + STRIDE),
            updated[k] + shift_lanes(prefixes[k], updated[k], STRIDE),
        )
        store(partial_sums, index, load(partial_sums, index) + where(is_new, prefix, 0.0))
    return updated


@inline
def _advance_offset(sums: WindowSums, row_count: int) -> None:
    sums.row_count += row_count
    sums.offset = 0 if sums.offset + row_count == sums.window else sums.offset + row_count


@inline
def _load_prefixes(sums: WindowSums, sum_count: int) -> Sums:
    return _map_sums(_load_lanes, sums.prefixes, 0, sum_count)


@inline
def _map_sums(read: Any, table: Matrix, index: Any, sum_count: int) -> Sums:
    """Return `read(table[k], index)` for each sum. The unused ones repeat the last."""
    last = sum_count - 1
    return (
        read(table[0], index),
        read(table[min(1, last)], index),
        read(table[min(2, last)], index),
        read(table[min(3, last)], index),
        read(table[min(4, last)], index),
    )


@inline
def _get_element(row: Vector, index: Any) -> float:
    return row[index]


@inline
def _load_lanes(row: Vector, index: int) -> Lanes:
    return load(row, index)


@inline
def _get_total(row: Vector, offset: int) -> float:
    first_pair = row[np.uint64(offset + 1)] + row[np.uint64(offset + 2)]
    return first_pair + (row[np.uint64(offset + 3)] + row[np.uint64(offset + 4)])


@inline
def _load_total(row: Vector, offset: int) -> Lanes:
    first_pair = load(row, offset + 1) + load(row, offset + 2)
    return first_pair + (load(row, offset + 3) + load(row, offset + 4))
