"""A random walk for each phase of the season:  y[t] = y[t - season] + e[t]."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamts.durations import Span
from streamts.kernels.arrays import Ints, Vector
from streamts.kernels.jit import inline, jit_entry, kernel
from streamts.kernels.record import Saved
from streamts.kernels.regression.ewma import WeightedMean, get_mean, update_mean
from streamts.kernels.regression.forecast_intervals import record_forecasts, update_multipliers
from streamts.kernels.regression.seasonal_trend import get_phase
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


class RandomWalkState(ForecastState):
    decay: float
    noise_variance: WeightedMean
    last_values: Saved[Vector]  # [phase]
    last_rows: Saved[Ints]  # [phase]

    stored_keys = {"noise_variance": "noise", "last_values": "value", "last_rows": "row"}

    @classmethod
    def create(cls, season: int, halflife: float | None, **common_fields: Any) -> Self:
        last_values = np.full(season, math.nan)
        return cls(
            **common_fields,
            decay=compute_decay(halflife),
            noise_variance=WeightedMean(),
            last_values=last_values,
            last_rows=season,
        )


@inline
def forecast_random_walk(
    state: RandomWalkState, row: int, means: Vector, standard_errors: Vector
) -> None:
    for h in range(means.size):
        phase = get_phase(row + h, state.last_values.size)
        means[h] = state.last_values[phase]
        variance = get_mean(state.noise_variance) * _count_elapsed_seasons(state, phase, row + h)
        standard_errors[h] = math.nan if math.isnan(means[h]) else math.sqrt(variance)


random_walk_forecast_entry = jit_entry(forecast_random_walk)


@kernel
def update_random_walk(state: RandomWalkState, y: Vector, out: ForecastResult) -> int:
    intervals, first = state.intervals, get_first_row(state)
    for i in range(y.size):
        if math.isnan(y[i]):
            write_undefined(out, i)
            continue
        row = first + i
        phase = get_phase(row, state.last_values.size)
        out.residual[i] = error = y[i] - state.last_values[phase]
        if not math.isnan(error):
            update_mean(
                state.noise_variance,
                error * error / _count_elapsed_seasons(state, phase, row),
                state.decay,
            )
        state.last_values[phase], state.last_rows[phase] = y[i], row
        out.sigma[i] = math.sqrt(get_mean(state.noise_variance))
        ring_index = update_multipliers(intervals, row, y[i])
        forecast_random_walk(state, row + 1, intervals.means[ring_index], intervals.standard_errors)
        record_forecasts(intervals, ring_index, out, i)
    return get_result_status(out.forecast[-1], WARMING)


@inline
def _count_elapsed_seasons(state: RandomWalkState, phase: int, row: int) -> float:
    """Return the number of seasons from the last observation of `phase` to `row`."""
    return (row - state.last_rows[phase]) / state.last_values.size


class SeasonalNaive(Forecaster["ForecastNode", ForecastResult]):
    """A forecaster that predicts the last observation in the same seasonal phase.

    Missing rows advance time, so the phase is preserved across gaps.

    Parameters
    ----------
    season : int or duration
        The seasonal period, in rows or, in a graph with bars, as a duration.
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
        The root mean squared seasonal difference.

    Notes
    -----
    The model is ``y[t] = y[t - season] + e[t]``. The error variance is ``sigma^2`` times the number
    of seasons since the phase was last observed. Forecasts start after one season. A row takes
    constant time for any `season`.

    Examples
    --------
    >>> model = SeasonalNaive(season=3)
    >>> _ = model.update_many([10, 20, 40, 11, None, 41])
    >>> model.predict(4).mean.tolist()
    [11.0, 20.0, 41.0, 11.0]
    """

    season: Span
    halflife: float | None = None

    kernel = update_random_walk
    forecast_entry = random_walk_forecast_entry
    counts_rows = True
    examples = {"season": 7}, {"season": "4s", "halflife": 30, "adaptive": 6}
    level_free = "residual", "sigma"

    def new_state(self) -> RandomWalkState:
        season = self.rows_in("season", self.season)
        return RandomWalkState.create(season, self.halflife, **self.create_common_fields())
