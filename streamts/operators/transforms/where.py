"""Element-wise selection between two inputs by a condition, which implements `where`."""

import math
from typing import Any

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, load_masked, store_masked, where
from streamts.kernels.jit import kernel
from streamts.kernels.status import MISSING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Number


@kernel
def select_values(
    state: State, condition: Vector, if_true: Vector, if_false: Vector, out: Number
) -> int:
    for i in range(0, condition.size, LANES):
        flags = load_masked(condition, i, 0.0)
        selected = where(flags == 0.0, load_masked(if_false, i, 0.0), load_masked(if_true, i, 0.0))
        store_masked(out, i, where(flags == flags, selected, math.nan))
    return get_result_status(out[-1], MISSING)


class Where(Operator[Any, float, Vector]):
    """The second input where the first is nonzero, and the third where it is zero.

    Returns
    -------
    value : float
        The selected input, or NaN if that input or the condition is missing.

    Examples
    --------
    >>> Where().update_many([1, 0, None], [1, 2, 3], [None, 5, 6]).tolist()
    [1.0, 5.0, nan]
    """

    kernel = select_values
    counts_rows = True
    tick_rows = TickRows.ALL
    examples = ({},)

    def new_state(self) -> State:
        return State()

    def example_inputs(self, prices: Matrix) -> Matrix:
        return np.vstack([np.floor(prices[0]) % 3 - 1, prices[1:]])

    @property
    def lookback(self) -> int:
        return 1
