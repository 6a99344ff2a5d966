"""Adapters from streamts operators to river estimators, and from river estimators to operators."""

import copy
import math
import pickle
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts import extras
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_choice
from streamts.operators.base import Operator
from streamts.operators.forecasting.forecaster import Forecaster
from streamts.operators.forecasting.sarimax.operator import SARIMAX
from streamts.operators.python_api import as_number
from streamts.operators.python_node import PythonNode

if not TYPE_CHECKING:
    extras.import_optional("river", "river")

from river import base, stats, time_series

Features = Mapping[Any, Any] | None


def to_river(
    operator: Operator, field: str | None = None, features: Sequence[Hashable] = ()
) -> Any:
    """Wrap a copy of `operator` as a river forecaster, drift detector or statistic.

    Parameters
    ----------
    operator : Operator
        The operator to copy. Its windows, lags and seasons must be row counts.
    field : str, optional
        The result field to expose. If it is set, the estimator is a statistic.
    features : sequence of hashable, default ()
        For a forecaster, the keys in river's `x` of the exogenous inputs, in order.

    Returns
    -------
    estimator
        Without `field`, a forecaster for a forecaster and a drift detector for an operator with
        events. Otherwise a univariate or bivariate statistic. Its attribute `running` is the copy
        that it updates.

    Notes
    -----
    `get` returns None where the result is undefined. While there is no forecast, `forecast` returns
    the latest value, or 0 before any. A row that lacks one of `features` is missing. `clone` starts
    again from `operator` as it was given.

    Examples
    --------
    >>> import streamts as st
    >>> mean = to_river(st.RollingMean(2))
    >>> for x in 1, 2, 4:
    ...     mean.update(x)
    >>> mean.get()
    3.0
    """
    if not isinstance(operator, Operator):
        raise TypeError(f"operator must be an Operator instance, such as AR(2), got {operator!r}")
    operator.state  # noqa: B018 (rejects a duration argument, because river has no clock)
    if field is None and isinstance(operator, Forecaster):
        return ForecasterAdapter(operator, features)
    if features:
        raise ArgumentError(
            "features", f"empty unless {operator!r} is used as a forecaster", features
        )
    if field is None and operator.has_events:
        return DriftDetectorAdapter(operator)
    return (BivariateAdapter if operator.arity == 2 else UnivariateAdapter)(operator, field)


def from_river(
    estimator: Any, features: Sequence[Hashable] = (), allow_pickle: bool = False
) -> PythonNode:
    """Wrap a river statistic, forecaster or drift detector as an operator.

    Parameters
    ----------
    estimator : object
        The river estimator. It is updated in place, not copied.
    features : sequence of hashable, default ()
        For a forecaster, the keys in river's `x` of the inputs that follow y.
    allow_pickle : bool, default False
        Whether to allow snapshots. They use pickle, so restoring one can run arbitrary code.

    Returns
    -------
    PythonNode
        An operator whose result is a statistic's value, a forecaster's `forecast`, or a drift
        detector's `fired` and `warning`.

    Notes
    -----
    A statistic must return one number, and may be wrapped in `utils.Rolling`. A forecaster predicts
    the next row from the current features. Missing rows never reach the estimator.

    Examples
    --------
    >>> from river import stats
    >>> from_river(stats.Max()).update_many([1, 5, None, 2]).tolist()
    [1.0, 5.0, nan, 5.0]
    """
    node: _RiverNode
    if isinstance(estimator, time_series.base.Forecaster):
        node = _ForecasterNode(estimator, _validate_features(features))
        input_count = 1 + len(features)
    elif features:
        expected = f"empty, because {type(estimator).__name__} is not a forecaster"
        raise ArgumentError("features", expected, features)
    elif isinstance(estimator, base.DriftDetector | base.BinaryDriftDetector):
        node, input_count = _DetectorNode(estimator), 1
    elif isinstance(statistic := getattr(estimator, "obj", estimator), stats.base.Statistic):
        # river's `utils.Rolling` stores the wrapped statistic in `obj`.
        node = _StatisticNode(estimator)
        input_count = 1 + isinstance(statistic, stats.base.Bivariate)
    else:
        raise TypeError(
            f"estimator must be a river statistic, forecaster or drift detector, got {estimator!r}"
        )
    return PythonNode(_PicklingNode(node) if allow_pickle else node, input_count)


def _validate_features(features: Sequence[Hashable]) -> Sequence[Hashable]:
    if isinstance(features, str):  # each character would be treated as a key
        raise TypeError(
            f"features must be a list of keys, such as [{features!r}], got {features!r}"
        )
    return features


# Operators as river estimators. `operator` is never updated, so river's `clone` resets the state.


class _StatisticAdapter:
    def __init__(self, operator: Operator, field: str | None = None) -> None:
        operator.require_inputs(2 if isinstance(self, BivariateAdapter) else 1)
        names = [field.name for field in operator.fields]
        if field is not None or operator.result_type:
            validate_choice("field", field, names)
        self.operator, self.field = operator, field
        self.running = copy.deepcopy(operator)
        self._result: Any = None

    def get(self) -> Any:
        """Return the result of the latest row, or None if it is undefined."""
        if self._result is None:
            return None
        value = getattr(self._result, self.field or "", self._result)
        return None if isinstance(value, float) and math.isnan(value) else value

    def __repr__(self) -> str:
        return f"{self.operator!r}{f'.{self.field}' if self.field else ''}: {self.get()}"


