"""The sample autocovariance, with one mean m for the n values of the window:

gamma[k] = sum of (x[t] - m) (x[t+k] - m)  /  n
"""

from typing import TYPE_CHECKING

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.autocorrelation import (
    append_values,
    get_acf_status,
    write_covariances,
)
from streamts.kernels.jit import kernel
from streamts.operators.dependence.autocorrelation_base import (
    AutocorrelationOperator,
    AutocorrelationState,
)
from streamts.operators.fields import Numbers

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401


@kernel
def compute_autocovariance(state: AutocorrelationState, x: Vector, out: Numbers) -> int:
    offset = 0
    while offset < x.size:
        row_count = append_values(state.autocorrelation, x[offset:])
        write_covariances(state.autocorrelation, row_count, out[offset:])
        offset += row_count
    return get_acf_status(state.autocorrelation, out[-1, 0])


class Autocovariance(AutocorrelationOperator["Stream", Vector, Matrix]):
    """The autocovariance function, as statsmodels' `acovf`, over a sliding or expanding window.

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
    value : numpy.ndarray
        The autocovariances at lags 0 to `lags`.

    Notes
    -----
    For n values with the mean m, element k is ``sum((x[t] - m) (x[t+k] - m)) / n``. The cost and
    the limit on `lags` are those of `ACF`.

    Examples
    --------
    >>> Autocovariance(lags=1, window=4).update_many([2, 4, 6, 8])[-1].tolist()
    [5.0, 1.25]
    """

    kernel = compute_autocovariance
    level_free = ("value",)
