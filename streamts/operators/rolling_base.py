"""Base classes and kernels of the rolling moments and correlations."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

from streamts.durations import Duration, Span, is_duration
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import kernel
from streamts.kernels.moments.moment_sums import (
    BIVARIATE_SUM_COUNT,
    COVARIANCE_SUM_COUNT,
    DISPERSION_SUM_COUNT,
    MEAN_SUM_COUNT,
)
from streamts.kernels.moments.rolling import RollingMoments, update_moments
from streamts.kernels.prototypes import cache_prototypes
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.time_window import (
    TickWindowBivariate,
    TickWindowOperator,
    TickWindowUnivariate,
)

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401


class RollingState(State):
    rolling: RollingMoments


@cache_prototypes
def _create_state(*arguments: Any) -> RollingState:
    return RollingState(rolling=RollingMoments.create(*arguments))


@kernel
def compute_mean(state: RollingState, x: Vector, out: Number) -> int:
    return update_moments(state.rolling, x, x, out, out[:0], MEAN_SUM_COUNT)


@kernel
def compute_dispersion(state: RollingState, x: Vector, out: Number) -> int:
    return update_moments(state.rolling, x, x, out, out[:0], DISPERSION_SUM_COUNT)


@kernel
def compute_covariance(state: RollingState, x: Vector, y: Vector, out: Number) -> int:
    return update_moments(state.rolling, x, y, out, out[:0], COVARIANCE_SUM_COUNT)


@kernel
def compute_correlation(state: RollingState, x: Vector, y: Vector, out: Number) -> int:
    return update_moments(state.rolling, x, y, out, out[:0], BIVARIATE_SUM_COUNT)


class WindowOperator[Wired = Any, Row = Any, Columns = Row](Operator[Wired, Row, Columns]):
    """Base class of operators over a sliding window.

    An integer `window` counts observations. A duration expires rows by time, missing rows included.
    The result is undefined until the window is full or, if set, has `min_periods` observations.
    """

    window: Span
    min_periods: int | None = None

    @abc.abstractmethod
    def create_tick_variant(self, window: Duration) -> TickWindowOperator:
        """Return the operator that expires ticks by time."""

    def for_ticks(self, every: int | None) -> Any:
        return self.create_tick_variant(self.window) if is_duration(self.window) else self

    def resolve_window(self, minimum: int) -> tuple[int, int | None]:
        """Return `window` in rows, and `min_periods`. Each must be at least `minimum`."""
        window = self.rows_in("window", self.window, minimum)
        if self.min_periods is None:
            return window, None
        return window, validate_integer("min_periods", self.min_periods, minimum, window)

    @property
    def counts_rows(self) -> bool:
        return is_duration(self.window)

    @property
    def memory(self) -> int:
        return self.rows_in("window", self.window)

    @property
    def lookback(self) -> int | None:
        return self.memory


class RollingOperator(WindowOperator["Stream", float, Vector]):
    """Base class of the moments and correlations of a sliding window.

    Without `min_periods`, the observations in a duration must span half of it.
    """

    statistic: ClassVar[Statistic]

    @property
    def effective_ddof(self) -> int:
        """The delta degrees of freedom. A result requires more observations than this."""
        return 0 if self.statistic == Statistic.MEAN else 1

    def new_state(self) -> RollingState:
        ddof = self.effective_ddof
        window, min_periods = self.resolve_window(ddof + 1)
        return _create_state(self.statistic, window, min_periods, ddof, self.counts_rows)

    def create_tick_variant(self, window: Duration) -> TickWindowOperator:
        variant = TickWindowUnivariate if self.arity == 1 else TickWindowBivariate
        return variant(self.statistic.name, window, self.min_periods, self.effective_ddof)

    def recent(self) -> Matrix:
        return self.state.rolling.sums.recent()


class RollingDispersion(RollingOperator):
    """Base class of rolling statistics whose sum of squares is divided by n - `ddof`."""

    ddof: int = 1

    examples = {"window": 20}, {"window": 9, "ddof": 0, "min_periods": 3}, {"window": "17s"}

    @property
    def effective_ddof(self) -> int:
        return validate_integer("ddof", self.ddof, 0, 1)
