"""The sum of a sliding window."""

from streamts.durations import Duration
from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.jit import kernel
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.fields import Number
from streamts.operators.time_window import TickWindowOperator, TickWindowUnivariate
from streamts.operators.transforms.sum_base import SumOperator, SumState, sum_one_term, sum_terms


@kernel
def sum_rows(state: SumState, x: Vector, out: Number) -> int:
    if x.size == 1:
        out[0] = sum_one_term(state, x[0])
    else:
        sum_terms(state, x, out, state.counts_rows != 0)
    return get_result_status(out[-1], WARMING)


class RollingSum(SumOperator):
    """The sum of the observations in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default results start when the first
        window is full, however few observations a later duration has.

    Returns
    -------
    value : float
        The sum.

    Examples
    --------
    >>> RollingSum(window=2).update_many([1, 3, None, 7]).tolist()
    [nan, 4.0, nan, 10.0]
    """

    kernel = sum_rows
    examples = {"window": 20}, {"window": "16s"}, {"window": "5s", "min_periods": 5}

    def new_state(self) -> SumState:
        return SumState(**self.create_sum_fields())

    def create_tick_variant(self, window: Duration) -> TickWindowOperator:
        return TickWindowUnivariate(Statistic.SUM.name, window, self.min_periods)
