"""White noise about a mean for each phase of the season:  y[t] = mean[t mod season] + e[t]."""

import math
from typing import TYPE_CHECKING, Any

from streamts.durations import Span
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, jit_entry, kernel
from streamts.kernels.regression.ewma import get_mean
from streamts.kernels.regression.forecast_intervals import record_forecasts, update_multipliers
from streamts.kernels.regression.seasonal_trend import (
    SeasonalTrend,
    add_observation,
    compute_variance_factor,
    get_phase,
    predict_change,
)
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.forecasting.forecaster import (
    Forecaster,
    ForecastResult,
    ForecastState,
    compute_decay,
    get_first_row,
    write_undefined,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import ForecastNode  # noqa: F401


class SeasonalTrendState(ForecastState):
    regression: SeasonalTrend

    stored_keys = {"regression": "lines"}


@inline
def forecast_seasonal_trend(
    state: SeasonalTrendState, row: int, means: Vector, standard_errors: Vector
) -> None:
    regression = state.regression
    for h in range(means.size):
        phase = get_phase(row + h, regression.weights.size)
        means[h] = regression.last_values[phase] + predict_change(regression, phase, row + h)
        variance = get_mean(regression.noise_variance) * compute_variance_factor(
            regression, phase, row + h
        )
        standard_errors[h] = math.sqrt(variance) if regression.weights[phase] else math.nan


seasonal_trend_forecast_entry = jit_entry(forecast_seasonal_trend)


@inline
def fit_row(state: SeasonalTrendState, row: int, value: float, out: Any, i: int) -> None:
    """Update the fit with `value` at `row`, and write the result to row `i` of `out`."""
    if math.isnan(value):
        write_undefined(out, i)
        return
    regression, intervals = state.regression, state.intervals
    out.residual[i] = add_observation(
        regression, get_phase(row, regression.weights.size), row, value
    )
    out.sigma[i] = (
        math.sqrt(get_mean(regression.fit_variance))
        if regression.noise_variance.weight
        else math.nan
    )
    ring_index = update_multipliers(intervals, row, value)
    forecast_seasonal_trend(state, row + 1, intervals.means[ring_index], intervals.standard_errors)
    record_forecasts(intervals, ring_index, out, i)


@kernel
def fit_means(state: SeasonalTrendState, y: Vector, out: ForecastResult) -> int:
    first = get_first_row(state)
    for i in range(y.size):
        fit_row(state, first + i, y[i], out, i)
    return get_result_status(out.forecast[-1], WARMING)


class SeasonalMean(Forecaster["ForecastNode", ForecastResult]):
    """A forecaster that predicts the mean of the observations in the same seasonal phase.

    Missing rows advance time, so the phase is preserved across gaps.

    Parameters
    ----------
    season : int or duration
        The seasonal period, in rows or, in a graph with bars, as a duration.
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

    Notes
    -----
    The model is ``y[t] = mean[t mod season] + e[t]``, with the error variance ``s^2 (1 + 1 / n)``
    for a phase with n observations. Forecasts start after one season. A row takes constant time for
    any `season`.

    Examples
    --------
    >>> model = SeasonalMean(season=2)
    >>> model.update_many([1, 10, 3, None, 5, 20]).forecast.tolist()
    [nan, 1.0, 10.0, nan, 10.0, 3.0]
    >>> model.predict(3).mean.tolist()
    [3.0, 15.0, 3.0]
    """

    season: Span
    halflife: float | None = None

    kernel = fit_means
    forecast_entry = seasonal_trend_forecast_entry
    counts_rows = True
    examples = {"season": 7}, {"season": "5s", "halflife": 40, "adaptive": 3}
    level_free = "residual", "sigma"

    def new_state(self) -> SeasonalTrendState:
        regression = SeasonalTrend.create(
            self.rows_in("season", self.season), compute_decay(self.halflife), has_slope=False
        )
        return SeasonalTrendState(**self.create_common_fields(), regression=regression)
