"""The least-squares line y = alpha + beta x, over a sliding window or with exponential weights."""

from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import Duration, Span, is_duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import kernel
from streamts.kernels.moments.central_moments import write_regression
from streamts.kernels.moments.decaying import DecayingMoments, get_decaying_status, smooth_rows
from streamts.kernels.moments.moment_sums import (
    BIVARIATE_SUM_COUNT,
)
from streamts.kernels.moments.rolling import RollingMoments
from streamts.kernels.moments.sliding_regression import update_regression
from streamts.kernels.moments.time_window import BIVARIATE_WORDS, slide_window
from streamts.kernels.status import CONSTANT, WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.rolling_base import WindowOperator
from streamts.operators.smoothing.base import (
    DecayingState,
    TickEWOperator,
    convert_halflife,
    create_decaying_moments,
)
from streamts.operators.time_window import TickWindowOperator, TimeWindowState

if TYPE_CHECKING:
    from streamts.graph.nodes import RollingRegressionNode  # noqa: F401


class RollingRegressionResult(NamedTuple):
    beta: Number
    alpha: Number
    residual: Number
    r_squared: Number


class RegressionState(State):
    is_sliding: int  # selects one of the two records
    rolling: RollingMoments
    moments: DecayingMoments


@kernel
def regress_rows(state: RegressionState, y: Vector, x: Vector, out: RollingRegressionResult) -> int:
    if state.is_sliding:
        return update_regression(state.rolling, x, y, out)
    smooth_rows(
        state.moments,
        (x[:0], state.rows),
        x,
        y,
        write_regression,
        Statistic.REGRESSION.value,
        out,
        BIVARIATE_SUM_COUNT,
    )
    return get_decaying_status(state.moments, out.beta[-1])


@kernel
def regress_decaying_ticks(
    state: DecayingState, time: Vector, y: Vector, x: Vector, out: RollingRegressionResult
) -> int:
    smooth_rows(
        state.moments,
        (time, 0),
        x,
        y,
        write_regression,
        Statistic.REGRESSION.value,
        out,
        BIVARIATE_SUM_COUNT,
    )
    return get_decaying_status(state.moments, out.beta[-1])


@kernel
def regress_sliding_ticks(
    state: TimeWindowState, time: Vector, y: Vector, x: Vector, out: RollingRegressionResult
) -> int:
    is_warming = slide_window(
        state.window, state.buffer, time, x, y, write_regression, out, BIVARIATE_WORDS
    )
    return get_result_status(out.beta[-1], WARMING if is_warming else CONSTANT)


class RollingRegression(
    WindowOperator["RollingRegressionNode", RollingRegressionResult, RollingRegressionResult]
):
    """The least-squares regression of the first input, y, on the second, x, with an intercept.

    Parameters
    ----------
    window : int or duration, optional
        The number of observations in a sliding window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default a `window` must be full, and
        the observations in a duration must number three and span half of it.
    halflife : float or duration, optional
        Weight the observations as `EWMean` does. Pass either this or `window`.

    Returns
    -------
    beta : float
        The slope. All fields are NaN if x is constant.
    alpha : float
        The intercept.
    residual : float
        y - alpha - beta * x for this row, which the fit includes.
    r_squared : float
        The share of the variance of y that the line explains, or NaN if y is constant.

    Examples
    --------
    >>> fit = RollingRegression(window=3).update_many([3, 5, 10], [1, 2, 3])
    >>> [round(field.item(-1), 3) for field in fit]
    [3.5, -1.0, 0.5, 0.942]
    """

    window: Span | None = None  # type: ignore[assignment]
    halflife: float | Duration | None = None

    kernel = regress_rows
    examples = {"window": 20}, {"window": "25s"}, {"halflife": 12.5, "min_periods": 4}
    level_free = "beta", "residual", "r_squared"
    scale_free = "beta", "r_squared"

    def new_state(self) -> RegressionState:
        statistic = Statistic.REGRESSION
        if (self.window is None) == (self.halflife is None):
            expected = "set if window is not, and None if window is set"
            raise ArgumentError("halflife", expected, self.halflife)
        if self.halflife is None:
            (window, min_periods), halflife = self.resolve_window(2), 1.0
        else:
            window, min_periods = 1, self.min_periods
            halflife = convert_halflife(self, self.halflife)
        moments = create_decaying_moments(statistic, halflife, min_periods)
        rolling = RollingMoments.create(statistic, window, min_periods, 1, self.counts_rows)
        return RegressionState(is_sliding=self.halflife is None, rolling=rolling, moments=moments)

    def recent(self) -> Matrix:
        return self.state.rolling.sums.recent()[::-1]

    def for_ticks(self, every: int | None) -> Any:
        if is_duration(self.halflife):
            return TickEWRegression(Statistic.REGRESSION.name, self.halflife, self.min_periods)
        return super().for_ticks(every)

    def create_tick_variant(self, window: Duration) -> TickWindowOperator:
        return TickWindowRegression(Statistic.REGRESSION.name, window, self.min_periods, ddof=1)

    @property
    def counts_rows(self) -> bool:
        return self.window is None or is_duration(self.window)

    @property
    def memory(self) -> int:
        return self.lookback or 1

    @property
    def lookback(self) -> int | None:
        return None if self.window is None else self.rows_in("window", self.window)


class TickEWRegression(TickEWOperator):
    kernel = regress_decaying_ticks


class TickWindowRegression(TickWindowOperator):
    kernel = regress_sliding_ticks
