"""Hayashi-Yoshida sums on exact timestamps, for each lag cell and block of a sliding window.

The sparser series is the driver. Each of its increments is paired with the sum of the other
series' increments that overlap it at any lag of a cell. That sum is a difference of two levels, so
its cost does not depend on the cell's width, and a narrow peak is not missed inside a wide cell.
An increment is processed once the other series has changed after the end of the lag range.

Besides the products, it sums a bounded score: the overlap in units of the increment, clipped to
[-1, 1], times the square root of the increment's relative size.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, store
from streamts.kernels.correlation.lag_cells import LagCells, update_step
from streamts.kernels.correlation.log_returns import GapDetector, detect_gap
from streamts.kernels.correlation.robust_mean import update_robust_mean
from streamts.kernels.correlation.tick_ring import (
    TickRing,
    advance_cursors,
    append_time,
    discard_until,
    get_index,
    get_time,
    has_capacity,
)
from streamts.kernels.correlation.vector_scans import Cube32
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved, Shared

SIDE_CELLS = 80
BLOCK_COUNT = 32
WARMUP_DOUBLINGS = 4  # blocks start this many doublings shorter, so a partial window has many
SCORES, SCORE_SQUARES, SIGNS = range(3)  # indices into the second axis of `sums`
SCALE_MEMORY = 256
MAX_RELATIVE_SIZE = 10.0  # of an increment, in units of the mean absolute increment
RATE_MEMORY = 1024  # changes of both series, over which their rates are compared
DRIVER_HYSTERESIS = 1.5


class TickOverlaps(Record):
    is_log: int
    min_gap: int  # a burst shortens the mean spacing so much that any pause would look like a gap
    max_block_length: float  # infinite for a full sample, whose blocks count increments, not time
    block_length: Saved[float]
    origin: Saved[float]  # the start of block 0, or NaN
    newest_block: Saved[int]
    driver: Saved[int]  # the index of the sparser series
    next_change: Saved[int]  # the sequence number of the driver's first unprocessed change
    next_square: Saved[int]  # that of the other series' first change whose square is not counted
    pending_square: Saved[float]  # the counted squares of the other series that are in no block
    increment_count: Saved[int]
    simultaneous_share: Saved[float]  # of the driver's changes, with one of the other series
    driver_level: Saved[float]  # at its latest processed change, or NaN
    prices: Saved[Vector]  # [series]
    gap_offsets: Saved[Vector]  # [series]: the sum of its increments that span a gap
    change_counts: Saved[Vector]  # [series]: decayed
    scales: Saved[Vector]  # the mean magnitudes of an increment, and of its overlap at the center
    cursors: Saved[Ints]  # [cell]
    start_levels: Saved[Vector]  # [cell]: of the other series, where the next overlap starts
    products: Saved[Matrix]  # [block % BLOCK_COUNT, cell]
    sums: Saved[Cube32]  # [block % BLOCK_COUNT, SCORES or ..., cell]: the terms are bounded
    squares: Saved[Matrix]  # [block % BLOCK_COUNT, series]: of the increments
    overlaps: Shared[Vector]  # [cell]
    cells: LagCells
    gap_detector: GapDetector
    x_changes: TickRing
    y_changes: TickRing

    @classmethod
    def create(cls, max_lag: int, window: float, max_gap: float, log: bool, capacity: int) -> Self:
        """Return empty sums. A `max_gap` of 0 derives the limit from the mean spacing."""
        cell_count, block_length = 2 * SIDE_CELLS + 1, window / BLOCK_COUNT
        return cls(
            is_log=log,
            min_gap=0 if max_gap else max_lag,
            max_block_length=block_length,
            block_length=block_length / 2**WARMUP_DOUBLINGS if window < math.inf else 1.0,
            origin=math.nan,
            driver=1,
            driver_level=math.nan,
            prices=np.full(2, math.nan),
            gap_offsets=2,
            change_counts=2,
            scales=2,
            cursors=cell_count + 1,
            start_levels=cell_count,
            products=(BLOCK_COUNT, cell_count),
            sums=(BLOCK_COUNT, 3, cell_count),
            squares=(BLOCK_COUNT, 2),
            overlaps=cell_count,
            cells=LagCells.create(max_lag, SIDE_CELLS),
            gap_detector=GapDetector(max_gap=max_gap, mean_spacing=2, spacing_count=2),
            x_changes=TickRing.create(capacity),
            y_changes=TickRing.create(capacity),
        )

    def load(self, saved: dict[str, Any]) -> None:
        """In the first snapshots of version 3, `products` is a term of `sums`."""
        if "products" not in saved:
            saved = saved | {"products": saved["sums"][:, 0], "sums": saved["sums"][:, 1:]}
        super().load(saved)


@inline
def add_prices(state: TickOverlaps, time: int, x: float, y: float) -> None:
    """Add the valid prices of a new timestamp, with NaN for a series that has none."""
    has_x = (not math.isnan(x)) & (x != state.prices[0])
    has_y = (not math.isnan(y)) & (y != state.prices[1])
    if has_x | has_y:
        _add_changes(state, time, x if has_x else math.nan, y if has_y else math.nan)


@kernel
def _add_changes(state: TickOverlaps, time: int, x: float, y: float) -> None:
    has_x, has_y = not math.isnan(x), not math.isnan(y)
    if not _is_full_sample(state) and update_step(state.cells, time, has_x, has_y):
        for block in range(BLOCK_COUNT):
            _clear_block(state, block)
        state.cursors[:], state.driver_level = 0, math.nan
    for series in range(2):
        if has_y if series else has_x:
            _append_change(state, series, time, y if series else x)
    driver, other = _get_ring(state, state.driver), _get_ring(state, 1 - state.driver)
    reach = state.cells.max_lag + abs(state.cells.center)
    if other.tail > other.head:
        process_changes(state, get_time(other, other.tail - 1) - reach)
    oldest_time = get_time(driver, state.next_change) if state.next_change < driver.tail else time
    discard_until(driver, oldest_time - reach)
    _count_squares(state, other, oldest_time)
    discard_until(other, oldest_time - reach - state.cells.step)
    if not _is_full_sample(state):
        _select_driver(state)


@kernel
def process_changes(state: TickOverlaps, end_time: int) -> None:
    """Add the terms of the driver's unprocessed increments that end by `end_time`."""
    driver, other = _get_ring(state, state.driver), _get_ring(state, 1 - state.driver)
    state.next_change = max(state.next_change, driver.head)
    while state.next_change < driver.tail and get_time(driver, state.next_change) <= end_time:
        time = get_time(driver, state.next_change)
        level = driver.values[0, get_index(driver, state.next_change)]
        increment, state.driver_level = level - state.driver_level, level
        state.next_change += 1
        _compute_overlaps(state, other, time)
        _count_squares(state, other, time)
        position = state.increment_count if _is_full_sample(state) else time
        block = advance_window(state, float(position))
        if block > state.newest_block - BLOCK_COUNT:
            state.squares[block % BLOCK_COUNT, 1 - (state.driver & 1)] += state.pending_square
            if abs(increment) > 0:
                _add_terms(state, increment, block % BLOCK_COUNT)
        state.pending_square = 0.0


