"""The arguments and state of the operators that are computed from autocorrelations."""

from typing import Any, ClassVar

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix
from streamts.kernels.correlation.autocorrelation import Autocorrelation
from streamts.kernels.correlation.lagged_products import MAX_LAGS
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State


class AutocorrelationState(State):
    autocorrelation: Autocorrelation

    stored_keys = {"autocorrelation": "auto"}


class AutocorrelationOperator[Wired, Row, Columns = Row](Operator[Wired, Row, Columns]):
    """Base class of statistics of lags 0 to `lags`, over a sliding or expanding window."""

    lags: Span
    window: int | None = None
    min_periods: int | None = None

    lag_limit = MAX_LAGS
    examples: ClassVar[tuple[dict[str, Any], ...]] = (
        {"lags": 5, "window": 50},
        {"lags": 9, "window": 12},
        {"lags": 16, "window": 70, "min_periods": 20},
        {"lags": 11},
    )

    def new_state(self) -> AutocorrelationState:
        return AutocorrelationState(autocorrelation=self.create_autocorrelation())

    def create_autocorrelation(self) -> Autocorrelation:
        window = 0 if self.window is None else validate_integer("window", self.window, 2)
        lags = self.max_lag
        if window and window <= lags:
            raise ArgumentError("window", f"at least {lags + 1} for {lags} lags", window)
        min_periods = (window or lags + 1) if self.min_periods is None else self.min_periods
        min_periods = validate_integer("min_periods", min_periods, lags + 1, window or 2**62)
        return Autocorrelation.create(lags, window, min_periods)

    @property
    def max_lag(self) -> int:
        """The `lags` argument as a row count."""
        return self.rows_in("lags", self.lags, 1, self.lag_limit)

    def recent(self) -> Matrix:
        return self.state.autocorrelation.history.recent()

    def width(self, field: str) -> int:
        return self.max_lag + 1

    @property
    def lookback(self) -> int | None:
        return self.window
