"""The spectral density, as the cosine transform of the autocovariances with a Bartlett taper:

    density(f) = 2 (gamma[0] + 2 sum of (1 - k / (lags + 1)) gamma[k] cos(2 pi f k))

It is one-sided and non-negative. Its integral over f from 0 to 0.5 cycles per row is the variance.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, maximum, store_masked
from streamts.kernels.correlation.autocorrelation import (
    append_values,
    get_acf_status,
    write_covariances,
)
from streamts.kernels.correlation.lagged_products import STRIDE
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.operators.dependence.autocorrelation_base import (
    AutocorrelationOperator,
    AutocorrelationState,
)
from streamts.operators.fields import Number, Numbers

if TYPE_CHECKING:
    from streamts.graph.nodes import SpectrumNode  # noqa: F401


class SpectrumResult(NamedTuple):
    density: Numbers
    period: Number


class SpectrumState(AutocorrelationState):
    weights: Shared[Matrix]  # [lag, frequency]
    gamma: Shared[Matrix]  # [row of the stride, lag]


@kernel
def compute_spectrum(state: SpectrumState, x: Vector, out: SpectrumResult) -> int:
    gamma, weights, offset = state.gamma, state.weights, 0
    while offset < x.size:
        row_count = append_values(state.autocorrelation, x[offset:])
        write_covariances(state.autocorrelation, row_count, gamma)
        for row in range(row_count):
            density = out.density[offset + row]
            for frequency in range(0, density.size, LANES):
                total = broadcast(0.0)
                for lag in range(density.size):
                    total += gamma[row, lag] * load(weights, (lag, frequency))
                store_masked(density, frequency, maximum(0.0, total))
            out.period[offset + row] = _find_dominant_period(density)
        offset += row_count
    return get_acf_status(state.autocorrelation, out.density[-1, 0])


@inline
def _find_dominant_period(density: Vector) -> float:
    """Return the period at the peak of `density`, refined by parabolic interpolation."""
    peak, last, peak_density = 0, density.size - 1, density[0]
    for i in range(1, density.size):
        if density[i] > peak_density:
            peak, peak_density = i, density[i]
    if peak == 0:
        return math.nan
    # The density is symmetric about the Nyquist frequency.
    left, right = density[peak - 1], density[peak + 1 if peak < last else peak - 1]
    return (
        2 * last / (peak + 0.5 * (right - left) / ((peak_density - left) + (peak_density - right)))
    )


class Spectrum(AutocorrelationOperator["SpectrumNode", SpectrumResult]):
    """The spectral density and the dominant period over a sliding or expanding window.

    A larger `lags` resolves longer and more closely spaced periods, with a higher variance.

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
    density : numpy.ndarray
        The spectral density at each of `frequencies`.
    period : float
        The period in rows at the peak of `density`. It is NaN if the peak is at frequency 0, as
        for a trend or a price. Difference such a series first.

    Notes
    -----
    With gamma the autocovariances, the density is the Bartlett estimate::

        density(f) = 2 (gamma[0] + 2 sum((1 - k / (lags + 1)) gamma[k] cos(2 pi f k)))

    It is non-negative, and integrates to the variance over 0 to 0.5 cycles per row. `period` is
    refined between frequencies by parabolic interpolation. White noise also has a highest point, so
    `period` alone is no evidence of a cycle.

    Set `lags` to a few times the longest period of interest, and at most 4,000. A row takes
    O(lags^2) time.

    Examples
    --------
    >>> wave = np.sin(2 * np.pi * np.arange(400) / 12.5)
    >>> Spectrum(lags=100).update_many(wave).period[-1].round(1).item()
    12.5
    """

    kernel = compute_spectrum
    lag_limit = 4_000
    level_free = SpectrumResult._fields
    scale_free = ("period",)

    @property
    def frequencies(self) -> Vector:
        """The frequency of each entry of `density`, in cycles per row."""
        return np.linspace(0, 0.5, self.max_lag + 1)

    def new_state(self) -> SpectrumState:
        autocorrelation, lags = self.create_autocorrelation(), np.arange(self.max_lag + 1)
        taper = np.where(lags, 4, 2) * (1 - lags / lags.size)
        weights = taper[:, None] * np.cos(2 * np.pi * np.outer(lags, self.frequencies))
        padded = np.pad(weights, [(0, 0), (0, -lags.size % LANES)])
        return SpectrumState(
            autocorrelation=autocorrelation, weights=padded, gamma=(STRIDE, lags.size)
        )

    def example_inputs(self, prices: Matrix) -> Matrix:
        return prices + 4.0 * (np.arange(prices.shape[1]) % 5)
