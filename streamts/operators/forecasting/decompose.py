"""Decomposition into trend + seasonal + remainder, by least squares on the rows so far."""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.durations import Span
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.regression.seasonal_trend import (
    SeasonalTrend,
    add_observation,
    get_phase,
    get_slope,
    predict_change,
)
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.forecasting.forecaster import compute_decay

if TYPE_CHECKING:
    from streamts.graph.nodes import DecomposeNode  # noqa: F401


class DecomposeResult(NamedTuple):
    trend: Number
    seasonal: Number
    remainder: Number


class DecomposeState(State):
    regression: SeasonalTrend
    # The mean value and mean row of each observed phase, summed relative to an origin.
    origin_value: Saved[float]
    origin_row: Saved[int]
    phase_count: Saved[float]
    total_value: Saved[float]
    total_row: Saved[float]

    stored_keys = {
        "regression": "lines",
        "origin_value": "anchor_value",
        "origin_row": "anchor_row",
        "phase_count": "phases",
    }


@kernel
def update_decomposition(state: DecomposeState, y: Vector, out: DecomposeResult) -> int:
    regression, season = state.regression, state.regression.weights.size
    for i in range(y.size):
        if math.isnan(y[i]):
            out.trend[i] = out.seasonal[i] = out.remainder[i] = math.nan
            continue
        row = state.rows + i
        phase = get_phase(row, season)
        if get_phase(regression.count, season) == 0:
            _reset_origin(state, row, y[i])
        _add_phase_center(state, phase, -1.0)
        add_observation(regression, phase, row, y[i])
        _add_phase_center(state, phase, 1.0)
        time_from_center = (row - state.origin_row) - state.total_row / state.phase_count
        trend = state.total_value / state.phase_count + get_slope(regression) * time_from_center
        out.trend[i] = state.origin_value + trend
        out.remainder[i] = 0.0 - predict_change(regression, phase, row)
        out.seasonal[i] = (y[i] - state.origin_value) - trend - out.remainder[i]
    return get_result_status(out.trend[-1], WARMING)


@inline
def _add_phase_center(state: DecomposeState, phase: int, sign: float) -> None:
    """Add the means of `phase` to the totals if `sign` is 1, or remove them if it is -1."""
    regression = state.regression
    if regression.weights[phase]:
        state.phase_count += sign
        value = regression.last_values[phase] - state.origin_value
        row = regression.last_rows[phase] - state.origin_row
        state.total_value += sign * (value + regression.mean_value_offsets[phase])
        state.total_row += sign * (row + regression.mean_row_offsets[phase])


@jit_optsize
def _reset_origin(state: DecomposeState, row: int, value: float) -> None:
    """Recompute the totals about `row` and `value`, once a season, to bound rounding error."""
    state.origin_value, state.origin_row = value, row
    state.phase_count = state.total_value = state.total_row = 0.0
    for phase in range(state.regression.weights.size):
        _add_phase_center(state, phase, 1.0)


class Decompose(Operator["DecomposeNode", DecomposeResult]):
    """An additive seasonal decomposition. For a multiplicative one, take logarithms first.

    Missing rows advance time, so the seasonal phase is preserved across gaps.

    Parameters
    ----------
    season : int or duration
        The seasonal period, in rows or, in a graph with bars, as a duration.
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.

    Returns
    -------
    trend : float
        The linear trend at this row.
    seasonal : float
        The seasonal component of this row's phase.
    remainder : float
        This row minus `trend` and `seasonal`.

    Notes
    -----
    It fits a line to each phase by least squares, with a common slope. The trend is the mean of
    those lines, so the seasonal components sum to zero. It uses no later row and, unlike a moving
    average, does not lag. The trend is one straight line unless you set `halflife`; start with a
    few seasons.

    Results start when a phase has been observed twice. A row takes amortized constant time.

    Examples
    --------
    >>> parts = Decompose(season=2).update_many([10, 3, 12, 5, 14])
    >>> [part[-1].round(9).item() for part in parts]
    [10.0, 4.0, 0.0]
    """

    season: Span
    halflife: float | None = None

    kernel = update_decomposition
    counts_rows = True
    examples = {"season": 6}, {"season": "11s", "halflife": 30}
    level_free = "seasonal", "remainder"

    def new_state(self) -> DecomposeState:
        season = self.rows_in("season", self.season)
        return DecomposeState(
            regression=SeasonalTrend.create(season, compute_decay(self.halflife), has_slope=True)
        )
