"""The sliding window of `LeadLag` on evenly spaced rows."""

import math

from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.hayashi_yoshida import (
    SQUARES,
    START,
    OverlapSums,
    add_increment,
    get_ring_index,
    recompute_sums,
    remove_oldest_increment,
)
from streamts.kernels.correlation.price_increments import (
    PriceIncrements,
    find_next_tick,
    update_price,
)
from streamts.kernels.correlation.vector_scans import store_row
from streamts.kernels.jit import inline, kernel
from streamts.kernels.status import CONSTANT, WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.leadlag.peak import CorrelationPeak, LeadLagResult, find_peak

NO_EXPIRY = 2**62
CANCELLATION_RATIO = 0.01  # a sum of squares below this fraction of its maximum has lost precision
RECOMPUTE_INTERVAL = 16  # removed increments between recomputations, in multiples of the window


class LeadLagState(State):
    window: int
    min_rows: int
    min_span: int  # the rows that each price's increments must span: see `kernels.coverage`
    recompute_countdown: int  # 0 in a new or restored state
    max_squares: Vector  # [series]: the maximum of its sum of squares since the last recomputation
    is_current: int  # whether `peak` describes the window
    increments: PriceIncrements
    overlaps: OverlapSums
    peak: CorrelationPeak

    stored_keys = {"increments": "moves"}


@kernel
def compute_lead_lag(state: LeadLagState, x: Vector, y: Vector, out: LeadLagResult) -> int:
    """Recompute the result on rows where an increment arrives or expires, and copy it to others."""
    first_row, result = state.rows, state.peak.result
    row = ready_row = 0
    while row < x.size:
        advance_bar_window(state, x[row], y[row], first_row + row)
        stop = min(x.size, _get_next_expiry_row(state) - first_row)
        ready_row = update_bar_peak(state, first_row + row) - first_row
        if row < ready_row:
            stop = min(stop, ready_row)
        stop = find_next_tick(state.increments, x, y, row + 1, max(stop, row + 1))
        for i in range(row, stop):
            store_row(out, i, result)
        row = stop
    return get_result_status(result[0], WARMING if x.size <= ready_row else CONSTANT)


@inline
def update_bar_peak(state: LeadLagState, row: int) -> int:
    """Update `state.peak.result` for `row`, and return the first row that has a result."""
    ready_row = _get_ready_row(state)
    if row < ready_row:
        state.peak.result[:], state.is_current = math.nan, False
    elif not state.is_current:
        find_peak(state.peak, state.overlaps)
        state.is_current = True
    return ready_row


@inline
def advance_bar_window(state: LeadLagState, x: float, y: float, row: int) -> None:
    overlaps, totals, max_squares = state.overlaps, state.overlaps.totals, state.max_squares
    for series in range(2):
        while _get_expiry_row(state, series) <= row:
            max_squares[series] = max(max_squares[series], totals[series, SQUARES])
            remove_oldest_increment(overlaps, series)
            has_lost_precision = (
                not totals[series, SQUARES] > CANCELLATION_RATIO * max_squares[series]
            )
            state.recompute_countdown = 0 if has_lost_precision else state.recompute_countdown - 1
            state.is_current = False
    if state.recompute_countdown <= 0:
        recompute_sums(overlaps)
        state.recompute_countdown = RECOMPUTE_INTERVAL * state.window
        max_squares[0] = max_squares[1] = 0.0
    if add_row_increments(state.increments, overlaps, x, y, row, row - state.window + 1):
        state.is_current = False


@inline
def add_row_increments(
    increments: PriceIncrements, overlaps: OverlapSums, x: float, y: float, row: int, min_start: int
) -> bool:
    """Add the increments that end on `row` and start from `min_start`. Return whether any did."""
    was_added = False
    for series in range(2):
        start, increment = update_price(increments, series, y if series else x, row)
        if not math.isnan(increment) and start >= min_start:
            add_increment(overlaps, series, start, row, increment)
            was_added = True
    return was_added


@inline
def _get_expiry_row(state: LeadLagState, series: int) -> int:
    """Return the first row whose window excludes the start of the oldest increment of `series`."""
    overlaps, oldest = state.overlaps, state.overlaps.head[series]
    if oldest >= overlaps.tail[series]:
        return NO_EXPIRY
    return int(overlaps.increments[series, get_ring_index(overlaps, oldest), START]) + state.window


@inline
def _get_ready_row(state: LeadLagState) -> int:
    """Return the first row that has a result, unless the window's oldest increments change."""
    ready_row = state.min_rows - 1
    for series in range(2):
        expiry_row = _get_expiry_row(state, series)
        if expiry_row < NO_EXPIRY:
            ready_row = max(ready_row, expiry_row - state.window + state.min_span - 1)
    return ready_row


@inline
def _get_next_expiry_row(state: LeadLagState) -> int:
    return min(_get_expiry_row(state, 0), _get_expiry_row(state, 1))
