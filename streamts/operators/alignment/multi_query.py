"""Matching of several queries in one stream, each by the rule of `SubsequenceDTW`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Ints, Matrix, Vector, as_vector
from streamts.kernels.compiler.pointers import get_data_address, view_record
from streamts.kernels.jit import kernel
from streamts.kernels.record import WORD_BYTES, Shared
from streamts.kernels.status import OK, WARMING
from streamts.operators.alignment.subsequence_dtw import (
    Match,
    MatchState,
    SubsequenceDTW,
    find_matches,
)
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.fields import Count, Flag, Number, Numbers

if TYPE_CHECKING:
    from streamts.graph.nodes import QueryMatchNode  # noqa: F401

MAX_QUERIES = 1_000
MATCHER_TYPE = MatchState.compiled_type


class QueryMatch(NamedTuple):
    fired: Flag
    query: Count
    start: Count
    end: Count
    cost: Number
    starts: Numbers
    costs: Numbers


class MultiQueryState(State):
    matchers: Ints  # the concatenated buffers of one `MatchState` per query
    offsets: Shared[Ints]  # the index in `matchers` of each buffer
    scratch: Shared[Matrix]  # [field of `Match`, row]

    def get_matcher(self, query: int) -> MatchState:
        return MatchState.from_words(self.matchers[self.offsets[query] :], self.shared)

    def copy_values_from(self, other: Self) -> None:
        """Copy `other` matcher by matcher, as `matchers` also holds addresses of shared arrays."""
        for name in State.record_fields:
            setattr(self, name, getattr(other, name))
        for query in range(self.offsets.size):
            self.get_matcher(query).copy_values_from(other.get_matcher(query))

    def get_saved_fields(self) -> dict[str, Any]:
        matchers = {f"query {i}": self.get_matcher(i) for i in range(self.offsets.size)}
        return {**super().get_saved_fields(), **matchers}


@kernel
def find_multi_query_matches(state: MultiQueryState, x: Vector, out: QueryMatch) -> int:
    row_count, scratch, status = x.size, state.scratch, WARMING
    matches = Match(
        scratch[0, :row_count],
        scratch[1, :row_count],
        scratch[2, :row_count],
        scratch[3, :row_count],
    )
    out.fired[:] = 0.0
    out.query[:] = out.start[:] = out.end[:] = out.cost[:] = math.nan
    for query, offset in enumerate(state.offsets):
        matcher = view_record(MATCHER_TYPE, get_data_address(state.matchers) + offset * WORD_BYTES)
        matcher.rows = state.rows
        matcher_status = find_matches(matcher, x, matches)
        status = status if status == OK else matcher_status
        for row in range(row_count):
            start, cost = matches.start[row], matches.cost[row]
            out.starts[row, query], out.costs[row, query] = start, cost
            if matches.fired[row] and not cost >= out.cost[row]:
                out.fired[row], out.query[row], out.cost[row] = 1.0, query, cost
                out.start[row], out.end[row] = start, matches.end[row]
    return status


class MultiQueryDTW(Operator["QueryMatchNode", QueryMatch]):
    """Fire for each occurrence of any of `queries` in a stream.

    Parameters
    ----------
    queries : sequence of array-like
        From 1 to 1,000 patterns, which may differ in length.
    band : int or None, or a sequence of them
        The Sakoe-Chiba radius in rows, or None for no limit: one value, or one per query.
    max_cost : float or sequence of float
        The maximum DTW cost of a match: one value, or one per query.
    normalize : bool, default True
        Whether to z-normalize the queries and each window.

    Returns
    -------
    fired : bool
        Whether this row reports any match.
    query : int
        The index of the query with the lowest-cost match that this row reports.
    start, end : int
        The first and last row of that match.
    cost : float
        Its DTW cost.
    starts, costs : numpy.ndarray
        The first row and the cost of each query's match, or NaN if this row reports none for it.

    Notes
    -----
    Each query is matched independently, by the rule and at the cost of `SubsequenceDTW`.

    Examples
    --------
    >>> shapes = MultiQueryDTW([[0, 5, 0], [9, 9]], band=1, max_cost=0, normalize=False)
    >>> found = shapes.update_many([9, 9, 0, 5, 0, 1, 1, 1])
    >>> found.query[found.fired].tolist(), found.start[found.fired].tolist()
    ([1.0, 0.0], [0.0, 2.0])
    """

    queries: Sequence[Any]
    band: int | Sequence[int | None] | None
    max_cost: float | Sequence[float]
    normalize: bool = True

    kernel = find_multi_query_matches
    counts_rows = True
    examples = (
        {
            "queries": [[0, 1, 2, 1], [math.sin(i / 3) for i in range(21)], [3, 2, 0, 1, 1]],
            "band": [1, 3, 2],
            "max_cost": [0.5, 9, 1],
        },
    )

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return QueryMatch._fields if self.normalize else ()

    scale_free = level_free

    def new_state(self) -> MultiQueryState:
        self.queries = [as_vector("each of queries", query).copy() for query in self.queries]
        count = validate_integer("the number of queries", len(self.queries), 1, MAX_QUERIES)
        self.band, self.max_cost = (
            _broadcast_argument(name, self, count) for name in ("band", "max_cost")
        )
        settings = zip(self.queries, self.band, self.max_cost, strict=True)
        matchers = [SubsequenceDTW(*setting, self.normalize).state for setting in settings]
        ends = np.cumsum([0, *(matcher.words.size for matcher in matchers)])
        state = MultiQueryState(
            matchers=int(ends[-1]), offsets=ends[:-1], scratch=(len(Match._fields), BLOCK_ROWS)
        )
        for query, matcher in enumerate(matchers):
            state.get_matcher(query).assign(matcher)
        return state

    def recent(self) -> Matrix:
        longest = np.argmax([len(query) for query in self.queries])
        return self.state.get_matcher(longest).search.history.recent()

    def width(self, field: str) -> int:
        return len(self.queries)


def _broadcast_argument(name: str, operator: MultiQueryDTW, count: int) -> list[Any]:
    argument = getattr(operator, name)
    values = list(argument) if np.ndim(argument) else [argument] * count
    if len(values) != count:
        raise ArgumentError(name, f"one value or a sequence of {count}, one per query", argument)
    return values
