"""A random walk:  y[t] = y[t-1] + e[t]."""

from typing import TYPE_CHECKING

from streamts.operators.forecasting.forecaster import Forecaster, ForecastResult
from streamts.operators.forecasting.seasonal_naive import (
    RandomWalkState,
    random_walk_forecast_entry,
    update_random_walk,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import ForecastNode  # noqa: F401


class Naive(Forecaster["ForecastNode", ForecastResult]):
    """A forecaster that predicts the last observation.

    Parameters
    ----------
    halflife : float, optional
        The half-life, in observations, of the weights in `sigma`. By default, they are equal.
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
        The root mean squared first difference.

    Notes
    -----
    The model is the random walk ``y[t] = y[t-1] + e[t]``, with the error variance ``sigma^2 h`` at
    the horizon h.

    Examples
    --------
    >>> model = Naive()
    >>> model.update_many([5, 7, 5]).sigma.tolist()
    [nan, 2.0, 2.0]
    >>> model.predict(4).high.round(2).tolist()
    [8.92, 10.54, 11.79, 12.84]
    """

    halflife: float | None = None

    kernel = update_random_walk
    forecast_entry = random_walk_forecast_entry
    examples = {}, {"halflife": 20, "adaptive": True}
    level_free = "residual", "sigma"

    def new_state(self) -> RandomWalkState:
        return RandomWalkState.create(1, self.halflife, **self.create_common_fields())
