"""The mean function of warp regression. At row t, with warped position p = t + offset[t]:

    mean = intercept + trend(t) + envelope(t) * (cycles(p) + covariates(p))

It is linear in its coefficients, which are ordered: a sine and a cosine for each harmonic of each
cycle, one for each covariate, one for the trend, and the intercept.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector, as_floats, as_vector, require_complete

PEAK_GRID_SIZE = 720
MAX_NONLINEAR_PARAMETER = 5.0  # the bound on the magnitudes of `log_age` and `growth`


def interpolate_series(x: Any, path: Any) -> Any:
    """Interpolate `x` linearly at the positions `path`, with constant extrapolation.

    >>> interpolate_series([0, 10, 30], [0.5, 1.25, 7]).tolist()
    [5.0, 15.0, 30.0]
    """
    x = as_vector("x", x)
    return np.interp(path, np.arange(x.size), x)


def validate_covariates(x: Any, row_count: int) -> Matrix:
    """Validate that `x` covers `row_count` rows, and return it as [covariate, row]."""
    if x is None:
        return np.empty((0, row_count))
    x = as_floats("x", x)
    if x.ndim not in (1, 2) or len(x) < row_count:
        raise ArgumentError("x", f"of shape (n,) or (n, k) with n >= {row_count}", x.shape)
    require_complete("x", x)
    columns = x.reshape(len(x), -1).T.copy()
    if (np.ptp(columns[:, :row_count], axis=1) == 0).any():
        raise ValueError("x must not have a constant column: its coefficient is unidentifiable")
    return columns


@dataclass(frozen=True)
class MeanFunction:
    row_count: int  # of the fitted series
    x: Matrix  # [covariate, row]
    periods: tuple[float, ...] = ()
    harmonics: tuple[int, ...] = ()  # the harmonic count of each cycle
    trend: str | None = None
    log_age: float = 0.0  # the log of a log trend's age at row 0, in series lengths
    growth: float = 0.0  # the change in the log of the envelope over the series

    @functools.cached_property
    def frequencies(self) -> Vector:
        """The angular frequency of each harmonic, in radians per row."""
        cycles = zip(self.periods, self.harmonics, strict=False)
        return np.array([math.tau * (k + 1) / period for period, n in cycles for k in range(n)])

    @property
    def term_count(self) -> int:
        return 2 * self.frequencies.size + len(self.x) + bool(self.trend) + 1

    @functools.cached_property
    def timescale(self) -> float:
        """The shortest period, counting each covariate as a sine of equal RMS slope and sd."""
        differences = np.diff(self._standardized_x[:, : self.row_count])
        rms_slopes = np.sqrt(np.mean(differences**2, axis=1))
        return float(min(self.row_count, *self.periods, *(math.tau / rms_slopes)))

    def build_design(self, t: Any, p: Any) -> Any:
        """Return the terms at rows `t` and positions `p`, stacked along a new first axis."""
        design = np.empty((self.term_count, *np.shape(p)))
        for i, term in enumerate(self._generate_terms(t, p)):
            design[i] = term
        return design

    def compute_mean(self, coef: Any, t: Any, p: Any) -> Any:
        """Return the mean at `t` and `p`. `coef` is one vector, or one for each row of `p`."""
        return sum(coef[..., i, None] * term for i, term in enumerate(self._generate_terms(t, p)))

    def compute_slope(self, coef: Vector, t: Vector, p: Vector) -> Vector:
        """Return the derivative of the mean with respect to `p`."""
        phasors, other_coef = self._split_coefficients(coef)
        slope = (1j * phasors * self.frequencies @ np.exp(1j * np.outer(self.frequencies, p))).imag
        for weight, x in zip(other_coef, self._standardized_x, strict=False):
            differences = np.diff(x, prepend=x[0], append=x[-1])
            slope = slope + weight * differences[np.clip(np.floor(p) + 1, 0, x.size).astype(int)]
        return slope * self._compute_envelope(t)

    def compute_amplitudes(self, coef: Any) -> Any:
        """Return each cycle's fundamental amplitude, then each covariate's coefficient.

        Both `coef` and the result have their elements along the last axis.
        """
        phasors, other_coef = self._split_coefficients(coef)
        slopes = other_coef[..., : len(self.x)] / self._x_scale
        return np.concatenate(
            [np.abs(phasors[..., self._fundamental_indices[:-1]]), slopes], axis=-1
        )

    def compute_phases(self, coef: Vector) -> Vector:
        """Return the phase of each cycle's fundamental, in radians."""
        return np.angle(self._split_coefficients(coef)[0][self._fundamental_indices[:-1]])

    def compute_intercept(self, coef: Any) -> Any:
        """Return the intercept for uncentered covariates."""
        slopes = self.compute_amplitudes(coef)[..., len(self.periods) :]
        return coef[..., -1] - slopes @ self._x_center

    def find_peak_position(self, coef: Matrix, cycle: int) -> Vector:
        """Return the position of the maximum of `cycle`, for each row of `coef`."""
        cycle_harmonics = slice(*self._fundamental_indices[cycle : cycle + 2])
        positions = np.arange(PEAK_GRID_SIZE) * self.periods[cycle] / PEAK_GRID_SIZE
        waves = np.exp(1j * np.outer(self.frequencies[cycle_harmonics], positions))
        phasors = self._split_coefficients(coef)[0][:, cycle_harmonics]
        return positions[(phasors @ waves).imag.argmax(axis=1)]

    def perturb_coefficients(self, coef: Vector, deviations: Any) -> tuple[Any, Any]:
        """Add `deviations` to `coef`, applying their phase component as a rotation.

        The path can compensate for a common shift of all cycles, so the posterior of the
        coefficients is concentrated on an arc, which a normal distribution fits poorly. Return the
        new coefficients and the Jacobian determinant, which is 0 outside the region where the map
        is injective.
        """
        if not self.periods:
            return coef + deviations, np.ones(deviations.shape[:-1])
        phasors, other_coef = self._split_coefficients(coef)
        phasor_deviations, other_deviations = self._split_coefficients(deviations)
        dominant = np.abs(phasors).argmax()
        relative_change = phasor_deviations[..., dominant] / phasors[dominant]
        rotations = (
            1j * relative_change.imag[..., None] * self.frequencies / self.frequencies[dominant]
        )
        rotated = (phasors + phasor_deviations - rotations * phasors) * np.exp(rotations)
        is_injective = np.abs(relative_change.imag) < math.pi
        jacobian = np.maximum(1 + relative_change.real, 0) * is_injective
        perturbed = np.concatenate([rotated.view(float), other_coef + other_deviations], axis=-1)
        return perturbed, jacobian

    def _generate_terms(self, t: Any, p: Any) -> Iterator[Any]:
        envelope = self._compute_envelope(t)
        for frequency in self.frequencies:
            yield envelope * np.sin(frequency * p)
            yield envelope * np.cos(frequency * p)
        for x in self._standardized_x:
            yield envelope * interpolate_series(x, p)
        if self.trend == "linear":
            yield t / self.row_count
        elif self.trend == "log":
            inverse_age = math.exp(-self.log_age)
            yield np.log1p(inverse_age * t / self.row_count) / math.log1p(inverse_age)
        yield 1.0

    def _compute_envelope(self, t: Any) -> Any:
        return np.exp(self.growth * (t / (self.row_count - 1) - 1))

    def _split_coefficients(self, coef: Any) -> tuple[Any, Any]:
        """Return each harmonic's phasor, amplitude * exp(i * phase), and the rest of `coef`."""
        end = 2 * self.frequencies.size
        return coef[..., 0:end:2] + 1j * coef[..., 1:end:2], coef[..., end:]

    @property
    def _fundamental_indices(self) -> Any:
        return np.cumsum([0, *self.harmonics[: len(self.periods)]])

    @property
    def _x_center(self) -> Vector:
        return self.x[:, : self.row_count].mean(axis=1)

    @property
    def _x_scale(self) -> Vector:
        return self.x[:, : self.row_count].std(axis=1)

    @functools.cached_property
    def _standardized_x(self) -> Matrix:
        return (self.x - self._x_center[:, None]) / self._x_scale[:, None]
