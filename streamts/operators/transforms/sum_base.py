"""The base class and shared kernel of `RollingSum` and `RealizedVolatility`."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, load, load_masked, store, store_masked, where
from streamts.kernels.jit import inline, kernel
from streamts.kernels.moments.sliding_sum import SlidingSum, add_term, update_sum
from streamts.kernels.record import Shared
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.rolling_base import WindowOperator

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401


class SumState(State):
    counts_rows: int
    min_rows: int  # warm-up length, including missing rows if `counts_rows`
    min_periods: int  # minimum number of terms in the window; 0 if `min_rows` implies it
    total: SlidingSum
    count: SlidingSum  # of the terms, if `min_periods`
    scratch: Shared[Matrix]


@inline
def sum_terms(state: SumState, terms: Vector, out: Vector, may_have_nan: bool) -> None:
    """Write each window's sum to `out`, or NaN if it has too few terms or its last is NaN."""
    if may_have_nan:
        _sum_present_terms(state, terms, out)
    else:
        update_sum(state.total, terms, out)
    for i in range(min(_count_warming_rows(state), out.size)):
        out[i] = math.nan


@inline
def sum_one_term(state: SumState, term: float) -> float:
    """Like `sum_terms`, for one row."""
    is_defined = is_present = not math.isnan(term)
    total = add_term(state.total, term if is_present else 0.0)
    if state.min_periods:
        is_defined &= add_term(state.count, 1.0 if is_present else 0.0) >= state.min_periods
    return total if is_defined and _count_warming_rows(state) <= 0 else math.nan


@inline
def _count_warming_rows(state: SumState) -> int:
    return state.min_rows - 1 - state.rows + (0 if state.counts_rows else state.missing)


@kernel
def _sum_present_terms(state: SumState, terms: Vector, out: Vector) -> None:
    cleaned, counts, size = state.scratch[0], state.scratch[1], terms.size
    if state.min_periods:
        for i in range(0, size, LANES):
            group = load_masked(terms, i, 0.0)
            store(cleaned, i, where(group == group, 1.0, 0.0))
        update_sum(state.count, cleaned[:size], counts[:size])
    for i in range(0, size, LANES):
        group = load_masked(terms, i, 0.0)
        store(cleaned, i, where(group == group, group, 0.0))
    update_sum(state.total, cleaned[:size], out)
    for i in range(0, size, LANES):
        group = load_masked(terms, i, 0.0)
        is_defined = group == group
        if state.min_periods:
            is_defined &= load(counts, i) >= state.min_periods
        store_masked(out, i, where(is_defined, load_masked(out, i, 0.0), math.nan))


class SumOperator(WindowOperator["Stream", float, Vector]):
    """Base class of sums over a sliding window, which need not span half of a duration."""

    lag: ClassVar[int] = 0
    """The number of rows before the first term."""

    def create_sum_fields(self) -> dict[str, Any]:
        """Validate the arguments, and return the fields of a `SumState`."""
        window, min_periods = self.resolve_window(1)
        counted_periods = min_periods if min_periods and self.counts_rows else 0
        return {
            "counts_rows": self.counts_rows,
            "min_rows": (min_periods or window) + self.lag,
            "min_periods": counted_periods,
            "total": SlidingSum.create(window),
            "count": SlidingSum.create(window if counted_periods else 1),
            "scratch": (2, BLOCK_ROWS),
        }

    @property
    def lookback(self) -> int:
        return self.memory + self.lag