@jit_optsize
def advance_window(state: TickOverlaps, position: float) -> int:
    """Return the block that contains `position`, and clear those that it expires."""
    if math.isnan(state.origin):
        state.origin = position
    while (
        position - state.origin >= BLOCK_COUNT * state.block_length > 0
        and state.block_length < state.max_block_length
    ):
        _merge_blocks(state)
    block = math.floor((position - state.origin) / state.block_length)
    for expired in range(max(state.newest_block, block - BLOCK_COUNT) + 1, block + 1):
        _clear_block(state, expired % BLOCK_COUNT)
    state.newest_block = max(state.newest_block, block)
    return block


@jit_optsize
def _merge_blocks(state: TickOverlaps) -> None:
    for block in range(1, BLOCK_COUNT):
        for series in range(2):
            state.squares[block // 2, series] += state.squares[block, series]
        for cell in range(state.cells.count):
            state.products[block // 2, cell] += state.products[block, cell]
            for term in range(3):
                state.sums[block // 2, term, cell] += state.sums[block, term, cell]
        _clear_block(state, block)
    state.block_length *= 2
    state.newest_block //= 2


@kernel
def _clear_block(state: TickOverlaps, block: int) -> None:
    state.products[block] = state.sums[block] = state.squares[block] = 0.0


@inline
def _is_full_sample(state: TickOverlaps) -> bool:
    """Return whether there is no window. The caller then sets `driver` and the cells' step."""
    return state.max_block_length == math.inf


@inline
def _get_ring(state: TickOverlaps, series: int) -> TickRing:
    return state.y_changes if series else state.x_changes


@inline
def _append_change(state: TickOverlaps, series: int, time: int, price: float) -> None:
    """Append the new `price`. If the buffer is crowded, a later tick takes over its change."""
    ring, cells = _get_ring(state, series), state.cells
    if not has_capacity(ring, time, 2 * (cells.max_lag + abs(cells.center))):
        return
    level = (math.log(price) if state.is_log else price) - state.gap_offsets[series]
    if ring.tail > ring.head:
        spacing = time - get_time(ring, ring.tail - 1)
        if detect_gap(state.gap_detector, series, float(spacing)) and spacing > state.min_gap:
            previous_level = ring.values[0, get_index(ring, ring.tail - 1)]
            state.gap_offsets[series] += level - previous_level
            level = previous_level
    ring.values[0, append_time(ring, time)] = level
    state.prices[series] = price
    state.change_counts[series] += 1


@inline
def _select_driver(state: TickOverlaps) -> None:
    counts, driver = state.change_counts, state.driver & 1
    if counts[0] + counts[1] > RATE_MEMORY:
        counts[0], counts[1] = counts[0] / 2, counts[1] / 2
    if counts[driver] > DRIVER_HYSTERESIS * counts[1 - driver] + 8:
        state.driver, state.driver_level = 1 - driver, math.nan
        state.next_change = _get_ring(state, 1 - driver).tail
        state.next_square, state.pending_square = _get_ring(state, driver).tail, 0.0
        state.cursors[:] = 0


@inline
def _compute_overlaps(state: TickOverlaps, other: TickRing, time: int) -> None:
    """Fill `state.overlaps`, by the lag of y behind x, for the driver's change at `time`."""
    cells, cursors, levels = state.cells, state.cursors, other.values[0]
    time -= cells.center if state.driver else -cells.center
    advance_cursors(other, cells, time, cursors)
    head, last, starts, step = other.head, other.tail - 1, cells.starts, cells.step
    overlaps, start_levels = state.overlaps, state.start_levels
    is_simultaneous = get_time(other, cursors[cells.count // 2] - 1) == time
    memory = min(state.increment_count + 1, SCALE_MEMORY)
    state.simultaneous_share += (1.0 * is_simultaneous - state.simultaneous_share) / memory
    times, mask, count = other.times, other.times.size - 1, cells.count
    for first in range(0, count, LANES):
        cursor, stop = cursors[first], min(first + LANES, count)
        if stop - first == LANES and cursor == cursors[stop]:  # these cells contain no change
            end_level = levels[min(cursor, last) & mask]
            store(overlaps, first, end_level - load(start_levels, first))
            store(start_levels, first, broadcast(levels[max(cursor - 1, head) & mask]))
            continue
        for cell in range(first, stop):
            i, j = np.uint64(cell), np.uint64(cell + 1)
            end, start = cursors[i], cursors[j]
            end -= np.int64(times[np.uint64((end - 1) & mask)] == time - starts[i])
            start -= np.int64(times[np.uint64(start & mask)] > time + step - starts[j])
            overlaps[i] = levels[np.uint64(min(max(end, head), last) & mask)] - start_levels[i]
            start_levels[i] = levels[np.uint64(max(min(start, last), head) & mask)]
    for cell in range(0 if state.driver else count // 2):
        i, j = np.uint64(cell), np.uint64(count - 1 - cell)
        overlaps[i], overlaps[j] = overlaps[j], overlaps[i]


@inline
def _count_squares(state: TickOverlaps, other: TickRing, time: int) -> None:
    """Add the squares of the increments of `other` that end by `time` to `pending_square`."""
    change, levels = max(state.next_square, other.head + 1), other.values[0]
    while change < other.tail and get_time(other, change) <= time:
        increment = levels[get_index(other, change)] - levels[get_index(other, change - 1)]
        state.pending_square += increment * increment
        change += 1
    state.next_square = change


@inline
def _add_terms(state: TickOverlaps, increment: float, block: int) -> None:
    overlaps, scales, count = state.overlaps, state.scales, state.cells.count
    for i, magnitude in enumerate((abs(increment), abs(overlaps[count // 2]))):
        scales[i] = update_robust_mean(scales[i], magnitude, state.increment_count, SCALE_MEMORY)
    state.increment_count += 1
    state.squares[block, state.driver & 1] += increment * increment
    weight = math.sqrt(min(abs(increment) / scales[0], MAX_RELATIVE_SIZE))
    factor = (scales[0] / scales[1] if scales[1] else 1.0) / increment
    products, scores = state.products[block], state.sums[block, SCORES]
    score_squares, signs = state.sums[block, SCORE_SQUARES], state.sums[block, SIGNS]
    for cell in range(count):
        products[cell] += increment * overlaps[cell]
    for cell in range(count):
        score = np.float32(weight * min(max(overlaps[cell] * factor, -1.0), 1.0))
        scores[cell] += score
        score_squares[cell] += score * score
        signs[cell] += np.float32(score > 0) - np.float32(score < 0)