class UnivariateAdapter(_StatisticAdapter, stats.base.Univariate):
    """An operator with one input as a river statistic. `field` selects a result field."""

    def update(self, x: float) -> None:
        self._result = self.running.update(x)

    @property
    def name(self) -> str:
        return "_".join(filter(None, [type(self.operator).__name__.lower(), self.field]))


class BivariateAdapter(_StatisticAdapter, stats.base.Bivariate):
    """An operator with two inputs as a river statistic. `field` selects a result field."""

    def update(self, x: float, y: float) -> None:
        self._result = self.running.update(x, y)


class ForecasterAdapter(time_series.base.Forecaster):
    """A river forecaster. `features` are the keys in river's `x` of the exogenous inputs."""

    def __init__(self, operator: Forecaster, features: Sequence[Hashable] = ()) -> None:
        if len(_validate_features(features)) != operator.arity - 1:
            expected = f"the keys of the {operator.arity - 1} exogenous input(s) of {operator!r}"
            raise ArgumentError("features", expected, features)
        self.operator, self.features = operator, list(features)
        self.running = copy.deepcopy(operator)
        self._latest_value = 0.0

    @classmethod
    def _unit_test_params(cls) -> Any:
        yield {"operator": SARIMAX((1, 0, 0))}

    def learn_one(self, y: float, x: Features = None) -> None:
        self.running.update(y, *self._get_inputs(x))
        if math.isfinite(number := as_number(y)):
            self._latest_value = number

    def forecast(self, horizon: int, xs: Sequence[Features] | None = None) -> list[float]:
        """Return the next `horizon` forecasts, given the future features `xs`.

        An undefined forecast is replaced by the latest value, because a NaN would make a river
        metric NaN permanently.
        """
        if xs is not None and len(xs) != horizon:
            raise ValueError(f"xs must have horizon={horizon} entries, got {len(xs)}")
        if isinstance(self.running, SARIMAX) and self.features:
            future_features = list(xs or [None] * horizon)[: horizon - self.running.exog_lag]
            prediction = self.running.predict(
                horizon, [self._get_inputs(x) for x in future_features]
            )
        else:
            prediction = self.running.predict(horizon)
        return [
            self._latest_value if math.isnan(mean) else mean for mean in prediction.mean.tolist()
        ]

    def _get_inputs(self, x: Features) -> list[Any]:
        return [(x or {}).get(name) for name in self.features]


class DriftDetectorAdapter(base.DriftDetector):
    """An operator with events as a river drift detector. With two inputs, `x` is a pair."""

    def __init__(self, operator: Operator) -> None:
        if not operator.has_events:
            raise TypeError(f"operator must have the result field `fired`, got {operator!r}")
        super().__init__()
        self.operator = operator
        self.running = copy.deepcopy(operator)
        self.result: Any = None
        """The result of the latest row."""

    def update(self, x: Any) -> None:
        self.result = self.running.update(*(x if hasattr(x, "__len__") else [x]))
        self._drift_detected = self.result.fired


# river estimators as operators. Snapshots pickle the attributes of a `_RiverNode` by name.


class RiverDriftResult(NamedTuple):
    fired: bool
    warning: bool


class RiverForecastResult(NamedTuple):
    forecast: float


class _RiverNode:
    def __init__(self, estimator: Any, features: Sequence[Hashable] = ()) -> None:
        self.estimator, self.features = estimator, features
        self.__name__ = f"river.{type(estimator).__name__}"  # used in errors and snapshots


class _StatisticNode(_RiverNode):
    def update(self, *values: float) -> float | None:
        self.estimator.update(*values)
        return self.estimator.get()


class _DetectorNode(_RiverNode):
    def update(self, x: float) -> RiverDriftResult:
        detector = self.estimator
        detector.update(bool(x) if isinstance(detector, base.BinaryDriftDetector) else x)
        return RiverDriftResult(
            detector.drift_detected, getattr(detector, "warning_detected", False)
        )


class _ForecasterNode(_RiverNode):
    has_forecast = False

    def update(self, y: float, *inputs: float) -> RiverForecastResult:
        x = dict(zip(self.features, inputs, strict=True)) or None
        self.estimator.learn_one(y, x)
        try:
            forecast = self.estimator.forecast(1, [x] if x else None)[0]
        except IndexError:  # river's forecasters raise this while they are warming up
            if self.has_forecast:
                raise
            return RiverForecastResult(math.nan)
        self.has_forecast = True
        return RiverForecastResult(forecast)


class _PicklingNode:
    def __init__(self, node: Any) -> None:
        self.node, self.update, self.__name__ = node, node.update, node.__name__

    def snapshot(self) -> bytes:
        return pickle.dumps(vars(self.node))

    def restore(self, data: bytes) -> None:
        vars(self.node).update(pickle.loads(data))
