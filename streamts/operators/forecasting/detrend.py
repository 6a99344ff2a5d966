"""Each row minus the least-squares line through the rows so far."""

import math
from typing import TYPE_CHECKING

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.kernels.regression.seasonal_trend import (
    SeasonalTrend,
    add_observation,
    predict_change,
)
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.forecasting.forecaster import compute_decay

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401


class DetrendState(State):
    regression: SeasonalTrend

    stored_keys = {"regression": "lines"}


@kernel
def remove_trend(state: DetrendState, y: Vector, out: Number) -> int:
    for i in range(y.size):
        out[i] = math.nan
        if not math.isnan(y[i]):
            add_observation(state.regression, 0, state.rows + i, y[i])
            out[i] = 0.0 - predict_change(state.regression, 0, state.rows + i)
    return get_result_status(out[-1], WARMING)


class Detrend(Operator["Stream", float, Vector]):
    """Linear detrending: the last value of scipy's `detrend` on the rows so far.

    Parameters
    ----------
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.

    Returns
    -------
    value : float
        This row minus the fitted line.

    Notes
    -----
    Missing rows advance time. Results start at the second observation.

    Examples
    --------
    >>> Detrend().update_many([0, 1, 2, 13]).round(9).tolist()
    [nan, 0.0, 0.0, 3.0]
    """

    halflife: float | None = None

    kernel = remove_trend
    counts_rows = True
    examples = {}, {"halflife": 25}
    level_free = ("value",)

    def new_state(self) -> DetrendState:
        return DetrendState(
            regression=SeasonalTrend.create(1, compute_decay(self.halflife), has_slope=True)
        )
