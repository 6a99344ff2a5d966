"""Subsequence matching in a stream under dynamic time warping."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.kernels.arrays import Matrix, Vector, as_vector, require_complete
from streamts.kernels.dtw.search import compute_window_costs
from streamts.kernels.dtw.search_state import SubsequenceSearch
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.alignment.pair import z_normalize
from streamts.operators.arguments import real, validate_choice, validate_integer
from streamts.operators.base import Operator, reads_state
from streamts.operators.driver import State
from streamts.operators.fields import Count, Flag, Number

if TYPE_CHECKING:
    from streamts.graph.nodes import MatchNode  # noqa: F401

MAX_QUERY_LENGTH = 100_000


class Match(NamedTuple):
    fired: Flag
    start: Count
    end: Count
    cost: Number


class MatchState(State):
    pending_end: Saved[int]  # -1 if no match is pending
    pending_cost: Saved[float]
    search: SubsequenceSearch


@kernel
def find_matches(state: MatchState, x: Vector, out: Match) -> int:
    status = compute_window_costs(state.search, x, out.cost)
    size, end, best_cost = state.search.query.size, state.pending_end, state.pending_cost
    for i in range(x.size):
        row = state.rows + i
        # A match is reported on the last window that overlaps it, so no overlap check is needed.
        if out.cost[i] < best_cost:
            end, best_cost = row, out.cost[i]
        # No window spans a missing row, so a missing row finalizes the pending match.
        if end >= 0 and (row == end + size - 1 or math.isnan(x[i])):
            out.fired[i], out.start[i], out.end[i], out.cost[i] = (
                1.0,
                end - size + 1,
                end,
                best_cost,
            )
            end, best_cost = -1, math.inf
        else:
            out.fired[i], out.start[i], out.end[i], out.cost[i] = 0.0, math.nan, math.nan, math.nan
    state.pending_end, state.pending_cost = end, best_cost
    return OK if out.fired[-1] else status


def create_search(
    query: Vector, band: int | None, normalize: bool, limit: float
) -> SubsequenceSearch:
    """Validate the arguments, and create a search for windows whose cost is at most `limit`."""
    require_complete("query", query)
    validate_integer("the length of query", query.size, 2, MAX_QUERY_LENGTH)
    if validate_choice("normalize", normalize, (True, False)):
        query = z_normalize("query", query)
    radius = query.size if band is None else validate_integer("band", band, 0)
    return SubsequenceSearch.create(query, radius, normalize, limit)


class SubsequenceDTW(Operator["MatchNode", Match]):
    """Fire once for each occurrence of `query` in a stream.

    A match is reported `len(query)` - 1 rows after its end, so call `flush` after finite input.

    Parameters
    ----------
    query : array-like
        The pattern, of 2 to 100,000 values.
    band : int or None
        The Sakoe-Chiba radius in rows, or None for no limit.
    max_cost : float
        The maximum DTW cost of a match.
    normalize : bool, default True
        Whether to z-normalize the query and each window.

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
    The candidates are the windows of ``len(query)`` rows whose `dtw` cost is at most `max_cost`. A
    candidate that overlaps a reported match is ignored, and the pending match is replaced by an
    overlapping candidate of strictly lower cost.

    `start` and `end` count every row, and no match includes a missing one. With `normalize`, a
    constant window never matches.

    A row takes O(``len(query)`` * `band`) time at worst. With a low `max_cost`, lower bounds prune
    most windows, which never changes the result. The costs from `dtw_search` on past data are a
    guide to `max_cost`.

    Examples
    --------
    >>> bumps = SubsequenceDTW([0, 2, 5, 2, 0], band=1, max_cost=5, normalize=False)
    >>> found = bumps.update_many([0, 0, 0, 2, 5, 2, 0, 0, 0, 0, 2, 5, 2, 0, 0, 0])
    >>> found.start[found.fired].tolist()
    [2.0]
    >>> bumps.flush()
    Match(fired=True, start=9, end=13, cost=0.0)
    """

    query: Any
    band: int | None
    max_cost: float
    normalize: bool = True

    kernel = find_matches
    counts_rows = True
    examples = (
        {"query": [math.sin(i / 3) for i in range(21)], "band": 3, "max_cost": 9},
        {"query": [0, 1, 2, 1], "band": 1, "max_cost": 30, "normalize": False},
    )

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return Match._fields if self.normalize else ()

    scale_free = level_free

    def new_state(self) -> MatchState:
        self.query = as_vector("query", self.query).copy()
        limit = real("max_cost", self.max_cost, 0)
        search = create_search(self.query, self.band, self.normalize, limit)
        return MatchState(pending_end=-1, pending_cost=math.inf, search=search)

    @property
    @reads_state
    def pruned(self) -> dict[str, int]:
        """The number of windows that each stage of the pruning cascade resolved, in stage order."""
        return dict(self.state.search.counters.save())

    def recent(self) -> Matrix:
        return self.state.search.history.recent()
