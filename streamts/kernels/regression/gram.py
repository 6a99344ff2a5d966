"""The Gram matrix of a regression on lagged series, for eight consecutive rows at once.

Each entry holds a group of eight rows in its SIMD lanes, so `least_squares` factorizes them
together. Column 0 is the constant. The other columns are centered on an origin that stays near the
data, so a large mean costs no accuracy. The sums cover a sliding window, or all rows so far with
optional exponential decay. A row whose column 1 is NaN occupies a position in a sliding window, but
adds nothing to the sums.

The caller appends at most `reserve_group_rows` rows to the history, and then calls `update_gram`.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Cube, Ints, Matrix, Vector
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.compiler.prefix_sum import (
    decayed_prefix_sum,
    prefix_sum,
    reduce_sum,
    suffix_sum,
)
from streamts.kernels.compiler.simd import LANES, broadcast, extract_lane, iota, load, store, where
from streamts.kernels.history import History, reserve_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved, Shared

# Smaller decayed sums are flushed to zero, because subnormal arithmetic is slow and inexact.
UNDERFLOW_THRESHOLD = 1e-290
EXPANDING_BLOCK_SIZE = 64


class Gram(Record):
    history: History
    presample_size: int  # the number of values that precede the first regression row, as its lags
    window: int  # in regression rows; 0 for an expanding window
    decay: float
    is_centered: int  # 0 if the regression has no constant, because a shift would change its fit
    # [column]: its index in the flattened history, minus the row index.
    column_offsets: Shared[Ints]
    decay_powers: Shared[Vector]  # [i]: decay ** (i + 1)
    origin: Saved[Vector]
    block_sums: Saved[Matrix]  # over the complete groups (of the current block, if sliding)
    past_sums: Matrix  # [group, entry]: over the past rows still in the window after that group
    group_start: int  # the history index of the row in lane 0
    entering_rows: Shared[Matrix]  # [column, lane]: the centered rows
    departing_rows: Shared[Matrix]
    matrix: Shared[Cube]  # [i, j <= i, lane]

    stored_keys = {"block_sums": "arrived"}

    @classmethod
    def create(
        cls,
        columns: Sequence[tuple[int, int]],
        presample_size: int,
        window: int,
        decay: float,
        is_centered: bool,
    ) -> Self:
        """Create the matrix. `columns` has the (series, lag) of each column except the constant."""
        size, series = len(columns) + 1, 1 + max(series for series, _ in columns)
        history = History.create(presample_size + window, window or EXPANDING_BLOCK_SIZE, series)
        stride = history.values.shape[1]
        return cls(
            history=history,
            presample_size=presample_size,
            window=window,
            decay=decay,
            is_centered=is_centered,
            column_offsets=np.array([0, *(series * stride - lag for series, lag in columns)]),
            decay_powers=decay ** np.arange(1.0, LANES + 1),
            origin=size,
            block_sums=(size, size),
            past_sums=(-(-window // LANES), size * (size + 1) // 2),
            entering_rows=(size, LANES),
            departing_rows=(size, LANES),
            matrix=(size, size, LANES),
        )

    def get_saved_fields(self) -> dict[str, Any]:
        # The sums of a sliding window are rebuilt from its values.
        return {} if self.window else super().get_saved_fields()


@inline
def reserve_group_rows(gram: Gram) -> int:
    """Make space in the history, and return how many rows complete the current group."""
    history = gram.history
    capacity = reserve_rows(history)
    if history.filled < gram.presample_size:
        return gram.presample_size - history.filled
    return min(capacity, LANES - (history.filled - _get_block_start(gram, history.filled)) % LANES)


@inline
def update_gram(gram: Gram, row_count: int) -> bool:
    """Commit `row_count` appended rows, and fill `matrix` for their group.

    Return False, with `matrix` unchanged, if they are presample rows. An incomplete group is summed
    again when more of its rows arrive.
    """
    first = gram.history.filled
    gram.history.filled += row_count
    if first < gram.presample_size:
        return False
    start = _get_block_start(gram, first)
    gram.group_start = first - (first - start) % LANES
    if gram.window and (first == start or math.isnan(gram.origin[1])):
        _begin_block(gram, first, start)
    elif not gram.window and first == gram.group_start:
        _recenter_origin(gram)
    _add_entering_rows(gram, gram.group_start + LANES <= gram.history.filled)
    if gram.window and start > gram.presample_size:
        _add_departing_rows(gram, gram.group_start - start)
    return True


@inline
def load_centered_rows(gram: Gram, first: int, end: int, rows: Matrix) -> None:
    """Copy eight centered rows from history index `first` to `rows`, with zeros from `end` on."""
    values = flatten_array(gram.history.values)
    column_offsets = gram.column_offsets
    origin = gram.origin
    first_column = load(values, column_offsets[1] + first)
    is_valid = (iota(first) < end) & (first_column == first_column)
    store(rows, (0, 0), where(is_valid, 1.0, 0.0))
    for i in range(1, column_offsets.size):
        store(
            rows, (i, 0), where(is_valid, load(values, column_offsets[i] + first) - origin[i], 0.0)
        )


@inline
def _get_block_start(gram: Gram, index: int) -> int:
    return gram.presample_size if index < gram.history.past else gram.history.past


@inline
def _center_on_row(gram: Gram, index: int) -> None:
    values = flatten_array(gram.history.values)
    for i in range(1, gram.column_offsets.size if gram.is_centered else 0):
        gram.origin[i] = values[gram.column_offsets[i] + index]


@kernel
def _begin_block(gram: Gram, first: int, start: int) -> None:
    """Center on the block's first complete row, and recompute the sums over the past rows.

    All later windows of the block contain that row. Until it arrives, the origin is NaN.
    """
    for index in range(first, gram.history.filled):
        _center_on_row(gram, index)
        if not math.isnan(gram.origin[1]):
            break
    gram.block_sums[:] = 0.0
    past_sums, rows = gram.past_sums, gram.departing_rows
    if start == gram.presample_size or math.isnan(gram.origin[1]):
        return
    for group in range(len(past_sums) - 1, 0, -1):
        load_centered_rows(gram, gram.presample_size + 1 + group * LANES, start, rows)
        entry = 0
        for i in range(len(rows)):
            column = load(rows, (i, 0))
            for j in range(i + 1):
                total = reduce_sum(column * load(rows, (j, 0)))
                past_sums[group - 1, entry] = past_sums[group, entry] + total
                entry += 1


@inline
def _recenter_origin(gram: Gram) -> None:
    """Move the origin to the weighted mean. The rounding remainder stays in column 0."""
    sums, origin, scratch = gram.block_sums, gram.origin, gram.departing_rows
    weight = sums[0, 0]
    if weight == 0.0:
        _center_on_row(gram, gram.group_start)
        return
    inverse_weight = gram.is_centered / weight
    for i in range(1, origin.size):
        new_origin = origin[i] + sums[i, 0] * inverse_weight
        scratch[i, 0], origin[i] = new_origin - origin[i], new_origin
        scratch[i, 1] = sums[i, 0]
        sums[i, 0] = _flush_to_zero(scratch[i, 1] - weight * scratch[i, 0])
        for j in range(1, i + 1):
            sums[i, j] = _flush_to_zero(
                sums[i, j] - scratch[i, 0] * scratch[j, 1] - scratch[j, 0] * sums[i, 0]
            )


@inline
def _flush_to_zero(value: float) -> float:
    return value if abs(value) > UNDERFLOW_THRESHOLD else 0.0


@inline
def _add_entering_rows(gram: Gram, is_group_complete: bool) -> None:
    rows, matrix, block_sums = gram.entering_rows, gram.matrix, gram.block_sums
    decay, decay_powers = gram.decay, load(gram.decay_powers, 0)
    load_centered_rows(gram, gram.group_start, gram.history.filled, rows)
    for i in range(len(rows)):
        column = load(rows, (i, 0))
        for j in range(i + 1):
            products = column * load(rows, (j, 0))
            group_sums = (
                prefix_sum(products) if decay == 1.0 else decayed_prefix_sum(products, decay)
            )
            sums = group_sums + decay_powers * block_sums[i, j]
            store(matrix, (i, j, 0), sums)
            if is_group_complete:
                block_sums[i, j] = extract_lane(sums, LANES - 1)


@inline
def _add_departing_rows(gram: Gram, offset: int) -> None:
    rows, matrix, past_sums = gram.departing_rows, gram.matrix, gram.past_sums[offset // LANES]
    load_centered_rows(gram, gram.presample_size + 1 + offset, gram.history.past, rows)
    entry = 0
    for i in range(len(rows)):
        column = load(rows, (i, 0))
        for j in range(i + 1):
            sums = suffix_sum(column * load(rows, (j, 0))) + broadcast(past_sums[entry])
            store(matrix, (i, j, 0), load(matrix, (i, j, 0)) + sums)
            entry += 1
