"""White noise about a line:  y[t] = intercept + slope * t + e[t],  where t counts rows from 0."""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.kernels.regression.seasonal_trend import SeasonalTrend, get_slope, predict_change
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.fields import Number
from streamts.operators.forecasting.forecaster import Forecaster, compute_decay
from streamts.operators.forecasting.seasonal_mean import (
    SeasonalTrendState,
    fit_row,
    seasonal_trend_forecast_entry,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import LinearTrendNode  # noqa: F401


class LinearTrendResult(NamedTuple):
    forecast: Number
    low: Number
    high: Number
    residual: Number
    sigma: Number
    slope: Number
    intercept: Number


@kernel
def fit_line(state: SeasonalTrendState, y: Vector, out: LinearTrendResult) -> int:
    regression = state.regression
    for i in range(y.size):
        fit_row(state, state.rows + i, y[i], out, i)
        out.slope[i] = math.nan if math.isnan(y[i]) else get_slope(regression)
        out.intercept[i] = y[i] + predict_change(regression, 0, 0)
    return get_result_status(out.forecast[-1], WARMING)


class LinearTrend(Forecaster["LinearTrendNode", LinearTrendResult]):
    """A forecaster that extrapolates the least-squares line. Missing rows advance time.

    Parameters
    ----------
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.
    level : float, default 0.95
        The nominal coverage of the prediction intervals.
    adaptive : bool or int, default False
        Whether interval widths adapt to the observed coverage. An integer is the number of horizons
        that adapt separately.

    Returns
    -------
    forecast : float
        The forecast of the next row.
    low, high : float
        The bounds of its prediction interval.
    residual : float
        This row minus its one-step forecast.
    sigma : float
        The root mean squared residual of the fit.
    slope : float
        The change of the line per row.
    intercept : float
        The value of the line at row 0.

    Notes
    -----
    The model is ``y[t] = intercept + slope t + e[t]``, with the error variance ``s^2 (1 + 1 / n +
    (t - mean(t))^2 / sum((t - mean(t))^2))``. Forecasts start at the second observation.

    Examples
    --------
    >>> model = LinearTrend()
    >>> model.update_many([1, 3, None, 7]).slope.tolist()
    [nan, 2.0, nan, 2.0]
    >>> model.predict(2).mean.tolist()
    [9.0, 11.0]
    """

    halflife: float | None = None

    kernel = fit_line
    forecast_entry = seasonal_trend_forecast_entry
    counts_rows = True
    examples = {}, {"halflife": 15, "adaptive": 2}
    level_free = "residual", "sigma", "slope"

    def new_state(self) -> SeasonalTrendState:
        regression = SeasonalTrend.create(1, compute_decay(self.halflife), has_slope=True)
        return SeasonalTrendState(**self.create_common_fields(), regression=regression)
