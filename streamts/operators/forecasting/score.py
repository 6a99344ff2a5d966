"""Accuracy metrics of one-step forecasts, and of a baseline's forecasts on the same rows.

mae = mean |y[t] - forecast[t-1]|        mase = mae / baseline_mae
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.regression.ewma import WeightedMean, get_mean, update_mean
from streamts.kernels.regression.forecast_intervals import replace_infinity
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators import python_api
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number
from streamts.operators.forecasting.forecaster import compute_decay
from streamts.operators.frames import Table

if TYPE_CHECKING:
    from streamts.graph.nodes import ScoreNode

FORECAST, LOW, HIGH, BASELINE = COLUMNS = range(4)  # column indices in the `forecasts` input


class ScoreResult(NamedTuple):
    mae: Number
    rmse: Number
    mase: Number
    coverage: Number
    baseline_mae: Number
    baseline_rmse: Number
    scored: Count


class ScoreState(State):
    decay: float
    scored: Saved[int]
    pending_forecasts: Saved[Vector]  # [column]: the previous row's forecasts of this row
    absolute_error: WeightedMean
    squared_error: WeightedMean
    baseline_absolute_error: WeightedMean
    baseline_squared_error: WeightedMean
    coverage: WeightedMean

    stored_keys = {
        "pending_forecasts": "pending",
        "absolute_error": "absolute",
        "squared_error": "squared",
        "baseline_absolute_error": "baseline_absolute",
        "baseline_squared_error": "baseline_squared",
        "coverage": "covered",
    }


@kernel
def update_scores(state: ScoreState, actual: Vector, forecasts: Matrix, out: ScoreResult) -> int:
    for i in range(actual.size):
        _score_forecast(state, actual[i])
        for column in range(state.pending_forecasts.size):
            state.pending_forecasts[column] = forecasts[i, column]
        nan_mask = math.nan if math.isnan(actual[i]) or state.scored == 0 else 1.0
        out.mae[i] = nan_mask * get_mean(state.absolute_error)
        out.rmse[i] = nan_mask * math.sqrt(get_mean(state.squared_error))
        out.baseline_mae[i] = nan_mask * get_mean(state.baseline_absolute_error)
        out.baseline_rmse[i] = nan_mask * math.sqrt(get_mean(state.baseline_squared_error))
        out.mase[i] = replace_infinity(out.mae[i] / out.baseline_mae[i])
        out.coverage[i] = nan_mask * get_mean(state.coverage)
        out.scored[i] = nan_mask * state.scored
    return get_result_status(out.mae[-1], WARMING)


@inline
def _score_forecast(state: ScoreState, actual: float) -> None:
    pending_forecasts, decay = state.pending_forecasts, state.decay
    error = actual - pending_forecasts[FORECAST]
    baseline_error = actual - pending_forecasts[BASELINE]
    if math.isnan(error + baseline_error):
        return
    state.scored += 1
    update_mean(state.absolute_error, abs(error), decay)
    update_mean(state.squared_error, error * error, decay)
    update_mean(state.baseline_absolute_error, abs(baseline_error), decay)
    update_mean(state.baseline_squared_error, baseline_error * baseline_error, decay)
    if not math.isnan(pending_forecasts[LOW] + pending_forecasts[HIGH]):
        update_mean(
            state.coverage,
            1.0 if pending_forecasts[LOW] <= actual <= pending_forecasts[HIGH] else 0.0,
            decay,
        )


class Score(Operator["ScoreNode", ScoreResult]):
    """Running accuracy metrics of a model's one-step forecasts.

    The inputs are `(actual, model)`, `(actual, model, baseline)` or `(actual, forecast, low, high,
    baseline)`. A model or a baseline is a forecaster's result or node, or plain values that each
    forecast the following row. The default baseline is `Naive`.

    Parameters
    ----------
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.

    Returns
    -------
    mae, rmse : float
        The model's mean absolute error and root mean squared error.
    mase : float
        `mae` divided by `baseline_mae`.
    coverage : float
        The fraction of outcomes within the model's prediction intervals.
    baseline_mae, baseline_rmse : float
        The baseline's errors on the same rows.
    scored : int
        The number of forecasts scored so far.

    Notes
    -----
    A row is scored if it has a value, and the previous row had both forecasts. A `mase` below 1
    means that the model beats the baseline. Its scale is out of sample, because a stream has no
    training set. `coverage` is undefined for plain values.

    Examples
    --------
    >>> import streamts as st
    >>> y = [1, 3, 1, 3, 1]
    >>> scores = Score().update_many(y, st.Mean().update_many(y))
    >>> scores.mae[-1].round(3).item(), scores.mase[-1].round(3).item()
    (1.333, 0.667)
    """

    halflife: float | None = None

    kernel = update_scores
    counts_rows = True
    examples = {}, {"halflife": 25}
    level_free = ScoreResult._fields
    scale_free = "mase", "coverage"

    def new_state(self) -> ScoreState:
        means = (
            "absolute_error",
            "squared_error",
            "baseline_absolute_error",
            "baseline_squared_error",
            "coverage",
        )
        return ScoreState(
            decay=compute_decay(self.halflife),
            pending_forecasts=np.full(len(COLUMNS), math.nan),
            **dict.fromkeys(means, WeightedMean()),
        )

    @property
    def extra_inputs(self) -> int:
        return len(COLUMNS)

    @functools.cached_property
    def update(self) -> Callable[..., ScoreResult]:
        update = python_api.create_update_function(self, self._guard)
        return lambda *values: update(*_expand_inputs(values, math.nan))

    def update_many(self, *columns: Any) -> ScoreResult:
        missing_bound = np.full(len(columns[0]) if columns else 0, math.nan)
        return super().update_many(*_expand_inputs(columns, missing_bound))

    def select_columns(self, tables: list[Table]) -> Table:
        """A forecaster's frame, which has a column `forecast`, is a single model or baseline."""
        inputs: list[Any] = []
        for table in tables:
            columns = {str(label): values for label, values in table}
            is_model = bool(inputs) and "forecast" in columns
            inputs += [SimpleNamespace(columns)] if is_model else [values for _, values in table]
        missing_bound = np.full(len(inputs[0]) if inputs else 0, math.nan)
        return list(enumerate(_expand_inputs(inputs, missing_bound)))

    def __call__(self, *streams: Any) -> ScoreNode:
        return super().__call__(*_expand_inputs(streams, math.nan))


def _expand_inputs(inputs: Sequence[Any], missing_bound: Any) -> Sequence[Any]:
    """Convert `inputs` to (actual, forecast, low, high, baseline).

    `missing_bound` replaces `low` and `high` if the model has no intervals.
    """
    if len(inputs) == 1 + len(COLUMNS):
        return inputs
    if len(inputs) not in (2, 3):
        raise TypeError(
            "Score takes (actual, model), (actual, model, baseline) or "
            f"(actual, forecast, low, high, baseline), got {len(inputs)} input(s)"
        )
    actual, model = inputs[:2]
    baseline = inputs[2] if len(inputs) == 3 else actual  # the naive forecast of the next row
    bounds = getattr(model, "low", missing_bound), getattr(model, "high", missing_bound)
    forecast, baseline_forecast = (
        getattr(source, "forecast", source) for source in (model, baseline)
    )
    return actual, forecast, *bounds, baseline_forecast
