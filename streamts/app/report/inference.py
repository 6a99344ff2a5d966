"""Confidence intervals and tests robust to heavy tails, volatility clustering and multiplicity."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from streamts.kernels.arrays import Vector
from streamts.operators.leadlag.peak import INTERVAL_Z_SCORE, SIGNIFICANCE_LEVEL
from streamts.operators.leadlag.tick_result import TickLeadLagResult

CRITICAL_Z = -float(special.ndtri(SIGNIFICANCE_LEVEL / 2))  # two-sided
MAX_ABS_CORRELATION = 1 - 1e-12  # keeps the Fisher transform finite
MIN_PVALUE = 1e-300
MIN_T_TEST_SIZE = 10


class CorrelationEstimate(NamedTuple):
    value: float
    low: float
    high: float
    pvalue: float
    sample_size: int


def compute_correlation_interval(corr: float, x: Vector, y: Vector) -> CorrelationEstimate:
    """Compute the confidence interval and p-value of `corr`, the correlation of `x` and `y`.

    The Fisher z interval uses the larger of the classical and the Newey-West standard errors.
    """
    if math.isnan(corr):
        return CorrelationEstimate(corr, math.nan, math.nan, math.nan, x.size)
    x, y = standardize_values(x), standardize_values(y)
    clipped = min(max(corr, -MAX_ABS_CORRELATION), MAX_ABS_CORRELATION)
    influence = (x * y - corr * (x * x + y * y) / 2) / (1 - clipped**2)
    error = math.sqrt(max(_estimate_long_run_variance(influence) / x.size, 1 / (x.size - 3)))
    z = math.atanh(clipped)
    low, high = math.tanh(z - CRITICAL_Z * error), math.tanh(z + CRITICAL_Z * error)
    return CorrelationEstimate(corr, low, high, 2 * float(special.ndtr(-abs(z) / error)), x.size)


def compute_acf_standard_errors(x: Vector, lags: int) -> Vector:
    """Compute heteroskedasticity-robust standard errors of the ACF of `x` at lags 1 to `lags`.

    The null hypothesis is that the signs of `x` are unpredictable. The classical 1 / sqrt(n) is
    too small under volatility clustering, and is used only as a lower bound.
    """
    squares = standardize_values(x) ** 2
    products = np.array([squares[lag:] @ squares[:-lag] for lag in range(1, lags + 1)])
    return np.sqrt(np.maximum(products, x.size)) / x.size


def compute_portmanteau_pvalue(z_scores: Vector) -> float:
    """Return the chi-squared p-value for the hypothesis that all `z_scores` are standard normal."""
    return float(special.chdtrc(z_scores.size, z_scores @ z_scores))


def compute_peak_excess_pvalue(lead: TickLeadLagResult, lag_count: int) -> float:
    """Test whether the peak correlation of `lead`, among `lag_count` lags, exceeds that at lag 0.

    The two estimation errors are assumed independent. That suits a short sample, but is
    conservative for sparse ticks, where the errors at nearby lags are correlated.
    """
    peak_z = -float(special.ndtri(max(lead.pvalue, MIN_PVALUE) / lag_count / 2))
    return float(special.ndtr(-peak_z * (1 - abs(lead.instant_corr / lead.corr)) / math.sqrt(2)))


def compute_interval_pvalue(lead: TickLeadLagResult) -> float:
    """Test for a lead of 0 on exact timestamps, by extrapolating from the interval's nearer bound.

    At a distance d from the peak, the correlation falls in proportion to d, and the error of that
    difference grows with sqrt(d). So the z-score, which is known at the bound, grows with sqrt(d).
    """
    margin = abs(lead.seconds) - min(abs(lead.low_seconds), abs(lead.high_seconds))
    ratio = abs(lead.seconds) / margin if margin > 0 else math.inf
    return 2 * float(special.ndtr(-INTERVAL_Z_SCORE * math.sqrt(ratio)))


def compute_t_test_pvalue(values: Vector) -> float:
    """Return the one-sided t-test p-value for a positive mean of the finite `values`."""
    values = values[np.isfinite(values)]
    if values.size < MIN_T_TEST_SIZE or not (deviation := values.std(ddof=1)):
        return 1.0
    return float(special.stdtr(values.size - 1, -values.mean() / deviation * values.size**0.5))


def adjust_holm(pvalues: list[float]) -> list[float]:
    """Adjust `pvalues` by the Holm method, which controls the family-wise error rate.

    >>> adjust_holm([0.04, 0.01, 0.5])
    [0.08, 0.03, 0.5]
    """
    adjusted = np.nan_to_num(pvalues, nan=1.0)
    order = adjusted.argsort()
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(order.size, 0, -1))
    return np.minimum(adjusted, 1.0).tolist()


def standardize_values(x: Vector) -> Vector:
    centered = x - x.mean()
    return centered / (centered.std() or 1.0)


def _estimate_long_run_variance(x: Vector) -> float:
    """Return the Newey-West estimate for `x`, with the Bartlett kernel."""
    x, bandwidth = x - x.mean(), math.ceil(4 * (x.size / 100) ** (2 / 9))
    lagged_sum = sum(
        (1 - lag / (bandwidth + 1)) * (x[lag:] @ x[:-lag]) for lag in range(1, bandwidth + 1)
    )
    return float(x @ x + 2 * lagged_sum) / x.size
