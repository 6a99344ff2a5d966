"""The squared log return of each price since the previous valid one."""

import math
from typing import Self

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, load, load_masked, store, to_bitmask
from streamts.kernels.correlation.log_returns import compute_log_return, compute_log_returns
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved, Shared


class SquaredReturns(Record):
    last_price: Saved[float]  # the latest positive price, or NaN
    previous_prices: Shared[Vector]
    squares: Shared[Vector]

    @classmethod
    def create(cls, max_rows: int) -> Self:
        size = max_rows + 2 * LANES
        return cls(last_price=math.nan, previous_prices=size, squares=size)


@inline
def compute_squared_return(returns: SquaredReturns, price: float) -> float:
    """Like `update_squared_returns`, for one price."""
    log_return = compute_log_return(returns.last_price, price)
    if price > 0.0:
        returns.last_price = price
    return log_return * log_return


@kernel
def update_squared_returns(returns: SquaredReturns, prices: Vector) -> None:
    """Fill `squares`, with NaN for the first price and for one that is missing or not positive."""
    previous, squares, invalid_mask = returns.previous_prices, returns.squares, 0
    previous[0] = returns.last_price
    for i in range(0, prices.size, LANES):
        group = load_masked(prices, i, 1.0)
        store(previous, i + 1, group)
        invalid_mask |= to_bitmask(~(group > 0.0))
    for i in range(prices.size if invalid_mask else 0):
        previous[i + 1] = prices[i] if prices[i] > 0.0 else previous[i]
    returns.last_price = previous[prices.size]
    compute_log_returns(previous, prices, squares)
    for i in range(0, prices.size, LANES):
        store(squares, i, load(squares, i) * load(squares, i))
