"""Realized volatility: the square root of the sum of squared log returns in a sliding window."""

from streamts.durations import Duration
from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, load_masked, sqrt, store_masked
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import inline, kernel
from streamts.kernels.moments.central_moments import write_univariate
from streamts.kernels.moments.squared_returns import (
    SquaredReturns,
    compute_squared_return,
    update_squared_returns,
)
from streamts.kernels.moments.time_window import UNIVARIATE_WORDS, slide_window
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.driver import BLOCK_ROWS
from streamts.operators.fields import Number
from streamts.operators.time_window import TickWindowOperator, TimeWindowState
from streamts.operators.transforms.sum_base import SumOperator, SumState, sum_one_term, sum_terms


class VolatilityState(SumState):
    returns: SquaredReturns


class TickVolatilityState(TimeWindowState):
    returns: SquaredReturns


@kernel
def compute_volatility(state: VolatilityState, prices: Vector, out: Number) -> int:
    if prices.size == 1:
        out[0] = sqrt(sum_one_term(state, compute_squared_return(state.returns, prices[0])))
    else:
        update_squared_returns(state.returns, prices)
        sum_terms(state, state.returns.squares[: prices.size], out, True)
        _take_roots(out)
    return _get_status(prices, out)


@kernel
def compute_tick_volatility(
    state: TickVolatilityState, time: Vector, prices: Vector, out: Number
) -> int:
    update_squared_returns(state.returns, prices)
    squares = state.returns.squares
    slide_window(
        state.window, state.buffer, time, squares, squares, write_univariate, out, UNIVARIATE_WORDS
    )
    _take_roots(out)
    return _get_status(prices, out)


@inline
def _take_roots(out: Vector) -> None:
    for i in range(0, out.size, LANES):
        store_masked(out, i, sqrt(load_masked(out, i, 0.0)))


@inline
def _get_status(prices: Vector, out: Vector) -> int:
    return get_result_status(out[-1], WARMING if prices[-1] > 0.0 else DEGENERATE)


class RealizedVolatility(SumOperator):
    """The realized volatility of a price over a sliding window. It is not annualized.

    Each return runs from the previous positive price, across any missing rows, and belongs to the
    window in which it ends.

    Parameters
    ----------
    window : int or duration
        The number of returns in the window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of returns for a result. By default results start when the first window
        is full, however few returns a later duration has.

    Returns
    -------
    value : float
        The square root of the sum of squared log returns, or NaN if the price is not positive.

    Examples
    --------
    >>> RealizedVolatility(window=2).update_many([100, 103, 99, 99]).round(4).tolist()
    [nan, nan, 0.0494, 0.0396]
    """

    kernel = compute_volatility
    lag = 1
    examples = {"window": 20}, {"window": "12s", "min_periods": 3}
    scale_free = ("value",)

    def new_state(self) -> VolatilityState:
        returns = SquaredReturns.create(BLOCK_ROWS)
        return VolatilityState(**self.create_sum_fields(), returns=returns)

    def create_tick_variant(self, window: Duration) -> TickWindowOperator:
        return TickVolatility(Statistic.SUM.name, window, self.min_periods)


class TickVolatility(TickWindowOperator):
    kernel = compute_tick_volatility

    def new_state(self) -> TickVolatilityState:
        returns = SquaredReturns.create(BLOCK_ROWS)
        return TickVolatilityState(**self.create_window_fields(), returns=returns)
