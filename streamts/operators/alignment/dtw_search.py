"""Top-k search for a query in a complete series, with the kernel of `SubsequenceDTW`."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.arrays import MAX_MAGNITUDE, Bytes, Ints, Vector, as_vector
from streamts.kernels.dtw.search import compute_window_costs
from streamts.kernels.dtw.search_state import SubsequenceSearch
from streamts.kernels.jit import inline, jit_entry
from streamts.operators.alignment.subsequence_dtw import create_search
from streamts.operators.arguments import validate_integer
from streamts.operators.indexes import require_time_order


class SearchMatches(NamedTuple):
    start: Ints
    cost: Vector


def dtw_search(
    series: Any, query: Any, band: int | None, k: int = 1, normalize: bool = True
) -> SearchMatches:
    """Return the `k` non-overlapping windows of `series` with the lowest DTW cost, best first.

    Selection is greedy: each match is the lowest-cost window that overlaps no better match. Fewer
    than `k` are returned if no more exist. A window with a missing value never matches.

    Parameters
    ----------
    series : array-like
        The series to search.
    query : array-like
        The pattern, of 2 to 100,000 values. Each window has its length.
    band : int or None
        The Sakoe-Chiba radius in rows, or None for no limit.
    k : int, default 1
        The maximum number of matches.
    normalize : bool, default True
        Whether to z-normalize the query and each window.

    Returns
    -------
    start : numpy.ndarray
        The index in `series` of each match's first row.
    cost : numpy.ndarray
        The DTW cost of each match.

    Examples
    --------
    >>> dtw_search([5, 5, 1, 3, 1, 5, 5, 20, 61, 20], [0, 1, 0], band=1, k=2).start.tolist()
    [2, 7]
    """
    require_time_order({"series": series, "query": query})
    series, query = as_vector("series", series), as_vector("query", query)
    search = create_search(query, band, normalize, math.inf)
    k = validate_integer("k", k)
    # A match overlaps windows of at most 3 segments, so the best 3k - 2 segments hold k matches.
    heap_size = min(3 * k - 2, series.size // query.size + 2)
    costs = np.empty(series.size)
    _scan_series(search, series, costs, np.full(heap_size, math.inf), np.empty(query.size))
    ends = np.flatnonzero(costs <= min(search.limit, sys.float_info.max))
    ends = ends[np.argsort(costs[ends], kind="stable")]
    ends = ends[: _select_non_overlapping(ends, query.size, k, np.zeros(series.size, np.uint8))]
    return SearchMatches(ends - query.size + 1, costs[ends])


@jit_entry
def _scan_series(
    search: SubsequenceSearch, series: Vector, costs: Vector, best_costs: Vector, buffer: Vector
) -> None:
    """Fill `costs` in segments of `buffer.size` rows, lowering the search limit after each.

    `best_costs` is a max-heap of the lowest segment minima, and its root is the limit.
    """
    for first in range(0, series.size, buffer.size):
        segment = series[first : first + buffer.size]
        for i, value in enumerate(segment):
            buffer[i] = value if abs(value) <= MAX_MAGNITUDE else math.nan
        segment_costs = costs[first : first + buffer.size]
        previous_count = search.counters.dtw_within_limit
        compute_window_costs(search, buffer[: segment.size], segment_costs)
        if search.counters.dtw_within_limit > previous_count:
            min_cost = math.inf
            for cost in segment_costs:
                min_cost = cost if cost < min_cost else min_cost
            _replace_heap_root(best_costs, min(min_cost, best_costs[0]))
            search.limit = best_costs[0]


@inline
def _replace_heap_root(heap: Vector, value: float) -> None:
    """Replace the root of the max-heap `heap` with `value`, and sift it down."""
    i = 0
    while 2 * i + 1 < heap.size:
        left, right = 2 * i + 1, min(2 * i + 2, heap.size - 1)
        child = right if heap[right] > heap[left] else left
        if heap[child] <= value:
            break
        heap[i], i = heap[child], child
    heap[i] = value


@jit_entry
def _select_non_overlapping(ends: Ints, window: int, max_count: int, is_excluded: Bytes) -> int:
    """Move up to `max_count` non-overlapping windows to the front of `ends`. Return their count."""
    count = 0
    for end in ends:
        if count < max_count and not is_excluded[end]:
            is_excluded[end - window + 1 : end + window] = 1
            ends[count] = end
            count += 1
    return count
