"""The Ljung-Box test of whether a series is uncorrelated at all lags from 1 to `lags`:

    Q = n (n + 2) sum of acf[k]^2 / (n - k)

For white noise, Q is chi-squared with `lags` - `model_df` degrees of freedom.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import LANES, broadcast, iota, load_masked, where
from streamts.kernels.correlation.autocorrelation import (
    COUNT,
    append_values,
    get_acf_status,
    write_correlations,
)
from streamts.kernels.correlation.lagged_products import STRIDE
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.operators.arguments import validate_integer
from streamts.operators.dependence.autocorrelation_base import (
    AutocorrelationOperator,
    AutocorrelationState,
)
from streamts.operators.fields import Number

if TYPE_CHECKING:
    from streamts.graph.nodes import LjungBoxNode  # noqa: F401


class LjungBoxResult(NamedTuple):
    stat: Number
    pvalue: Number


class LjungBoxState(AutocorrelationState):
    df: int  # degrees of freedom
    acf: Shared[Matrix]  # [row of the stride, lag]


@kernel
def compute_ljung_box(state: LjungBoxState, x: Vector, out: LjungBoxResult) -> int:
    autocorrelation, acf, offset = state.autocorrelation, state.acf, 0
    while offset < x.size:
        row_count = append_values(autocorrelation, x[offset:])
        write_correlations(autocorrelation, row_count, acf)
        for row in range(row_count):
            n, total = autocorrelation.row_stats[COUNT, row], broadcast(0.0)
            for lag in range(1, acf.shape[1], LANES):
                value, lags = load_masked(acf, (row, lag), 0.0), iota(lag)
                total += where(lags < acf.shape[1], value * value / (n - lags), 0.0)
            out.stat[offset + row] = n * (n + 2) * reduce_sum(total)
        offset += row_count
    for row in range(x.size):
        out.pvalue[row] = _compute_chi2_tail(out.stat[row], state.df)
    return get_acf_status(autocorrelation, out.stat[-1])


@inline
def _compute_chi2_tail(stat: float, df: int) -> float:
    """Return the chi-squared survival function at `stat`, as a series of `df` // 2 terms."""
    term, tail = math.exp(-stat / 2), 0.0
    if df % 2:
        term, tail = term * math.sqrt(2 * stat / math.pi), math.erfc(math.sqrt(stat / 2))
    for divisor in range(2 + df % 2, df + 1, 2):
        tail += term
        term *= stat / divisor
    return 1.0 if tail > 1.0 else tail


class LjungBox(AutocorrelationOperator["LjungBoxNode", LjungBoxResult]):
    """The Ljung-Box test for autocorrelation, as statsmodels' `acorr_ljungbox`.

    On absolute returns, it tests for volatility clustering.

    Parameters
    ----------
    lags : int or duration
        The maximum lag.
    window : int, optional
        The number of observations in the window, more than `lags`. By default all are used.
    min_periods : int, optional
        The minimum number of observations for a result. The default is `window`, or `lags` + 1
        if `window` is None.
    model_df : int, default 0
        The degrees of freedom of a fitted model: p + q for the residuals of an ARMA(p, q).

    Returns
    -------
    stat : float
        The Q statistic.
    pvalue : float
        The p-value under the null hypothesis of no autocorrelation at lags 1 to `lags`.

    Notes
    -----
    The statistic is ``n (n + 2) sum(acf[k]^2 / (n - k))``, which for white noise is chi-squared
    with `lags` - `model_df` degrees of freedom. `lags` is at most 500, and a row takes O(`lags`)
    time.

    Examples
    --------
    >>> result = LjungBox(lags=2).update_many([1, -1] * 10)
    >>> result.stat[-1].round(2).item(), result.pvalue[-1].round(6).item()
    (40.7, 0.0)
    """

    model_df: int = 0

    kernel = compute_ljung_box
    lag_limit = 500  # with more lags, exp(-stat / 2) underflows for non-negligible p-values
    examples = (*AutocorrelationOperator.examples, {"lags": 4, "window": 9, "model_df": 3})
    level_free = scale_free = LjungBoxResult._fields

    def new_state(self) -> LjungBoxState:
        lags = self.max_lag
        return LjungBoxState(
            autocorrelation=self.create_autocorrelation(),
            df=lags - validate_integer("model_df", self.model_df, 0, lags - 1),
            acf=(STRIDE, lags + 1),
        )
