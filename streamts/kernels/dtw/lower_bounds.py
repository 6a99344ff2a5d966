"""The lower bounds LB_Kim and LB_Keogh on the DTW cost, for `LANES` consecutive windows at once."""

import math

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    Mask,
    broadcast,
    load,
    load_masked,
    maximum,
    minimum,
    store,
    to_bitmask,
    where,
)
from streamts.kernels.dtw.search_state import LOWER, UPPER, SubsequenceSearch
from streamts.kernels.jit import inline, kernel

# Bounds and costs are summed in different orders; rounding error alone must not prune a window.
ROUNDING_MARGIN = 1 + 1e-9
CHECK_INTERVAL = 8  # terms of a bound between checks for early abandoning

# (origin, factor, offset): a value is normalized as (value - origin) * factor + offset.
type WindowScale = tuple[Lanes, Lanes, Lanes]


@inline
def apply_lower_bounds(
    search: SubsequenceSearch, start: int, scale: WindowScale, valid: Mask
) -> int:
    """Return the bitmask of the `valid` windows, of `LANES` from `start`, that no bound prunes."""
    counters, limit = search.counters, search.limit * ROUNDING_MARGIN
    endpoint_bound = where(valid, _compute_lb_kim(search, start, scale), math.nan)
    active_mask = to_bitmask(endpoint_bound <= limit)
    counters.kim += _count_set_bits(to_bitmask(valid) & ~active_mask)
    if active_mask:
        survivors = to_bitmask(
            _compute_lb_keogh_query(search, start, scale, endpoint_bound, limit) <= limit
        )
        counters.keogh_query += _count_set_bits(active_mask & ~survivors)
        active_mask = survivors
    if active_mask:
        survivors = active_mask & to_bitmask(
            _compute_lb_keogh_stream(search, start, scale, endpoint_bound, active_mask, limit)
            <= limit
        )
        counters.keogh_stream += _count_set_bits(active_mask & ~survivors)
        active_mask = survivors
    return active_mask


@inline
def _compute_lb_kim(search: SubsequenceSearch, start: int, scale: WindowScale) -> Lanes:
    """Return the cost of the first and last pairs, which every path has. LB_Keogh adds to it."""
    values, query = search.history.values[0], search.query
    first = _load_normalized(values, start, scale) - query[0]
    last = _load_normalized(values, start + query.size - 1, scale) - query[-1]
    return first * first + last * last


@inline
def _compute_lb_keogh_query(
    search: SubsequenceSearch, start: int, scale: WindowScale, bound: Lanes, limit: float
) -> Lanes:
    """Return `bound` plus the squared distance of each window from the query's envelope."""
    values, envelope = search.history.values[0], search.query_envelope
    last = search.query.size - 1
    for count, i in enumerate(search.order):
        if 0 < i < last:
            value = _load_normalized(values, start + i, scale)
            bound += compute_squared_excess(value, envelope[LOWER, i], envelope[UPPER, i])
        if count % CHECK_INTERVAL == CHECK_INTERVAL - 1 and not to_bitmask(bound <= limit):
            break
    return bound


@kernel
def _compute_lb_keogh_stream(
    search: SubsequenceSearch,
    start: int,
    scale: WindowScale,
    bound: Lanes,
    active_mask: int,
    limit: float,
) -> Lanes:
    """Return `bound` plus the squared distance of the query from each window's envelope."""
    if not search.has_stream_envelope:
        _compute_stream_envelope(search, start)
    query, upper, lower = search.query, search.stream_envelope[UPPER], search.stream_envelope[LOWER]
    for count, i in enumerate(search.order):
        if 0 < i < query.size - 1:
            low = _load_normalized(lower, start + i, scale)
            high = _load_normalized(upper, start + i, scale)
            bound += compute_squared_excess(broadcast(query[i]), low, high)
        if count % CHECK_INTERVAL == CHECK_INTERVAL - 1 and not active_mask & to_bitmask(
            bound <= limit
        ):
            break
    return bound


@inline
def _compute_stream_envelope(search: SubsequenceSearch, start: int) -> None:
    """Compute the extrema within the band of each position from `start`, by span doubling."""
    history, band = search.history, search.band
    values = history.values[0, : history.filled]
    upper, lower = search.stream_envelope[UPPER], search.stream_envelope[LOWER]
    for i in range(start, values.size + 2 * band, LANES):
        value = load_masked(values, i - band, math.nan)
        store(upper, i, maximum(value, -math.inf))
        store(lower, i, minimum(value, math.inf))
    span = 1
    while span <= 2 * band:
        step = min(span, 2 * band + 1 - span)
        span += step
        for i in range(start, values.size + 2 * band + 1 - span, LANES):
            store(upper, i, maximum(load(upper, i), load(upper, i + step)))
            store(lower, i, minimum(load(lower, i), load(lower, i + step)))
    search.has_stream_envelope = True


@inline
def _load_normalized(values: Vector, position: int, scale: WindowScale) -> Lanes:
    return (load(values, position) - scale[0]) * scale[1] + scale[2]


@inline
def compute_squared_excess(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    excess = value - maximum(minimum(value, high), low)
    return excess * excess


@inline
def _count_set_bits(mask: int) -> int:
    count = 0
    for i in range(LANES):
        count += mask >> i & 1
    return count
