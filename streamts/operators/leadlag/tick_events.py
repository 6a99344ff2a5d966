"""The events that the shift detector compares: the ticks of x, and the price changes of y.

Here y is the sparser of the caller's two series. A tick of x has the direction of its latest price
change, and a weight that grows with the size of its own. Ticks that repeat a price count too, as
their timing is informative. Sizes are clipped, so a bad print counts as a few ordinary ticks.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.correlation.lag_cells import LagCells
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
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved

X_CAPACITY, Y_CAPACITY = 4096, 1024
DIRECTION, SPACING = range(2)  # the columns of `y_events`
TICK_WEIGHT = 0.3  # plus the square root of the relative size of its change
MAX_RELATIVE_SIZE = 10.0
SCALE_MEMORY = 100
Y_EVENTS_PER_RANGE = 200  # changes in one direction are at least `max_lag` / this apart
PERIOD_TOLERANCE = 0.25  # the relative difference within which two spacings are equal
PERIOD_MEMORY = 128
MIN_PERIODIC_SHARE = 0.6
RATE_MEMORY = 1024
SWAP_RATIO, SWAP_MARGIN = 1.5, 32  # y must have this many times the changes of x, plus the margin


class TickEvents(Record):
    is_swapped: Saved[int]  # whether x is the caller's second series
    change_counts: Saved[Vector]  # [series]: decayed
    x_direction: Saved[int]  # 1 for up, 0 for down
    x_change_count: Saved[int]
    x_scale: Saved[float]  # the mean magnitude of a change
    prices: Saved[Vector]  # [series]
    tick_times: Saved[Vector]  # [series]: of its latest tick, or NaN
    spacings: Saved[Vector]  # [series]: between its latest two ticks
    periodic_shares: Saved[Vector]  # [series]: of the spacings that equal the one before
    y_event_times: Saved[Vector]  # [direction]: of the latest event
    cursors: Saved[Ints]  # [cell]
    x_events: TickRing  # the columns are cumulative weights, by direction, through the entry
    y_events: TickRing  # those that wait for later ticks of x

    @classmethod
    def create(cls, cell_count: int) -> Self:
        return cls(
            prices=np.full(2, math.nan),
            tick_times=np.full(2, math.nan),
            change_counts=2,
            spacings=2,
            periodic_shares=2,
            y_event_times=np.full(2, -math.inf),
            cursors=cell_count + 1,
            x_events=TickRing.create(X_CAPACITY, 2),
            y_events=TickRing.create(Y_CAPACITY, 2),
        )


@inline
def add_events(events: TickEvents, cells: LagCells, time: int, x: float, y: float) -> None:
    """Add the prices of a new timestamp, with NaN for a series that has none."""
    if events.is_swapped:
        x, y = y, x
    if not math.isnan(x):
        _add_x_event(events, cells, time, _record_tick(events, 0, time, x))
    if not math.isnan(y):
        _add_y_event(events, cells, time, _record_tick(events, 1, time, y))


@inline
def select_roles(events: TickEvents) -> bool:
    """Swap x and y, and discard their events, if y changes more often. Return whether it did."""
    counts = events.change_counts
    if counts[1] <= SWAP_RATIO * counts[0] + SWAP_MARGIN:
        return False
    events.is_swapped, counts[0], counts[1] = not events.is_swapped, counts[1], counts[0]
    events.x_events.head, events.y_events.head = events.x_events.tail, events.y_events.tail
    events.prices[:], events.x_scale, events.x_change_count = math.nan, 0.0, 0
    return True


@inline
def is_periodic(events: TickEvents, cells: LagCells) -> bool:
    """Return whether both series are sampled by clocks whose phases the timestamps resolve.

    Their ticks then coincide, or not, whatever the lead.
    """
    shares, spacings = events.periodic_shares, events.spacings
    is_clocked = min(shares[0], shares[1]) > MIN_PERIODIC_SHARE
    return bool(is_clocked and min(spacings[0], spacings[1]) > 4 * cells.step)


@inline
def compute_shares(events: TickEvents, cells: LagCells, shares: Matrix) -> bool:
    """Fill `shares`, by polarity and cell, with the weight of x around the oldest event of y.

    Return whether there is any. The shares then sum to 1.
    """
    x_events, y_events, cursors = events.x_events, events.y_events, events.cursors
    time = get_time(y_events, y_events.head) - cells.center + cells.step // 2
    direction = int(y_events.values[DIRECTION, get_index(y_events, y_events.head)]) & 1
    cursors[cells.count] = max(cursors[cells.count], x_events.head + 1)
    advance_cursors(x_events, cells, time, cursors)
    newest, oldest = (
        get_index(x_events, cursors[0] - 1),
        get_index(x_events, cursors[cells.count] - 1),
    )
    weights = x_events.values
    total = weights[0, newest] - weights[0, oldest] + weights[1, newest] - weights[1, oldest]
    if not total > 0:
        return False
    same, opposite, mask = weights[direction], weights[1 - direction], x_events.times.size - 1
    same_shares, opposite_shares, scale = shares[0], shares[1], 1 / total
    same_upper, opposite_upper = same[newest], opposite[newest]
    for cell in range(cells.count):
        index = np.uint64((cursors[cell + 1] - 1) & mask)
        same_lower, opposite_lower = same[index], opposite[index]
        same_shares[cell] = (same_upper - same_lower) * scale
        opposite_shares[cell] = (opposite_upper - opposite_lower) * scale
        same_upper, opposite_upper = same_lower, opposite_lower
    return True


@inline
def _record_tick(events: TickEvents, series: int, time: int, price: float) -> float:
    """Return the change of the price, or NaN for the first."""
    spacing = time - events.tick_times[series]
    if spacing > 0:
        is_equal = abs(spacing - events.spacings[series]) < PERIOD_TOLERANCE * spacing
        events.periodic_shares[series] += (
            1.0 * is_equal - events.periodic_shares[series]
        ) / PERIOD_MEMORY
        events.spacings[series] = spacing
    change = price - events.prices[series]
    events.prices[series], events.tick_times[series] = price, time
    counts = events.change_counts
    counts[series] += abs(change) > 0
    if counts[series] > RATE_MEMORY:
        counts[0], counts[1] = counts[0] / 2, counts[1] / 2
    return float(change)


@inline
def _add_x_event(events: TickEvents, cells: LagCells, time: int, change: float) -> None:
    ring, y_events = events.x_events, events.y_events
    weight = 0.0 if math.isnan(change) else TICK_WEIGHT
    if abs(change) > 0:
        events.x_direction = change > 0
        events.x_scale = update_robust_mean(
            events.x_scale, abs(change), events.x_change_count, SCALE_MEMORY
        )
        events.x_change_count += 1
        weight += math.sqrt(min(abs(change) / events.x_scale, MAX_RELATIVE_SIZE))
    oldest_time = get_time(y_events, y_events.head) if y_events.head < y_events.tail else time
    discard_until(ring, oldest_time - cells.center - cells.max_lag - cells.step)
    index = get_index(ring, ring.tail - 1)
    if has_capacity(ring, time, 2 * cells.max_lag):  # or else the previous entry takes the weight
        previous_index, index = index, append_time(ring, time)
        for direction in range(2):
            ring.values[direction, index] = ring.values[direction, previous_index]
    ring.values[events.x_direction & 1, index] += weight


@inline
def _add_y_event(events: TickEvents, cells: LagCells, time: int, change: float) -> None:
    ring, direction = events.y_events, int(change > 0)
    spacing = time - events.y_event_times[direction]
    is_separate = spacing * Y_EVENTS_PER_RANGE >= cells.max_lag
    if abs(change) > 0 and is_separate and ring.tail - ring.head < ring.times.size:
        index = append_time(ring, time)
        ring.values[DIRECTION, index], ring.values[SPACING, index] = direction, spacing
        events.y_event_times[direction] = time
