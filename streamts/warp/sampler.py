"""Metropolis-Hastings on the marginal posterior, with a path sampled for each draw.

After marginalizing over the path there are few parameters, and their posterior is nearly normal.
Most proposals are therefore independent draws from a t distribution that is fitted during warm-up.
The rest are random-walk proposals, which let a chain leave a region where the t density is too low.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.warp.marginal import ForwardPass, MarginalPosterior

DEGREES_OF_FREEDOM = 7  # of the t proposal
RANDOM_WALK_INTERVAL = 4
WARM_UP_ROUNDS, WARM_UP_DRAWS = 2, 60  # draws per round and parameter


class ChainState(NamedTuple):
    deviation: Vector  # from the mode, before `MeanFunction.perturb_coefficients`
    theta: Vector
    log_density: float
    forward_pass: ForwardPass


@dataclass
class MetropolisSampler:
    marginal: MarginalPosterior
    mode: Vector
    covariance: Matrix
    rng: np.random.Generator

    def sample_chains(self, chain_count: int, draw_count: int) -> tuple[Cube, Cube]:
        """Adapt the proposal, and return `theta` and the offsets, indexed by chain and draw."""
        center, covariance = np.zeros(self.mode.size), self.covariance
        for _ in range(WARM_UP_ROUNDS):
            chain = self._run_chain(center, covariance, WARM_UP_DRAWS * center.size)
            deviations = np.array([state.deviation for state in chain])
            center = deviations.mean(axis=0)
            covariance = 0.75 * np.cov(deviations.T) + 0.25 * covariance
        thetas = np.empty((chain_count, draw_count, center.size))
        offsets = np.empty((chain_count, draw_count, self.marginal.mean_function.row_count))
        for i in range(chain_count):
            for j, state in enumerate(self._run_chain(center, covariance, draw_count)):
                thetas[i, j] = state.theta
                offsets[i, j] = self.marginal.sample_offsets(state.forward_pass, self.rng)
        return thetas, offsets

    def _run_chain(
        self, center: Vector, covariance: Matrix, draw_count: int
    ) -> Iterator[ChainState]:
        """Yield `draw_count` states of one chain, after its burn-in.

        The initial state is overdispersed by a factor of 2, so that R-hat can detect poor mixing.
        """
        dimension, rng, burn_in = center.size, self.rng, 10 * center.size
        cholesky_factor = np.linalg.cholesky(covariance)

        def compute_log_proposal(z: Vector) -> float:
            return -0.5 * (DEGREES_OF_FREEDOM + dimension) * math.log1p(z @ z / DEGREES_OF_FREEDOM)

        z = 2 * rng.standard_normal(dimension)
        state = self._evaluate_state(center + cholesky_factor @ z)
        for i in range(-burn_in, draw_count):
            normal = rng.standard_normal(dimension)
            if i % RANDOM_WALK_INTERVAL:
                proposed_z = normal * math.sqrt(
                    DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM)
                )
                hastings_correction = compute_log_proposal(z) - compute_log_proposal(proposed_z)
            else:
                proposed_z, hastings_correction = z + 2 / math.sqrt(dimension) * normal, 0.0
            proposal = self._evaluate_state(center + cholesky_factor @ proposed_z)
            if proposal.log_density + hastings_correction + rng.exponential() > state.log_density:
                z, state = proposed_z, proposal
            if i >= 0:
                yield state

    def _evaluate_state(self, deviation: Vector) -> ChainState:
        mean_function, theta = self.marginal.mean_function, self.mode + deviation
        theta[: mean_function.term_count], jacobian = mean_function.perturb_coefficients(
            self.mode[: mean_function.term_count], deviation[: mean_function.term_count]
        )
        forward_pass = self.marginal.run_forward_pass(theta)
        log_density = forward_pass.log_density + math.log(jacobian) if jacobian else -math.inf
        return ChainState(deviation, theta, log_density, forward_pass)
