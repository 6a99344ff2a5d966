"""Base classes and kernels of the exponentially weighted statistics."""

from typing import TYPE_CHECKING, Any, ClassVar

from streamts.durations import Duration, is_duration, parse_duration
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import inline, kernel
from streamts.kernels.moments.central_moments import (
    finish_table,
    write_bivariate,
    write_table,
    write_univariate,
)
from streamts.kernels.moments.decaying import DecayingMoments, get_decaying_status, smooth_rows
from streamts.kernels.moments.moment_sums import (
    BIVARIATE_SUM_COUNT,
    DISPERSION_SUM_COUNT,
    MEAN_SUM_COUNT,
)
from streamts.kernels.record import Shared
from streamts.operators.arguments import real, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.fields import Number
from streamts.operators.ticks import TickOperator

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401

MIN_HALFLIFE, MAX_HALFLIFE = 0.01, 1e15  # in rows


class DecayingState(State):
    statistic: int  # a `Statistic`
    moments: DecayingMoments
    table: Shared[Matrix]  # scratch space for `write_table`


@kernel
def smooth_mean(state: DecayingState, x: Vector, out: Number) -> int:
    times, statistic = (x[:0], state.rows), Statistic.MEAN.value
    smooth_rows(state.moments, times, x, x, write_univariate, statistic, out, MEAN_SUM_COUNT)
    return get_decaying_status(state.moments, out[-1])


@kernel
def smooth_univariate(state: DecayingState, x: Vector, out: Number) -> int:
    if state.statistic == Statistic.ZSCORE and x.size >= LANES:
        return _smooth_through_table(state, x, x, out, Statistic.ZSCORE.value, DISPERSION_SUM_COUNT)
    return _smooth(state, x[:0], x, x, write_univariate, out, DISPERSION_SUM_COUNT)


@kernel
def smooth_bivariate(state: DecayingState, x: Vector, y: Vector, out: Number) -> int:
    if state.statistic == Statistic.CORRELATION and x.size >= LANES:
        return _smooth_through_table(
            state, x, y, out, Statistic.CORRELATION.value, BIVARIATE_SUM_COUNT
        )
    return _smooth(state, x[:0], x, y, write_bivariate, out, BIVARIATE_SUM_COUNT)


@kernel
def smooth_univariate_ticks(state: DecayingState, time: Vector, x: Vector, out: Number) -> int:
    return _smooth(state, time, x, x, write_univariate, out, DISPERSION_SUM_COUNT)


@kernel
def smooth_bivariate_ticks(
    state: DecayingState, time: Vector, x: Vector, y: Vector, out: Number
) -> int:
    return _smooth(state, time, x, y, write_bivariate, out, BIVARIATE_SUM_COUNT)


@inline
def _smooth(
    state: DecayingState,
    time: Vector,
    x: Vector,
    y: Vector,
    write: Any,
    out: Vector,
    sum_count: int,
) -> int:
    smooth_rows(state.moments, (time, state.rows), x, y, write, state.statistic, out, sum_count)
    return get_decaying_status(state.moments, out[-1])


@inline
def _smooth_through_table(
    state: DecayingState, x: Vector, y: Vector, out: Vector, statistic: int, sum_count: int
) -> int:
    times = x[:0], state.rows
    smooth_rows(state.moments, times, x, y, write_table, statistic, state.table, sum_count)
    finish_table(statistic, state.table, out)
    return get_decaying_status(state.moments, out[-1])


def convert_halflife(operator: Operator, halflife: float | Duration) -> float:
    """Validate `halflife`, and return it in rows. A duration need not be a multiple of a bar."""
    if not is_duration(halflife):
        return real("halflife", halflife, MIN_HALFLIFE, MAX_HALFLIFE)
    length = parse_duration("halflife", halflife)
    # Without a bar length, `rows_in` raises the error that requests one.
    return length / operator.every if operator.every else operator.rows_in("halflife", halflife)


def create_decaying_moments(
    statistic: Statistic, halflife: float, min_periods: int | None
) -> DecayingMoments:
    minimum = 1 if statistic == Statistic.MEAN else 2
    if min_periods is not None:
        minimum = max(minimum, validate_integer("min_periods", min_periods, 0))
    return DecayingMoments.create(halflife, minimum)


class EWOperator(Operator["Stream", float, Vector]):
    """Base class of statistics whose weights halve with each `halflife`, missing rows included."""

    halflife: float | Duration
    min_periods: int | None = None

    statistic: ClassVar[Statistic]
    counts_rows = True
    examples = {"halflife": 12.5}, {"halflife": "2500ms", "min_periods": 11}

    def new_state(self) -> DecayingState:
        halflife = convert_halflife(self, self.halflife)
        moments = create_decaying_moments(self.statistic, halflife, self.min_periods)
        return DecayingState(statistic=self.statistic, moments=moments, table=(3, BLOCK_ROWS))

    def for_ticks(self, every: int | None) -> Any:
        if not is_duration(self.halflife):
            return self
        variant = TickEWUnivariate if self.arity == 1 else TickEWBivariate
        return variant(self.statistic.name, self.halflife, self.min_periods)


class TickEWOperator(TickOperator):
    """Base class of statistics whose weights decay by tick time."""

    statistic: str  # the name of a `Statistic`
    halflife: Duration
    min_periods: int | None = None

    def new_state(self) -> DecayingState:
        statistic, halflife = Statistic[self.statistic], parse_duration("halflife", self.halflife)
        moments = create_decaying_moments(statistic, halflife, self.min_periods)
        return DecayingState(statistic=statistic, moments=moments, table=(0, 0))


class TickEWUnivariate(TickEWOperator):
    kernel = smooth_univariate_ticks


class TickEWBivariate(TickEWOperator):
    kernel = smooth_bivariate_ticks
