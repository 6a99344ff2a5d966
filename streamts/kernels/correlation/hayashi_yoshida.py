"""Hayashi-Yoshida sums: at each lag, the sum of products of the overlapping increments of x and y.

An increment of x over the rows (a, b] overlaps one of y over (c, d] at lags c - b + 1 to d - a - 1.
Each product is added to a difference array at the two ends of that range, so its cost does not
depend on the number of lags. A prefix sum over the lags recovers the totals.

The signed square roots of the products are summed too, for significance tests: they are symmetric
whenever the products are, and a few bursts cannot dominate them.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Cube, Ints, Matrix
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved

MAX_LAG = 100_000
MAX_INCREMENTS = 2**62
# Indices into the last axis of `increments`, `deltas` and `totals`, respectively.
START, END, VALUE = range(3)
PRODUCT_DELTA, ROOT_DELTA, ENTERING_WEIGHT, LEAVING_WEIGHT = range(4)
SQUARES, MAGNITUDES, ADJACENT_ROOTS, DURATIONS = range(4)


class OverlapSums(Record):
    max_lag: int
    has_only_products: int  # whether the columns of `deltas` after PRODUCT_DELTA are omitted
    increments: Saved[Cube]  # [series, ring buffer index, START or END or VALUE]
    head: Saved[Ints]  # [series]: the sequence number of its oldest increment
    tail: Saved[Ints]  # [series]: the sequence number of its next increment
    # [lag + max_lag]: the differences from the previous lag in the sums of products and of signed
    # roots, and the total magnitudes of the products that enter and leave the sums at this lag
    deltas: Matrix
    # [series]: sums over its increments; ADJACENT_ROOTS sums signed roots of consecutive products
    totals: Matrix

    stored_keys = {"increments": "moves", "head": "first", "tail": "count"}

    @classmethod
    def create(cls, max_lag: int, capacity: int) -> Self:
        increments = 2, 1 << (capacity - 1).bit_length(), 3
        deltas = 2 * max_lag + 2, 4
        return cls(
            max_lag=max_lag, increments=increments, head=2, tail=2, deltas=deltas, totals=(2, 4)
        )

    def load(self, saved: dict[str, Any]) -> None:
        """Load `saved`, and validate `head` and `tail`, which bound loops in compiled code."""
        super().load(saved)
        capacity = self.increments.shape[1]
        for head, tail in zip(self.head.tolist(), self.tail.tolist(), strict=True):
            if not 0 <= head <= tail <= min(head + capacity, MAX_INCREMENTS):
                raise ValueError(f"increments {head} to {tail} exceed a buffer of {capacity}")


@inline
def get_ring_index(overlaps: OverlapSums, sequence_number: int) -> np.uint64:
    return np.uint64(sequence_number & (overlaps.increments.shape[1] - 1))


@inline
def add_increment(overlaps: OverlapSums, series: int, start: int, end: int, value: float) -> None:
    """Append an increment of `series` over the rows (`start`, `end`], and add its terms.

    If the buffer is full, the oldest increment stays in the sums but is paired with no later one.
    """
    sequence_number = overlaps.tail[series]
    increment = overlaps.increments[series, get_ring_index(overlaps, sequence_number)]
    increment[START], increment[END], increment[VALUE] = start, end, value
    overlaps.head[series] = max(
        overlaps.head[series], sequence_number + 1 - overlaps.increments.shape[1]
    )
    _accumulate_next(overlaps, series)


@inline
def remove_oldest_increment(overlaps: OverlapSums, series: int) -> None:
    _accumulate_terms(overlaps, series, overlaps.head[series], -1)
    overlaps.head[series] += 1


@jit_optsize
def recompute_sums(overlaps: OverlapSums) -> None:
    """Recompute the sums from the buffer, which clears the rounding error of removed increments."""
    increments, head, tail = overlaps.increments, overlaps.head, overlaps.tail
    stop_x, stop_y = tail[0], tail[1]
    overlaps.deltas[:] = overlaps.totals[:] = 0.0
    tail[0], tail[1] = head[0], head[1]
    while tail[0] < stop_x or tail[1] < stop_y:
        end_x = increments[0, get_ring_index(overlaps, tail[0]), END]
        end_y = increments[1, get_ring_index(overlaps, tail[1]), END]
        is_x = tail[1] >= stop_y or (tail[0] < stop_x and end_x <= end_y)
        _accumulate_next(overlaps, 0 if is_x else 1)


@inline
def _accumulate_next(overlaps: OverlapSums, series: int) -> None:
    _accumulate_terms(overlaps, series, overlaps.tail[series], 1)
    overlaps.tail[series] += 1


@jit_optsize
def _accumulate_terms(overlaps: OverlapSums, series: int, sequence_number: int, sign: int) -> None:
    """Add the terms of the newest increment (`sign` 1), or subtract those of the oldest (-1)."""
    increments = overlaps.increments
    deltas = overlaps.deltas
    totals = overlaps.totals
    max_lag, has_only_products = overlaps.max_lag, overlaps.has_only_products
    increment = increments[series, get_ring_index(overlaps, sequence_number)]
    start, end, value = int(increment[START]), int(increment[END]), increment[VALUE]
    totals[series, SQUARES] += sign * value * value
    totals[series, MAGNITUDES] += sign * abs(value)
    totals[series, DURATIONS] += sign * (end - start)
    if overlaps.head[series] <= sequence_number - sign < overlaps.tail[series]:
        adjacent_value = increments[series, get_ring_index(overlaps, sequence_number - sign), VALUE]
        totals[series, ADJACENT_ROOTS] += sign * _compute_signed_root(value * adjacent_value)

    # Scan the other series from the same end of its buffer, until no lag within `max_lag` overlaps.
    others = increments[1 - series]
    head = overlaps.head[1 - series]
    tail = overlaps.tail[1 - series]
    nearest = tail - 1 if sign > 0 else head
    for distance in range(tail - head):
        i = get_ring_index(overlaps, nearest - sign * distance)
        low = max(int(others[i, START]) - end + 1, -max_lag)
        high = min(int(others[i, END]) - start - 1, max_lag)
        if low > high:
            break
        if series:
            low, high = -high, -low
        enter_index, leave_index = np.uint64(low + max_lag), np.uint64(high + max_lag + 1)
        product = value * others[i, VALUE]
        deltas[enter_index, PRODUCT_DELTA] += sign * product
        deltas[leave_index, PRODUCT_DELTA] -= sign * product
        if not has_only_products:
            root, weight = sign * _compute_signed_root(product), sign * abs(product)
            deltas[enter_index, ROOT_DELTA] += root
            deltas[enter_index, ENTERING_WEIGHT] += weight
            deltas[leave_index, ROOT_DELTA] -= root
            deltas[leave_index, LEAVING_WEIGHT] += weight


@inline
def _compute_signed_root(value: float) -> float:
    return math.copysign(math.sqrt(abs(value)), value)
