"""A regression with seasonal ARIMA errors, whose coefficients are updated on every row."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, as_floats, require_complete
from streamts.kernels.regression.ewma import WeightedMean
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.base import reads_state
from streamts.operators.fields import Field
from streamts.operators.forecasting.forecaster import Forecaster, Prediction, compute_decay
from streamts.operators.forecasting.sarimax.estimator import SARIMAEstimator
from streamts.operators.forecasting.sarimax.imputation import create_corrections
from streamts.operators.forecasting.sarimax.kernel import (
    SARIMAXResult,
    SARIMAXState,
    sarimax_forecast_entry,
    update_sarimax,
)
from streamts.operators.forecasting.sarimax.recursion import SARIMAModel

if TYPE_CHECKING:
    from streamts.graph.nodes import SARIMAXNode  # noqa: F401

MAX_DEGREE, MAX_DIFFERENCES, MAX_EXOG, MAX_SEASON = 64, 3, 64, 1_000_000


class SARIMAX(Forecaster["SARIMAXNode", SARIMAXResult]):
    """MA, ARMA, ARIMA and SARIMA models, with optional exogenous inputs after y.

    Missing rows advance time, so the seasonal phase is preserved across gaps.

    Parameters
    ----------
    order : tuple of int
        (p, d, q): the AR order, the number of differences and the MA order.
    seasonal_order : tuple, optional
        (P, D, Q, season): their seasonal counterparts, and the period in rows or as a duration.
    exog : int, default 0
        The number of exogenous inputs.
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.
    intercept : bool, optional
        Whether the model has a constant term. By default, it has one if d and D are 0.
    exog_lag : {0, 1}, default 0
        With 0, y is regressed on the inputs of the same row, and `forecast` holds them constant.
        With 1, it is regressed on the inputs of the previous row.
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
        The estimated standard deviation of the noise.
    coef : numpy.ndarray
        The coefficients, in the order of `coef_names`, or one NaN if the model has none.
    intercept : float
        The constant term.

    Notes
    -----
    The model is a regression with seasonal ARIMA errors, in statsmodels' sign convention::

        w = (1 - B)^d (1 - B^s)^D (y - beta' x)
        (1 - ar B - ...)(1 - seasonal_ar B^s - ...) w[t]
            = intercept + (1 + ma B + ...)(1 + seasonal_ma B^s + ...) e[t]

    **Estimation.** Each row takes one Gauss-Newton step on the squared one-step errors (the
    recursive prediction-error method). The estimates are consistent, but on a short series they
    differ from maximum likelihood. A step is halved until the AR part is stationary and the MA part
    invertible, so difference a series that trends. The fit is not robust: an outlier affects it
    until `halflife` has discounted it. With an intercept, the first row should be within a million
    `sigma` of the rest. On overflow, the model resets.

    **Warm-up and cost.** Results start after d + p + (D + P) s + 1 rows, plus one for the intercept
    and for each input. The time per row is cubic in the number of coefficients. A long season costs
    memory but no time, except in `predict` and with `adaptive` above 1. p, q, P, Q and `exog` are
    at most 64, d and D at most 3, the season at most 1,000,000 rows, and the state at most 1 GiB.

    **Gaps.** Missing rows are imputed with forecasts, and a Kalman filter tracks the errors of
    those, which widens the intervals. This assumes that rows are missing at random. While it runs,
    a row takes up to 2.3 times as long and a snapshot is several times as large. The filter is
    exact for a season of up to 12 rows. A longer one is split into groups of 4 to 13 phases, which
    shifts the coefficients by up to 0.02 with 30% missing, and costs some accuracy in the season
    after a gap, most of all with a seasonal AR term and both kinds of differencing. The AR and MA
    terms are not updated while a gap leaves the level very uncertain. A gap of over 10,000 rows is
    shortened by whole seasons to about that length.

    **Accuracy.** ``python -m benchmarks.studies.forecasting`` gives the one-step RMSE over the
    second half of each series. river 0.28 (`SNARIMAX`, with its default regressor) also learns
    online, and statsmodels 0.15 is fitted to the first half by maximum likelihood.

    ========================= ====================== ======== ======== ===========
    Series                    Order                  streamts river    statsmodels
    ========================= ====================== ======== ======== ===========
    Airline passengers        (0, 1, 1)(0, 1, 1, 12) 13.57    13.79    14.00
    Yearly sunspots           (2, 0, 1)              18.56    24.14    18.85
    New York taxi rides (NAB) (1, 0, 1)(0, 1, 1, 48) 1,017    diverges 985.5
    ========================= ====================== ======== ======== ===========

    On six simulated models of 20,000 rows with 30% missing, every coefficient is within 0.04 of the
    truth (0.02 for statsmodels), and the 95% intervals cover 94.7% to 95.5%.

    Examples
    --------
    >>> import streamts as st
    >>> model = SARIMAX(order=(1, 0, 1))
    >>> fit = model.update_many(st.simulate.arma(50_000, ar=[0.7], ma=[0.4], seed=1))
    >>> dict(zip(model.coef_names, fit.coef[-1].round(1).tolist()))
    {'ar1': 0.7, 'ma1': 0.4}

    Exogenous inputs follow y. With ``exog_lag=0``, `low` and `high` allow for their usual change.

    >>> y = st.simulate.arma(5000, ar=[0.8], ma=[0.3], mean=20, seed=0)
    >>> cloud = st.simulate.arma(5000, seed=1)
    >>> model = SARIMAX((1, 0, 1), exog=1)
    >>> fit = model.update_many(y - 3 * cloud, cloud)
    >>> dict(zip(model.coef_names, fit.coef[-1].round(1).tolist()))
    {'ar1': 0.8, 'ma1': 0.3, 'exog1': -3.0}
    >>> model.predict(2, exog=[0.5, 1.0]).mean.shape
    (2,)
    """

    order: Sequence[int]
    seasonal_order: Sequence[Span] | None = None
    exog: int = 0
    halflife: float | None = None
    intercept: bool | None = None
    exog_lag: int = 0

    kernel = update_sarimax
    forecast_entry = sarimax_forecast_entry
    counts_rows = True
    examples = (
        {"order": (2, 0, 1)},
        {"order": (0, 1, 0), "adaptive": True},
        {"order": (1, 1, 1), "seasonal_order": (0, 1, 1, "6s"), "adaptive": 3},
        {"order": (1, 0, 0), "seasonal_order": (1, 0, 1, 4), "exog": 2, "halflife": 100},
        {"order": (0, 1, 2), "exog": 1, "exog_lag": 1, "intercept": True},
    )
    scale_free = ("coef",)

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        is_invariant = self.state.estimator.has_intercept or self.state.model.differencing_rows
        return ("coef", "sigma", "residual") if is_invariant else ()

    def new_state(self) -> SARIMAXState:
        exog = validate_integer("exog", self.exog, 0, MAX_EXOG)
        exog_lag = validate_integer("exog_lag", self.exog_lag, 0, min(exog, 1))
        order, seasonal = self._validate_orders()
        season = 1
        if any(seasonal):
            season = self.rows_in(
                "season in seasonal_order", (self.seasonal_order or ())[3], 2, MAX_SEASON
            )
        model = SARIMAModel.create(order, seasonal, season, exog)
        intercept = validate_choice("intercept", self.intercept, (None, True, False))
        has_intercept = model.differencing_rows == 0 if intercept is None else intercept
        estimator = SARIMAEstimator.create(model, has_intercept, compute_decay(self.halflife))
        corrections = create_corrections(model, estimator)
        return SARIMAXState(
            **self.create_common_fields(),
            model=model,
            estimator=estimator,
            corrections=corrections,
            forecast_corrections=corrections,
            first_update_row=model.differencing_rows + order[0] + seasonal[0] * season,
            exog_lag=exog_lag,
            origin=1 + exog,
            inputs=exog,
            input_change_variance=WeightedMean(),
        )

    @reads_state
    def predict(
        self, horizon: Span = 1, exog: Any = None, *, level: float | None = None
    ) -> Prediction:
        """Forecast the next rows, without changing the state.

        Parameters
        ----------
        horizon : int or duration, default 1
            The number of rows to forecast.
        exog : array-like, optional
            The exogenous inputs of the next `horizon` - `exog_lag` rows, with a column per input.
        level : float, optional
            The nominal coverage of the intervals. The default is the operator's `level`, which is
            the only valid value if the operator is adaptive.

        Returns
        -------
        Prediction
            The arrays `mean`, `low` and `high`, with NaN where there is no forecast yet.
        """
        if not self.exog and exog is not None and np.size(exog):
            expected = f"None, because {self!r} has no exogenous inputs (level is keyword-only)"
            raise ArgumentError("exog", expected, exog)
        means, standard_errors = self._forecast_moments(horizon)
        state = self.state
        future_inputs = _validate_future_inputs(exog, means.size - self.exog_lag, self.exog)
        inputs = np.vstack([state.inputs] * self.exog_lag + [future_inputs])
        means += (inputs - state.origin[1:] - state.model.get_latest_inputs()) @ state.model.beta
        return self._build_prediction(means, standard_errors, level)

    @property
    def coef_names(self) -> list[str]:
        """The name of each entry of the field `coef`."""
        (p, _, q), (sp, _, sq) = self._validate_orders()
        counts = {"ar": p, "ma": q, "seasonal_ar": sp, "seasonal_ma": sq, "exog": self.exog}
        return [f"{name}{i + 1}" for name, count in counts.items() for i in range(count)]

    def get_element_labels(self, field: Field, input_labels: list[Any]) -> list[str]:
        return self.coef_names or ["0"]

    def width(self, field: str) -> int:
        # An empty list is not useful as an Arrow column, so an empty `coef` holds one NaN.
        return max(len(self.coef_names), 1)

    @property
    def extra_inputs(self) -> int:
        return self.exog

    def _validate_orders(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        seasonal = (0, 0, 0, 0) if self.seasonal_order is None else self.seasonal_order
        order = _validate_order("order", self.order, "p d q")
        return order, _validate_order("seasonal_order", seasonal, "P D Q season")


def _validate_future_inputs(exog: Any, row_count: int, input_count: int) -> Matrix:
    """Return `exog` as [row, input]. A single input may be passed as a vector."""
    shape = row_count, input_count
    inputs = np.empty(0) if exog is None else as_floats("exog", exog)
    if inputs.size or math.prod(shape):
        if inputs.shape != shape and not (input_count == 1 and inputs.shape == (row_count,)):
            actual = None if exog is None else inputs.shape
            raise ArgumentError("exog", f"the future inputs, with shape {shape}", actual)
        require_complete("exog", inputs)
    return inputs.reshape(shape)


def _validate_order(name: str, order: Any, term_names: str) -> tuple[int, ...]:
    terms = term_names.split()
    if not isinstance(order, tuple | list) or len(order) != len(terms):
        raise ArgumentError(name, f"({', '.join(terms)})", order)
    limits = zip(terms, order, (MAX_DEGREE, MAX_DIFFERENCES, MAX_DEGREE), strict=False)
    return tuple(
        validate_integer(f"{term} in {name}", value, 0, maximum) for term, value, maximum in limits
    )
