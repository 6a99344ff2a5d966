"""P-values and critical values of unit-root t-statistics.

The coefficients are published in MacKinnon (1994), "Approximate asymptotic distribution functions
for unit-root and cointegration tests", and MacKinnon (2010), "Critical values for cointegration
tests". statsmodels uses the same ones.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamts.kernels.arrays import Matrix
from streamts.kernels.jit import inline
from streamts.kernels.record import Record

Cubic = tuple[float, float, float, float]  # coefficients in order of increasing power


class ResponseSurface(NamedTuple):
    # tau_min, tau_star and tau_max: p is 0 below tau_min and 1 above tau_max.
    limits: tuple[float, float, float]
    tails: tuple[Cubic, Cubic]  # the normal quantile of p, below and above tau_star
    # At 1%, 5% and 10%, as polynomials in 1 / row count.
    critical_values: tuple[Cubic, Cubic, Cubic]


# The keys are (trend, series count).
RESPONSE_SURFACES = {
    ("n", 1): ResponseSurface(
        (-19.04, -1.04, math.inf),
        ((0.6344, 1.2378, 0.032496, 0), (0.4797, 0.93557, -0.06999, 0.033066)),
        (
            (-2.56574, -2.2358, -3.627, 0),
            (-1.941, -0.2686, -3.365, 31.223),
            (-1.61682, 0.2656, -2.714, 25.364),
        ),
    ),
    ("c", 1): ResponseSurface(
        (-18.83, -1.61, 2.74),
        ((2.1659, 1.4412, 0.038269, 0), (1.7339, 0.93202, -0.12745, -0.010368)),
        (
            (-3.43035, -6.5393, -16.786, -79.433),
            (-2.86154, -2.8903, -4.234, -40.04),
            (-2.56677, -1.5384, -2.809, 0),
        ),
    ),
    ("ct", 1): ResponseSurface(
        (-16.18, -2.89, 0.7),
        ((3.2512, 1.6047, 0.049588, 0), (2.5261, 0.61654, -0.37956, -0.060285)),
        (
            (-3.95877, -9.0531, -28.428, -134.155),
            (-3.41049, -4.3904, -9.036, -45.374),
            (-3.12705, -2.5856, -3.925, -22.38),
        ),
    ),
    ("c", 2): ResponseSurface(
        (-18.86, -2.62, 0.92),
        ((2.92, 1.5012, 0.039796, 0), (2.1945, 0.64695, -0.29198, -0.042377)),
        (
            (-3.89644, -10.9519, -33.527, 0),
            (-3.33613, -6.1101, -6.823, 0),
            (-3.04445, -4.2412, -2.72, 0),
        ),
    ),
}


class MacKinnonDistribution(Record):
    tau_min: float
    tau_star: float
    tau_max: float
    tails: Matrix
    critical_values: Matrix  # [lags, significance level]

    @classmethod
    def create(cls, trend: str, series_count: int, row_counts: Sequence[int]) -> Self:
        """Create the distribution. `row_counts[k]` is the sample size of the model with k lags."""
        (tau_min, tau_star, tau_max), tails, critical_values = RESPONSE_SURFACES[
            trend, series_count
        ]
        powers = np.vander(1 / np.array(row_counts), 4, increasing=True)
        return cls(
            tau_min=tau_min,
            tau_star=tau_star,
            tau_max=tau_max,
            tails=np.array(tails),
            critical_values=(powers[:, None, :] * np.array(critical_values)).sum(axis=2),
        )


@inline
def compute_pvalue(distribution: MacKinnonDistribution, stat: float) -> float:
    if stat < distribution.tau_min:
        return 0.0
    if stat > distribution.tau_max:
        return 1.0
    c = distribution.tails[int(stat > distribution.tau_star)]
    quantile = c[0] + stat * (c[1] + stat * (c[2] + stat * c[3]))
    return 0.5 * math.erfc(-quantile * math.sqrt(0.5))
