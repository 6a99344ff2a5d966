"""The result of a Bayesian fit, with its convergence diagnostics."""

import logging
import math
from typing import Any

import numpy as np
lazy from arviz_stats.base import array_stats  # type: ignore[attr-defined]

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.operators.arguments import real, validate_choice, validate_integer
from streamts.warp.forecast import (
    LENGTH_RANGE,
    ParameterDraws,
    WarpForecaster,
    compute_central_interval,
)
from streamts.warp.marginal import MarginalPosterior

MAX_R_HAT, MIN_ESS = 1.05, 100

logger = logging.getLogger("streamts")


class Posterior(WarpForecaster):
    """Posterior draws of a warp regression, as returned by `WarpRegression.sample`.

    Attributes
    ----------
    draws : dict of str to numpy.ndarray
        Arrays indexed by chain and draw, the layout that ArviZ reads: `amplitude` (then
        `amplitude_1`, ...), `intercept`, `sigma_y`, `sigma_t`, and `path`, which also has a row
        axis.
    r_hat : dict of str to float
        The rank-normalized split R-hat of each estimated scalar, and of the last row of `path`.
    ess : dict of str to float
        The bulk effective sample size of the same quantities.
    converged : bool
        Whether every R-hat is below 1.05 and every effective sample size is at least 100.

    Examples
    --------
    >>> import streamts as st
    >>> from streamts.warp.simulate import warped_sine
    >>> posterior = st.WarpRegression(period=100).fit(warped_sine().y).sample(draws=200)
    >>> posterior.draws["amplitude"].shape
    (4, 200)
    """

    def __init__(
        self, marginal: MarginalPosterior, thetas: Cube, offsets: Cube, estimates_periods: bool
    ):
        mean_function, series = marginal.mean_function, marginal.series
        self._mean_function = mean_function
        self._series = series
        self._estimates_periods = estimates_periods
        coef, sigma_y, sigma_t = marginal.unpack_parameters(thetas)
        last_offsets = offsets[..., -1].flatten()
        self._parameter_draws = ParameterDraws(
            coef.reshape(last_offsets.size, -1), sigma_y.ravel(), sigma_t.ravel(), last_offsets
        )
        amplitude, *other_amplitudes = np.moveaxis(
            series.scale * mean_function.compute_amplitudes(coef), -1, 0
        )
        scalars = {
            "amplitude": amplitude,
            **{f"amplitude_{i}": other for i, other in enumerate(other_amplitudes, 1)},
            "intercept": series.center + series.scale * mean_function.compute_intercept(coef),
            "sigma_y": series.scale * sigma_y,
            "sigma_t": sigma_t,
        }
        self.draws: dict[str, Any] = {**scalars, "path": series.rows + offsets}
        if marginal.sigma_t:
            del scalars["sigma_t"]
        if series.pins[-1] < mean_function.row_count - 1:
            scalars["path"] = offsets[..., -1]
        self.r_hat = {name: compute_r_hat(draws) for name, draws in scalars.items()}
        self.ess = {name: compute_ess(draws) for name, draws in scalars.items()}
        max_r_hat, min_ess = max(self.r_hat.values()), min(self.ess.values())
        self.converged = bool(max_r_hat < MAX_R_HAT and min_ess >= MIN_ESS)
        if not self.converged:
            logger.warning(
                "the warp posterior has not converged (maximum R-hat %.2f, minimum ESS %.0f); "
                "increase draws, or fit fewer terms",
                max_r_hat,
                min_ess,
            )

    def interval(self, name: str, level: float = 0.95) -> Any:
        """Return the central credible interval of a parameter.

        Parameters
        ----------
        name : str
            A key of `draws`.
        level : float, default 0.95
            The posterior probability of the interval.

        Returns
        -------
        numpy.ndarray
            The lower and the upper bound, along the first axis.
        """
        return compute_central_interval(
            np.concatenate(self.draws[validate_choice("name", name, self.draws)]), level
        )

    def past_duration(self, start: int, length: float) -> Vector:
        """Return draws of the duration of an effect within the fitted series.

        Parameters
        ----------
        start : int
            The row at which the effect began.
        length : float
            The unwarped duration, in rows.

        Returns
        -------
        numpy.ndarray
            The warped duration in rows for each draw, or NaN if it extends past the last row.
        """
        start = validate_integer("start", start, 0, self._mean_function.row_count - 1)
        paths = np.concatenate(self.draws["path"][..., start:])
        remaining = paths[:, :1] + real("length", length, *LENGTH_RANGE) - paths
        ended_draws = np.flatnonzero((remaining <= 0).any(axis=1))
        row = (remaining[ended_draws] <= 0).argmax(axis=1)
        before, after = remaining[ended_draws, row - 1], remaining[ended_draws, row]
        durations = np.full(len(paths), np.nan)
        durations[ended_draws] = row + after / (before - after)
        return durations

    def summary(self) -> str:
        """Format the mean, 95% interval, R-hat and ESS of each estimated scalar.

        Returns
        -------
        str
            A text table with one line per parameter.
        """
        lines = [f"{'':12}{'mean':>10}{'2.5%':>10}{'97.5%':>10}{'r_hat':>8}{'ess':>7}"]
        for name in (name for name in self.r_hat if name != "path"):
            columns = "".join(f"{x:10.4g}" for x in (self.draws[name].mean(), *self.interval(name)))
            lines.append(f"{name:12}{columns}{self.r_hat[name]:8.3f}{self.ess[name]:7.0f}")
        return "\n".join(lines)

    def _sample_parameters(self, count: int, rng: np.random.Generator) -> ParameterDraws:
        indices = rng.integers(self._parameter_draws.offset.size, size=count)
        return ParameterDraws(*(part[indices] for part in self._parameter_draws))


def compute_r_hat(draws: Matrix) -> float:
    """Return the rank-normalized split R-hat of `draws`, as [chain, draw]; infinity if constant."""
    if len(draws) == 1:  # arviz-stats requires two chains, so pass the halves of a single one
        draws = draws[0, draws.size % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # the within-chain variance may be 0
        r_hat = float(array_stats.rhat(draws, method="rank"))
    return math.inf if math.isnan(r_hat) else r_hat


def compute_ess(draws: Matrix) -> float:
    """Return the bulk effective sample size of `draws`, as [chain, draw]."""
    return float(array_stats.ess(draws, method="bulk"))
