"""The base class and argument handling of the lead-lag operators."""

import math
from typing import Self

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import MAX_MAGNITUDE, Vector
from streamts.kernels.correlation.hayashi_yoshida import MAX_LAG
from streamts.kernels.correlation.price_increments import PriceIncrements
from streamts.operators.arguments import validate_choice
from streamts.operators.base import Operator


class PricePairOperator[Wired, Row](Operator[Wired, Row, Row]):
    """An operator on two asynchronous prices. Its lags are times, so rows must be evenly spaced."""

    counts_rows = True

    def copy_for_graph(self, every: int | None) -> Self:
        require_bar_length(every)
        return super().copy_for_graph(every)


def require_bar_length(every: int | None) -> int:
    if every is None:
        raise ArgumentError(
            "every", 'a duration such as "1s", as a lead is measured in bars', every
        )
    return every


def create_increments(
    operator: Operator, log: bool, max_gap: Span | float | None
) -> PriceIncrements:
    if max_gap is None:
        max_gap_rows = 0.0  # derives the limit from the mean spacing
    elif max_gap == math.inf:
        max_gap_rows = math.inf
    else:
        max_gap_rows = operator.rows_in("max_gap", max_gap)  # type: ignore[arg-type]
    return PriceIncrements.create(validate_choice("log", log, (True, False)), max_gap_rows)


def convert_max_lag(operator: Operator, max_lag: Span) -> int:
    return operator.rows_in("max_lag", max_lag, 1, MAX_LAG)


def require_log_prices(log: bool, x: Vector, y: Vector) -> None:
    if log and any(((prices >= -MAX_MAGNITUDE) & (prices < 0)).any() for prices in (x, y)):
        raise ValueError(
            "x and y must not be negative with log=True: pass prices rather than returns, or "
            "log=False for series such as spreads or log prices"
        )
