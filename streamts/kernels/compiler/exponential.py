"""A SIMD exponential, which is many times as fast as a library call for each value."""

import math
from typing import Any

from numba.extending import intrinsic

from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    maximum,
)
from streamts.kernels.compiler.simd_types import FLOAT_VECTOR, LANES_TYPE, WORD_VECTOR
from streamts.kernels.jit import inline

MIN_EXPONENT = -300.0  # the clamp that keeps products of two results from being subnormal
FRACTION_BITS = 52
# Adding this rounds to an integer k, and leaves the exponent field of 2^k in the lowest bits.
ROUNDING_BIAS = 1.5 * 2**FRACTION_BITS + 1023
TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(12))


@inline
def exp(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0, to a relative error of about 1e-14: 2^k times a Taylor series."""
    x = maximum(x, MIN_EXPONENT)
    rounded = x * (1 / math.log(2)) + ROUNDING_BIAS
    return evaluate_polynomial(
        TAYLOR_COEFFICIENTS, x - (rounded - ROUNDING_BIAS) * math.log(2)
    ) * _compute_power_of_two(rounded)


@inline
def evaluate_polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Apply Horner's rule in two chains to an even number of coefficients, constant first."""
    square, even, odd = x * x, broadcast(coefficients[-2]), broadcast(coefficients[-1])
    for k in range(len(coefficients) - 4, -1, -2):
        even, odd = even * square + coefficients[k], odd * square + coefficients[k + 1]
    return even + odd * x


@intrinsic
def _compute_power_of_two(_: Any, rounded: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shifted = builder.shl(
            builder.bitcast(args[0], WORD_VECTOR), WORD_VECTOR([FRACTION_BITS] * LANES)
        )
        return builder.bitcast(shifted, FLOAT_VECTOR)

    return LANES_TYPE(LANES_TYPE), emit
