"""SPRING (Sakurai, Faloutsos and Yamamuro, 2007): DTW matches of any length in a stream.

A path may begin on any row, so one column of the DTW table covers all start rows. For each query
index, the column holds the minimum cost of a path that ends there on this row, and its start row.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamts.kernels.arrays import Vector, as_vector, require_complete
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved, Shared
from streamts.kernels.status import MISSING, OK
from streamts.operators.alignment.subsequence_dtw import MAX_QUERY_LENGTH, Match
from streamts.operators.arguments import real, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State

if TYPE_CHECKING:
    from streamts.graph.nodes import MatchNode  # noqa: F401


class SpringState(State):
    limit: float
    query: Shared[Vector]
    costs: Saved[Vector]  # values over the limit are inexact, and all equivalent
    starts: Saved[Vector]
    active_count: int  # the cells from this index on are over the limit
    pending_cost: Saved[float]  # infinite if no match is pending
    pending_start: Saved[float]
    pending_end: Saved[int]


@kernel
def find_spring_matches(state: SpringState, x: Vector, out: Match) -> int:
    costs, starts = state.costs, state.starts
    for i in range(x.size):
        row = state.rows + i
        if math.isnan(x[i]):  # no match spans a missing row
            costs[: state.active_count] = math.inf
            state.active_count = 0
        else:
            _advance_column(state, x[i], row)
        out.fired[i], out.start[i], out.end[i], out.cost[i] = 0.0, math.nan, math.nan, math.nan
        if state.pending_cost < math.inf and _is_match_final(state):
            out.fired[i], out.cost[i] = 1.0, state.pending_cost
            out.start[i], out.end[i] = state.pending_start, state.pending_end
            _discard_overlapping_paths(state)
        if costs[-1] <= state.limit and costs[-1] < state.pending_cost:
            state.pending_cost, state.pending_start, state.pending_end = costs[-1], starts[-1], row
    return MISSING if math.isnan(x[-1]) and not out.fired[-1] else OK


@inline
def _advance_column(state: SpringState, value: float, row: int) -> None:
    """Update the column with `value`, the input on `row`.

    Costs never decrease along a path, so beyond the previous column's active cells, the first cell
    over the limit ends the update.
    """
    query, costs, starts = state.query, state.costs, state.starts
    limit, active_count = state.limit, state.active_count
    cost = corner = 0.0
    start = corner_start = float(row)
    end = 0
    for i in range(query.size):
        if i > active_count and cost > limit:
            break
        left, left_start = costs[i], starts[i]
        previous, previous_start = (left, left_start) if left < corner else (corner, corner_start)
        start = start if cost < previous else previous_start
        cost = (cost if cost < previous else previous) + (value - query[i]) ** 2
        costs[i], starts[i], corner, corner_start, end = cost, start, left, left_start, i + 1
    while end and costs[end - 1] > limit:
        end -= 1
    state.active_count = end


@inline
def _is_match_final(state: SpringState) -> bool:
    """Return whether no path that overlaps the pending match can still have a lower cost."""
    costs, starts = state.costs, state.starts
    for i in range(state.active_count - 1, -1, -1):
        if costs[i] < state.pending_cost and starts[i] <= state.pending_end:
            return False
    return True


@inline
def _discard_overlapping_paths(state: SpringState) -> None:
    costs, starts = state.costs, state.starts
    for i in range(state.active_count):
        if starts[i] <= state.pending_end:
            costs[i] = math.inf
    state.pending_cost = math.inf


class SPRING(Operator["MatchNode", Match]):
    """Fire once for each subsequence, of any length, that matches `query` under DTW.

    There is no band and no z-normalization. Of overlapping subsequences, the one with the lowest
    cost is reported, as soon as no lower cost is possible. Call `flush` after finite input.

    Parameters
    ----------
    query : array-like
        The pattern, of 1 to 100,000 values.
    max_cost : float
        The maximum DTW cost of a match.

    Returns
    -------
    fired : bool
        Whether this row reports a match.
    start, end : int
        The first and last row of the match.
    cost : float
        Its DTW cost.

    Notes
    -----
    This is the algorithm of Sakurai, Faloutsos and Yamamuro (2007). A row takes O(``len(query)``)
    time. `start` and `end` count every row, and no match includes a missing one.

    With no band, the whole query can match a single row. To prevent that, keep `max_cost` below the
    query's sum of squares about its mean.

    Examples
    --------
    >>> found = SPRING([0, 5, 0], max_cost=2).update_many([9, 0, 5, 5, 5, 4, 0, 9, 9])
    >>> [field[found.fired].tolist() for field in (found.start, found.end, found.cost)]
    [[1.0], [6.0], [1.0]]
    """

    query: Any
    max_cost: float

    kernel = find_spring_matches
    counts_rows = True
    examples = (
        {"query": [50 + 3 * math.sin(i / 3) for i in range(21)], "max_cost": 25},
        {"query": [48, 50, 52], "max_cost": 4},
    )

    def new_state(self) -> SpringState:
        self.query = as_vector("query", self.query).copy()
        require_complete("query", self.query)
        size = validate_integer("the length of query", self.query.size, 1, MAX_QUERY_LENGTH)
        return SpringState(
            limit=real("max_cost", self.max_cost, 0),
            query=self.query,
            costs=np.full(size, math.inf),
            starts=size,
            active_count=size,
            pending_cost=math.inf,
        )
