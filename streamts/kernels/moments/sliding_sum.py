"""The sum of a sliding window of rows: a suffix of the previous block plus a prefix of this one.

A block has as many rows as the window. Nothing is subtracted, so an expired value causes no
rounding error. Blocks start at fixed row counts, so chunking changes no rounding.
"""

from typing import Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.prefix_sum import NEGATIVE_ZERO, prefix_sum, suffix_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    broadcast_lane,
    extract_lane,
    iota,
    load,
    load_masked,
    round_up_to_lanes,
    shift_lanes,
    store,
    store_masked,
    where,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved


class SlidingSum(Record):
    window: int
    filled: Saved[int]  # rows in the current block
    carry: Saved[float]  # the sum of the block's full SIMD groups
    # From index `filled`, rounded down to a group: the previous block's sum after each index.
    # Before it: the current block's terms.
    values: Saved[Vector]
    partial_group: Saved[Vector]  # the terms after the full groups

    @classmethod
    def create(cls, window: int) -> Self:
        return cls(window=window, values=round_up_to_lanes(window), partial_group=LANES)


@kernel
def update_sum(sliding: SlidingSum, terms: Vector, out: Vector) -> None:
    """Write the sum of each row's window to `out`. `terms` has no NaN, and is not `out`."""
    window, values, carry = sliding.window, sliding.values, broadcast(sliding.carry)
    filled, offset = min(max(sliding.filled, 0), window - 1), 0
    while offset < terms.size:
        end, shift = min(window, filled + terms.size - offset), offset - filled
        for i in range(filled // LANES * LANES, end, LANES):
            prefetch(terms, terms.size + shift + i)
            prefetch(out, terms.size + shift + i)
            group = load_masked(terms, shift + i, 0.0)
            if i < filled:
                group = where(iota(i) < filled, load(sliding.partial_group, 0), group)
            totals = prefix_sum(group)
            # Lanes beyond the block are overwritten by the next one.
            store_masked(out, shift + i, totals + carry + load(values, i))
            if i + LANES <= end:
                store(values, i, group)
                carry += broadcast_lane(totals, LANES - 1)
            else:
                group = where(iota(i) < end, group, 0.0)
                store(sliding.partial_group, 0, group)
                if end == window:
                    store(values, i, group)
        offset, filled = shift + end, end
        if filled == window:
            _sum_suffixes(values)
            filled, carry = 0, broadcast(0.0)
    sliding.filled, sliding.carry = filled, extract_lane(carry, 0)


@inline
def add_term(sliding: SlidingSum, term: float) -> float:
    """Like `update_sum` for one term, with the same rounding and no slow masked access."""
    filled = min(max(sliding.filled, 0), sliding.window - 1)
    i, lane, group = filled - filled % LANES, filled % LANES, sliding.partial_group
    if lane == 0:
        store(group, 0, broadcast(0.0))
    group[np.uint64(lane)] = term
    # This is the order in which `prefix_sum` adds.
    total = (term + _get_term(group, lane - 1)) + _sum_pair(group, lane - 2)
    total = total + (_sum_pair(group, lane - 4) + _sum_pair(group, lane - 6)) + sliding.carry
    result = total + sliding.values[np.uint64(filled)]
    sliding.filled = filled + 1
    if sliding.filled == sliding.window:
        store(sliding.values, i, load(group, 0))
        _sum_suffixes(sliding.values)
        sliding.filled, sliding.carry = 0, 0.0
    elif lane == LANES - 1:
        store(sliding.values, i, load(group, 0))
        sliding.carry = total
    return result


@inline
def _sum_pair(group: Vector, last: int) -> float:
    return _get_term(group, last) + _get_term(group, last - 1)


@inline
def _get_term(group: Vector, lane: int) -> float:
    return group[lane] if lane >= 0 else NEGATIVE_ZERO


@inline
def _sum_suffixes(values: Vector) -> None:
    """Replace each value with the sum of those after it."""
    carry = zero = broadcast(NEGATIVE_ZERO)
    for i in range(values.size - LANES, -1, -LANES):
        totals = suffix_sum(load(values, i))
        store(values, i, shift_lanes(totals, zero, 1) + carry)
        carry += broadcast_lane(totals, 0)
