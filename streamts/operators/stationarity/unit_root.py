"""Lag validation and result fields that `ADF` and `Cointegration` share."""

import math
from typing import Any

from streamts.errors import ArgumentError
from streamts.kernels.jit import inline
from streamts.kernels.regression.mackinnon import MacKinnonDistribution, compute_pvalue
from streamts.operators.arguments import validate_choice, validate_integer

MAX_LAGS = 256


def resolve_max_lag(window: int, lags: int | str, max_lag: int | None, trend_terms: int) -> int:
    """Validate `lags` and `max_lag` against `window`, and return the maximum number of lags."""
    # This is statsmodels' limit. Without a trend, that limit gives an exact fit, so add one row.
    extra_rows = max(2 * trend_terms + 2, 3)
    if isinstance(lags, str):
        validate_choice("lags", lags, ("aic", "bic"))
        if max_lag is None:
            lag_count = min(compute_schwert_lags(window), max((window - extra_rows) // 2, 0))
        else:
            lag_count = validate_integer("max_lag", max_lag, 0, MAX_LAGS)
    elif max_lag is None:
        lag_count = validate_integer("lags", lags, 0, MAX_LAGS)
    else:
        raise ArgumentError("max_lag", "None unless lags is 'aic' or 'bic'", max_lag)
    min_window = 2 * lag_count + extra_rows
    if window < min_window:
        condition = f"for {lag_count} lags{' with this trend' if trend_terms else ''}"
        raise ArgumentError("window", f"at least {min_window} {condition}", window)
    return lag_count


def compute_schwert_lags(window: int) -> int:
    """Return Schwert's upper bound on the number of lags for a sample of size `window`."""
    return math.ceil(12 * (window / 100) ** 0.25)


@inline
def write_test_result(
    distribution: MacKinnonDistribution, out: Any, row: int, stat: float, lags: float
) -> None:
    if math.isnan(stat):
        out.stat[row] = out.pvalue[row] = out.lags[row] = math.nan
        out.critical_1[row] = out.critical_5[row] = out.critical_10[row] = math.nan
    else:
        critical_values = distribution.critical_values[int(lags)]
        out.stat[row] = stat
        out.pvalue[row] = compute_pvalue(distribution, stat)
        out.lags[row] = lags
        out.critical_1[row], out.critical_5[row] = critical_values[0], critical_values[1]
        out.critical_10[row] = critical_values[2]
