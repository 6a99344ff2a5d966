"""Estimation of the nonlinear parameters: the age of a log trend and the growth of an envelope.

The path can compensate for much of an error in them, so alternating optimization would converge
slowly. Instead, as in Gauss-Newton, the derivative of the mean with respect to each parameter is
added as a linear term, whose coefficient is the next step of that parameter.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.warp.marginal import MarginalPosterior
from streamts.warp.mean_function import MAX_NONLINEAR_PARAMETER, MeanFunction

MAX_ITERATIONS, MAX_STEP_SIZE = 6, 1.0
MIN_IMPROVEMENT = 0.05  # the minimum increase in log density for a step to be accepted
FINITE_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class LinearizedMeanFunction:
    """A mean function with an extra term for its derivative in each of `parameter_names`.

    It implements only the interface that `MarginalPosterior` uses.
    """

    mean_function: MeanFunction
    coef: Vector
    parameter_names: list[str]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.mean_function, name)

    @property
    def term_count(self) -> int:
        return self.mean_function.term_count + len(self.parameter_names)

    def build_design(self, t: Any, p: Any) -> Any:
        design = self.mean_function.build_design(t, p)
        mean = np.tensordot(self.coef, design, 1)
        perturbed = (
            _apply_steps(self.mean_function, {name: FINITE_DIFFERENCE_STEP})
            for name in self.parameter_names
        )
        derivatives = [
            (mean_function.compute_mean(self.coef, t, p) - mean) / FINITE_DIFFERENCE_STEP
            for mean_function in perturbed
        ]
        return np.concatenate([design, derivatives])


def list_free_parameters(mean_function: MeanFunction, has_envelope: bool) -> list[str]:
    """Return the names of the nonlinear parameters to estimate."""
    return ["log_age"] * (mean_function.trend == "log") + ["growth"] * has_envelope


def find_joint_mode(
    marginal: MarginalPosterior, theta: Vector, has_envelope: bool
) -> tuple[MarginalPosterior, Vector]:
    """Return the density and its mode, optimized over the nonlinear parameters too."""
    parameter_names = list_free_parameters(marginal.mean_function, has_envelope)
    term_count = marginal.mean_function.term_count
    theta = marginal.find_mode(theta)
    step_slice = slice(term_count, term_count + len(parameter_names))
    for _ in range(MAX_ITERATIONS if parameter_names else 0):
        linearized: Any = LinearizedMeanFunction(
            marginal.mean_function, theta[:term_count], parameter_names
        )
        extended_mode = replace(marginal, mean_function=linearized).find_mode(
            np.insert(theta, [term_count] * len(parameter_names), 0)
        )
        damping = MAX_STEP_SIZE / max(np.abs(extended_mode[step_slice]).max(), MAX_STEP_SIZE)
        steps = dict(zip(parameter_names, damping * extended_mode[step_slice], strict=True))
        candidate = replace(marginal, mean_function=_apply_steps(marginal.mean_function, steps))
        mode = candidate.find_mode(theta + damping * (np.delete(extended_mode, step_slice) - theta))
        if (
            candidate.run_forward_pass(mode).log_density
            < marginal.run_forward_pass(theta).log_density + MIN_IMPROVEMENT
        ):
            break
        marginal, theta = candidate, mode
    return marginal, theta


def _apply_steps(mean_function: MeanFunction, steps: dict[str, float]) -> MeanFunction:
    """Return `mean_function` with `steps` added to the named parameters, within their bounds."""
    bound = MAX_NONLINEAR_PARAMETER
    values = {
        name: np.clip(getattr(mean_function, name) + step, -bound, bound)
        for name, step in steps.items()
    }
    return replace(mean_function, **values)
