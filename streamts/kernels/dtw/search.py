"""The DTW cost of each sliding window of a stream against a query, where it is within a limit.

The lower bounds LB_Kim and LB_Keogh are evaluated on `LANES` consecutive windows at once. Windows
that neither prunes are queued, and their DTW costs are computed `LANES` at a time. Pruning never
changes a cost that is within the limit.
"""

import math

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    extract_lane,
    iota,
    load,
    load_masked,
    store,
    store_masked,
    where,
)
from streamts.kernels.dtw.lower_bounds import (
    ROUNDING_MARGIN,
    WindowScale,
    apply_lower_bounds,
    compute_squared_excess,
)
from streamts.kernels.dtw.pruned import compute_pruned_costs
from streamts.kernels.dtw.search_state import LOWER, UPPER, SubsequenceSearch
from streamts.kernels.history import copy_values, reserve_rows
from streamts.kernels.jit import kernel
from streamts.kernels.moments.moment_sums import (
    DISPERSION_SUM_COUNT,
)
from streamts.kernels.moments.rolling import update_moments


@kernel
def compute_window_costs(search: SubsequenceSearch, x: Vector, costs: Vector) -> int:
    """Write into `costs` the cost of the window that ends on each row of `x`.

    A cost is infinite if it exceeds the limit, and NaN if the window is incomplete or cannot be
    normalized. Return the status of the last window.
    """
    history, size = search.history, search.query.size
    offset = status = 0
    while offset < x.size:
        row_count = min(x.size - offset, reserve_rows(history))
        start, rows = history.filled - size + 1, x[offset : offset + row_count]
        scores, deviations = search.scales[0, :row_count], search.scales[1, :row_count]
        copy_values(rows, history.values[0, history.filled :])
        history.filled += row_count
        status = update_moments(
            search.rolling, rows, rows, scores, deviations, DISPERSION_SUM_COUNT
        )
        search.has_stream_envelope = False
        costs[offset : offset + row_count] = math.nan
        # Before the first window is complete, only the last of these rows can end one.
        for i in range(max(-start, 0), row_count, LANES):
            score = load_masked(scores, i, math.nan)
            scale = broadcast(0.0), broadcast(1.0), broadcast(0.0)
            if search.normalize:
                last = load(history.values, (0, start + i + size - 1))
                scale = last, 1.0 / load_masked(deviations, i, 1.0), score
            store_masked(costs, offset + i, where(score == score, math.inf, math.nan))
            survivors = apply_lower_bounds(search, start + i, scale, score == score)
            for j in range(LANES if survivors else 0):
                if survivors >> j & 1:
                    _enqueue_candidate(search, start + i, scale, j, offset + i + j, costs)
        offset += row_count
    if search.queued_count:
        _evaluate_candidates(search, costs)
    return status


@kernel
def _enqueue_candidate(
    search: SubsequenceSearch, start: int, scale: WindowScale, j: int, row: int, costs: Vector
) -> None:
    """Queue the window in lane `j`, whose cost belongs in `costs[row]`. Evaluate a full queue."""
    values, candidates = search.history.values[0, start + j :], search.candidates
    origin = extract_lane(scale[0], j)
    factor = extract_lane(scale[1], j)
    offset = extract_lane(scale[2], j)
    lane = np.uint64(search.queued_count)
    for i in range(len(candidates)):
        candidates[i, lane] = (values[i] - origin) * factor + offset
    search.queued_rows[lane] = row
    search.queued_count += 1
    if search.queued_count == LANES:
        _evaluate_candidates(search, costs)


@kernel
def _evaluate_candidates(search: SubsequenceSearch, costs: Vector) -> None:
    candidates = search.candidates
    envelope = search.query_envelope
    remaining_bounds = search.remaining_bounds
    # An unused lane has a NaN bound, which fails every comparison and so prevents no pruning.
    bound = where(iota(0) < search.queued_count, 0.0, math.nan)
    store(remaining_bounds, (len(candidates), 0), bound)
    for i in range(len(candidates) - 1, -1, -1):
        bound += compute_squared_excess(
            load(candidates, (i, 0)), envelope[LOWER, i], envelope[UPPER, i]
        )
        store(remaining_bounds, (i, 0), bound)
    candidate_costs = compute_pruned_costs(
        search.query,
        candidates,
        search.band,
        remaining_bounds,
        search.limit * ROUNDING_MARGIN,
        search.row,
    )
    for j in range(search.queued_count):
        if extract_lane(candidate_costs, j) <= search.limit:
            costs[search.queued_rows[j]] = extract_lane(candidate_costs, j)
            search.counters.dtw_within_limit += 1
        else:
            search.counters.dtw_abandoned += 1
    search.queued_count = 0
