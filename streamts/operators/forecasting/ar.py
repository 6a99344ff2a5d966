"""An autoregression, refitted by least squares on every row:

y[t] = intercept + coef[0] y[t-1] + ... + coef[order-1] y[t-order] + e[t]
"""

import math
from typing import TYPE_CHECKING, Literal

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix
from streamts.kernels.compiler.simd import LANES
from streamts.kernels.regression.autoregression import LEVEL, build_difference_columns
from streamts.kernels.regression.gram import Gram
from streamts.kernels.regression.order_selection import Criterion
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.forecasting.ar_kernel import ARResult, ARState, ar_forecast_entry, update_ar
from streamts.operators.forecasting.forecaster import Forecaster, compute_decay

if TYPE_CHECKING:
    from streamts.graph.nodes import ARNode  # noqa: F401

MAX_ORDER = 256
DEFAULT_MAX_ORDER = 10
CRITERIA = {"aic": Criterion.AIC, "bic": Criterion.BIC}


class AR(Forecaster["ARNode", ARResult]):
    """An autoregression, refitted by exact least squares on every row.

    Parameters
    ----------
    order : int, "aic" or "bic"
        The number of lags, or the criterion that selects it on each row, from 0 to `max_order`.
    halflife : float, optional
        The number of observations after which a weight has halved. By default, weights are equal.
    intercept : bool, default True
        Whether the model has a constant term.
    window : int, optional
        Fit only this many latest values. It cannot be combined with `halflife`.
    min_periods : int, optional
        The number of values before the first result. The default is `window` or, without one, the
        fewest that leave a residual degree of freedom.
    max_order : int, optional
        The highest order that a criterion may select. The default is 10.
    level : float, default 0.95
        The nominal coverage of the prediction intervals.
    adaptive : bool or int, default False
        Whether interval widths adapt to the observed coverage. An integer is the number of horizons
        that adapt separately.

    Returns
    -------
    coef : numpy.ndarray
        The coefficients, lag 1 first, with zeros beyond the selected order.
    intercept : float
        The constant term.
    sigma : float
        The root of the weighted mean squared residual of the fit.
    forecast : float
        The forecast of the next row.
    low, high : float
        The bounds of its prediction interval.
    residual : float
        This row minus its one-step forecast.
    order : int
        The order of this row's fit.

    Notes
    -----
    The model is::

        y[t] = intercept + coef[0] y[t-1] + ... + coef[order-1] y[t-order] + e[t]

    The fit and its intervals equal those of statsmodels' `AutoReg`. Without `window`, results start
    after 2 `order` + 2 values, or one fewer with no intercept. They are undefined where the lags
    are constant or collinear. A row takes about order^3 / 6 operations, and `order` is at most
    256.

    A criterion fits all orders to the same rows, as statsmodels' `ar_select_order` does, so the
    warm-up and the cost are those of `max_order`. With `halflife`, it uses the effective sample
    size ``sum(w)^2 / sum(w^2)``.

    Examples
    --------
    >>> ar = AR(order=1)
    >>> fit = ar.update_many([0, 8, 12, 14, 15])
    >>> fit.coef[-1].round(9).tolist(), fit.forecast[-1].round(9).item()
    ([0.5], 15.5)
    >>> round(ar.update(16).residual, 9)
    0.5
    >>> ar.predict(3).mean.round(1).tolist()
    [16.2, 16.3, 16.4]
    """

    order: int | Literal["aic", "bic"]
    halflife: float | None = None
    intercept: bool = True
    window: int | None = None
    min_periods: int | None = None
    max_order: int | None = None

    kernel = update_ar
    forecast_entry = ar_forecast_entry
    examples = (
        {"order": 2},
        {"order": 5, "halflife": 30},
        {"order": 3, "window": 41},
        {"order": 1, "window": 20, "intercept": False, "min_periods": 6},
        {"order": 2, "halflife": 12.5, "intercept": False},
        {"order": "aic", "max_order": 4, "window": 40},
        {"order": "bic", "max_order": 3, "halflife": 50, "adaptive": True},
        {"order": 2, "adaptive": 4},
    )
    scale_free = ("coef",)

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("coef", "sigma") if self.intercept else ()

    def new_state(self) -> ARState:
        order = self.width("coef")
        intercept = validate_choice("intercept", self.intercept, (True, False))
        min_window = 2 * order + intercept + 1  # one more row than coefficients
        window = (
            None if self.window is None else validate_integer("window", self.window, min_window)
        )
        if self.min_periods is None:
            min_values = window or min_window
        else:
            min_values = validate_integer(
                "min_periods", self.min_periods, min_window, window or 2**62
            )
        rows = window - order if window else 0
        if self.halflife is not None and window:
            raise ArgumentError("halflife", "None if window is set", self.halflife)
        return ARState(
            **self.create_common_fields(),
            order=order,
            criterion=CRITERIA[self.order] if isinstance(self.order, str) else Criterion.FIXED,
            coef=order,
            first_column=not intercept,
            min_values=min_values,
            forecast=math.nan,
            gram=Gram.create(
                build_difference_columns(order - 1),
                order,
                rows,
                compute_decay(self.halflife),
                intercept,
            ),
            solution=(order + 2, LANES),
        )

    def recent(self) -> Matrix:
        return self.state.gram.history.recent(LEVEL + 1)

    def width(self, field: str) -> int:
        if isinstance(self.order, str):
            if self.order not in CRITERIA:
                raise ArgumentError("order", "an integer, 'aic' or 'bic'", self.order)
            max_order = DEFAULT_MAX_ORDER if self.max_order is None else self.max_order
            return validate_integer("max_order", max_order, 1, MAX_ORDER)
        if self.max_order is not None:
            raise ArgumentError("max_order", "None unless order is 'aic' or 'bic'", self.max_order)
        return validate_integer("order", self.order, 1, MAX_ORDER)

    @property
    def lookback(self) -> int | None:
        if self.adaptive:
            return None
        return self.window and self.window + 1  # the residual depends on the previous fit
