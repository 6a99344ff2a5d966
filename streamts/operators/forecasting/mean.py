"""White noise about a constant:  y[t] = mean + e[t]."""

from typing import TYPE_CHECKING

from streamts.kernels.regression.seasonal_trend import SeasonalTrend
from streamts.operators.forecasting.forecaster import Forecaster, ForecastResult, compute_decay
from streamts.operators.forecasting.seasonal_mean import (
    SeasonalTrendState,
    fit_means,
    seasonal_trend_forecast_entry,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import ForecastNode  # noqa: F401


class Mean(Forecaster["ForecastNode", ForecastResult]):
    """A forecaster that predicts the mean of the observations so far.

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
        The standard deviation of the observations, with ddof=0.

    Notes
    -----
    The model is ``y[t] = mean + e[t]``, with the error variance ``s^2 (1 + 1 / n)`` at every
    horizon.

    Examples
    --------
    >>> fit = Mean().update_many([1, 3, 8])
    >>> fit.forecast.tolist(), fit.sigma[1].item()
    ([1.0, 2.0, 4.0], 1.0)
    """

    halflife: float | None = None

    kernel = fit_means
    forecast_entry = seasonal_trend_forecast_entry
    examples = {}, {"halflife": 20, "adaptive": True, "level": 0.8}
    level_free = "residual", "sigma"

    def new_state(self) -> SeasonalTrendState:
        regression = SeasonalTrend.create(1, compute_decay(self.halflife), has_slope=False)
        return SeasonalTrendState(**self.create_common_fields(), regression=regression)
