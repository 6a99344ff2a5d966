"""The SIMD soft minimum, -gamma log(exp(-a / gamma) + exp(-b / gamma) + exp(-c / gamma)).

With min(a, b, c) factored out, the argument of the logarithm is in [1, 3], where a short series is
accurate to 1e-14.
"""

import math

from streamts.kernels.compiler.exponential import evaluate_polynomial, exp
from streamts.kernels.compiler.simd import Lanes, minimum, where
from streamts.kernels.jit import inline

MIN_EXPONENT = -40.0  # 1 + exp(-40) rounds to 1
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(12))
EXPANSION_POINT = math.sqrt(3)


@inline
def compute_soft_minimum(
    a: Lanes, b: Lanes, c: Lanes, gamma: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the soft minimum and its partial derivatives with respect to `a`, `b` and `c`."""
    hard_minimum, inverse_gamma = minimum(minimum(a, b), c), 1.0 / max(gamma, 1e-300)
    a, b = (
        _compute_weight((hard_minimum - a) * inverse_gamma),
        _compute_weight((hard_minimum - b) * inverse_gamma),
    )
    c = _compute_weight((hard_minimum - c) * inverse_gamma)
    total = a + b + c
    inverse_total = 1.0 / total
    return (
        hard_minimum - gamma * _compute_log(total),
        a * inverse_total,
        b * inverse_total,
        c * inverse_total,
    )


@inline
def _compute_weight(exponent: Lanes) -> Lanes:
    return where(exponent > MIN_EXPONENT, exp(exponent), 0.0)


@inline
def _compute_log(value: Lanes) -> Lanes:
    z = (value - EXPANSION_POINT) / (value + EXPANSION_POINT)
    return where(
        value > 1.0, math.log(EXPANSION_POINT) + z * evaluate_polynomial(ATANH_SERIES, z * z), 0.0
    )
