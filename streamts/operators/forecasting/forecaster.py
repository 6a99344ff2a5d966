"""The base class of forecasters: `predict`, and optionally adaptive prediction intervals."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, jit_entry
from streamts.kernels.regression.forecast_intervals import (
    ForecastIntervals,
    compute_normal_multiplier,
)
from streamts.operators.arguments import real, validate_integer
from streamts.operators.base import Operator, reads_state
from streamts.operators.driver import State
from streamts.operators.fields import Number

MAX_ADAPTIVE_HORIZONS = 512
LEVEL_RANGE = 0.01, 0.999999


class Prediction(NamedTuple):
    """The result of `predict`: arrays with an entry for each future row, the next row first.

    Attributes
    ----------
    mean : numpy.ndarray
        The point forecasts.
    low, high : numpy.ndarray
        The bounds of the prediction intervals.
    """

    mean: Vector
    low: Vector
    high: Vector


class ForecastResult(NamedTuple):
    forecast: Number
    low: Number
    high: Number
    residual: Number
    sigma: Number


class ForecastState(State):
    counts_rows: int
    intervals: ForecastIntervals


@inline
def get_first_row(state: ForecastState) -> int:
    """Return the index of the kernel call's first row, among the rows that the model counts."""
    return state.rows if state.counts_rows else state.rows - state.missing


@inline
def write_undefined(out: Any, i: int) -> None:
    out.forecast[i] = out.low[i] = out.high[i] = out.residual[i] = out.sigma[i] = math.nan


class Forecaster[Wired = Any, Row = Any](Operator[Wired, Row, Row]):
    """The base class of forecasters, which refit on every row and forecast the next one.

    `predict` forecasts further; in a graph, call ``node.operator.predict``. A subclass defines
    ``forecast_entry(state, row, means, standard_errors)``, which fills both arrays for the rows
    from `row` on.

    Parameters
    ----------
    level : float, default 0.95
        The nominal coverage of the prediction intervals.
    adaptive : bool or int, default False
        Whether interval widths adapt to the observed coverage. An integer is the number of horizons
        that adapt separately.

    Notes
    -----
    **Missing rows.** `Mean`, `Naive` and `AR` skip them, so their next row is the next observation.
    The other forecasters count every row, and `predict` works during a gap. Pass NaN or call `skip`
    for each absent row; a graph with bars does that itself.

    **Intervals.** An interval is the mean plus or minus a width times the standard error. By
    default the width is the normal quantile. `AR` and `SARIMAX` take their coefficients as known,
    so their intervals are too narrow on a short series. The baselines that fit coefficients use the
    unbiased variance s^2 = RSS / (n - coefficients), while their `sigma` is the maximum-likelihood
    estimate. Both are defined one observation after the coefficients are.

    **Adaptive intervals** use adaptive conformal inference. After each outcome, the width is
    multiplied by ``exp(0.05 (missed - (1 - level)))``, within 0.001 to 1,000. The long-run coverage
    then tends to `level` under heavy tails, changing volatility or a wrong model; that is not a
    guarantee for each row. ``adaptive=True`` learns one width from one-step forecasts, and uses it
    at every horizon. ``adaptive=h`` learns a width for each horizon up to h <= 512, and costs a
    forecast of h rows on every row.

    On daily BTC log returns from September 2014 to June 2026 (Yahoo Finance), the one-step 95%
    intervals of the seven forecasters cover 94.7% to 95.3% of outcomes, and 95.2% to 95.3% with
    `adaptive`. ``python -m benchmarks.studies.forecasting`` prints the table.
    """

    _: dataclasses.KW_ONLY
    level: float = 0.95
    adaptive: bool | int = False

    forecast_entry: ClassVar[jit_entry[..., None]]

    @reads_state
    def predict(self, horizon: Span = 1, *, level: float | None = None) -> Prediction:
        """Forecast the next rows, without changing the state.

        Parameters
        ----------
        horizon : int or duration, default 1
            The number of rows to forecast.
        level : float, optional
            The nominal coverage of the intervals. The default is the operator's `level`, which is
            the only valid value if the operator is adaptive.

        Returns
        -------
        Prediction
            The arrays `mean`, `low` and `high`, with NaN where there is no forecast yet.
        """
        return self._build_prediction(*self._forecast_moments(horizon), level)

    def create_common_fields(self) -> dict[str, Any]:
        """Validate `level` and `adaptive`, and return the fields that `ForecastState` declares."""
        adaptive = int(self.adaptive) if isinstance(self.adaptive, bool) else self.adaptive
        adaptive_horizons = validate_integer("adaptive", adaptive, 0, MAX_ADAPTIVE_HORIZONS)
        intervals = ForecastIntervals.create(
            real("level", self.level, *LEVEL_RANGE), adaptive_horizons
        )
        return {"counts_rows": self.counts_rows, "intervals": intervals}

    def _forecast_moments(self, horizon: Span) -> tuple[Vector, Vector]:
        state = self.state
        means, standard_errors = np.empty((2, self.rows_in("horizon", horizon)))
        row = state.rows if self.counts_rows else state.rows - state.missing
        self.forecast_entry(state, row, means, standard_errors)
        return means, standard_errors

    def _build_prediction(
        self, means: Vector, standard_errors: Vector, level: float | None
    ) -> Prediction:
        if level is None or level == self.level:
            # Horizons beyond the last adaptive one use its multiplier.
            multipliers = self.state.intervals.multipliers.take(np.arange(means.size), mode="clip")
        elif self.adaptive:
            expected = f"{self.level}, the level that the adaptive intervals were constructed with"
            raise ArgumentError("level", expected, level)
        else:
            multipliers = compute_normal_multiplier(real("level", level, *LEVEL_RANGE))
        # An explosive model overflows at long horizons.
        with np.errstate(over="ignore", invalid="ignore"):
            margins = multipliers * standard_errors
            table = np.array([means, means - margins, means + margins])
        table[np.isinf(table)] = math.nan
        return Prediction(*table)


def compute_decay(halflife: float | None) -> float:
    """Validate `halflife`, and return the factor by which each observation decays older weights."""
    return 1.0 if halflife is None else float(0.5 ** (1 / real("halflife", halflife, 0.5)))
