"""The sample autocorrelation function, with one mean m for the whole window:

acf[k] = sum of (x[t] - m) (x[t+k] - m)  /  sum of (x[t] - m)^2
"""

from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.autocorrelation import (
    append_values,
    get_acf_status,
    write_band,
    write_correlations,
)
from streamts.kernels.jit import kernel
from streamts.operators.dependence.autocorrelation_base import (
    AutocorrelationOperator,
    AutocorrelationState,
)
from streamts.operators.fields import Number, Numbers

if TYPE_CHECKING:
    from streamts.graph.nodes import ACFNode  # noqa: F401


class ACFResult(NamedTuple):
    acf: Numbers
    band: Number


@kernel
def compute_acf(state: AutocorrelationState, x: Vector, out: ACFResult) -> int:
    autocorrelation, offset = state.autocorrelation, 0
    while offset < x.size:
        row_count = append_values(autocorrelation, x[offset:])
        write_correlations(autocorrelation, row_count, out.acf[offset:])
        write_band(autocorrelation, out.band[offset : offset + row_count])
        offset += row_count
    return get_acf_status(autocorrelation, out.band[-1])


class ACF(AutocorrelationOperator["ACFNode", ACFResult]):
    """The autocorrelation function over a sliding or expanding window.

    Parameters
    ----------
    lags : int or duration
        The maximum lag.
    window : int, optional
        The number of observations in the window, more than `lags`. By default all are used.
    min_periods : int, optional
        The minimum number of observations for a result. The default is `window`, or `lags` + 1
        if `window` is None.

    Returns
    -------
    acf : numpy.ndarray
        The autocorrelations at lags 0 to `lags`.
    band : float
        1.96 / sqrt(n), the half-width of the 95% confidence band for white noise.

    Notes
    -----
    With m the mean of the window, this is the estimator of statsmodels' `acf`::

        acf[k] = sum((x[t] - m) (x[t+k] - m)) / sum((x[t] - m)^2)

    pandas' `autocorr` is instead the Pearson correlation of the series with its shifted copy. For
    2, 4, 6, 8 it is 1 at lag 1, where this estimator is 0.25.

    `lags` is at most 100,000. A row takes amortized O(`lags`) time if `window` is at least twice
    `lags`. A constant window has no autocorrelations.

    Examples
    --------
    >>> result = ACF(lags=1, window=4).update_many([2, 4, 6, 8])
    >>> result.acf[-1].tolist(), result.band[-1].round(2).item()
    ([1.0, 0.25], 0.98)
    """

    kernel = compute_acf
    level_free = scale_free = ACFResult._fields
