"""The partial autocorrelation: at lag k, the last coefficient of the Yule-Walker fit of order k.

The Durbin-Levinson recursion computes the fit of order k from the fit of order k - 1.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, Lanes, broadcast, load, store, where
from streamts.kernels.correlation.autocorrelation import (
    COUNT,
    append_values,
    get_acf_status,
    write_band,
    write_correlations,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.operators.arguments import validate_choice
from streamts.operators.dependence.autocorrelation_base import (
    AutocorrelationOperator,
    AutocorrelationState,
)
from streamts.operators.fields import Number, Numbers

if TYPE_CHECKING:
    from streamts.graph.nodes import PACFNode  # noqa: F401


class PACFResult(NamedTuple):
    pacf: Numbers
    band: Number


class PACFState(AutocorrelationState):
    adjusted: int
    acf: Shared[Matrix]  # [lag, lane]
    coefficients: Shared[Matrix]  # [lag, lane]
    pacf: Shared[Matrix]  # [lag, lane]


@kernel
def compute_pacf(state: PACFState, x: Vector, out: PACFResult) -> int:
    autocorrelation, acf, pacf, offset = state.autocorrelation, state.acf, state.pacf, 0
    while offset < x.size:
        row_count = append_values(autocorrelation, x[offset:])
        results = out.pacf[offset : offset + row_count]
        write_correlations(autocorrelation, row_count, results)
        write_band(autocorrelation, out.band[offset : offset + row_count])
        # The recursion is sequential over lags, so it is vectorized over rows, one per lane.
        for first in range(0, row_count, LANES):
            rows = results[first : first + LANES]
            for row in range(len(rows)):
                for lag in range(len(acf)):
                    acf[lag, row] = rows[row, lag]
            _run_durbin_levinson(state, load(autocorrelation.row_stats, (COUNT, first)))
            for row in range(len(rows)):
                for lag in range(1, len(acf)):
                    rows[row, lag] = pacf[lag, row]
        offset += row_count
    return get_acf_status(autocorrelation, out.band[-1])


@inline
def _run_durbin_levinson(state: PACFState, n: Lanes) -> None:
    """Fill `state.pacf` from `state.acf`. `n` is the number of observations in each lane."""
    acf, phi, variance = state.acf, state.coefficients, broadcast(1.0)
    for order in range(1, len(acf)):
        numerator = load(acf, (order, 0))
        if state.adjusted:
            numerator *= n / (n - order)
            store(acf, (order, 0), numerator)
        for lag in range(1, order):
            numerator -= load(phi, (lag, 0)) * load(acf, (order - lag, 0))
        reflection = where(abs(variance) > 0.0, numerator / variance, math.nan)
        for lag in range(1, order // 2 + 1):
            low, high = load(phi, (lag, 0)), load(phi, (order - lag, 0))
            store(phi, (lag, 0), low - reflection * high)
            store(phi, (order - lag, 0), high - reflection * low)
        store(phi, (order, 0), reflection)
        store(state.pacf, (order, 0), reflection)
        variance -= reflection * numerator


class PACF(AutocorrelationOperator["PACFNode", PACFResult]):
    """The partial autocorrelation function over a sliding or expanding window.

    For an AR(p) process, it is zero at lags above p. By default it equals statsmodels'
    `pacf(method="ywm")`, which is always in [-1, 1].

    Parameters
    ----------
    lags : int or duration
        The maximum lag.
    window : int, optional
        The number of observations in the window, more than `lags`. By default all are used.
    min_periods : int, optional
        The minimum number of observations for a result. The default is `window`, or `lags` + 1
        if `window` is None.
    adjusted : bool, default False
        Divide the autocovariance at lag k by n - k instead of n, as statsmodels does by default.
        The result can then be outside [-1, 1].

    Returns
    -------
    pacf : numpy.ndarray
        The partial autocorrelations at lags 0 to `lags`.
    band : float
        1.96 / sqrt(n), the half-width of the 95% confidence band for white noise.

    Notes
    -----
    Element k is the last coefficient of the Yule-Walker fit of order k. `lags` is at most 2,000,
    and a row takes O(lags^2) time.

    Examples
    --------
    >>> PACF(lags=2, window=4).update_many([2, 4, 6, 8]).pacf[-1].round(4).tolist()
    [1.0, 0.25, -0.3867]
    """

    adjusted: bool = False

    kernel = compute_pacf
    lag_limit = 2_000
    examples = (*AutocorrelationOperator.examples, {"lags": 4, "window": 60, "adjusted": True})
    level_free = scale_free = PACFResult._fields

    def new_state(self) -> PACFState:
        shape = self.max_lag + 1, LANES
        return PACFState(
            autocorrelation=self.create_autocorrelation(),
            adjusted=validate_choice("adjusted", self.adjusted, (True, False)),
            acf=shape,
            coefficients=shape,
            pacf=shape,
        )
