"""The sums of x, x^2, y, xy and y^2, as a tuple of scalars or of SIMD vectors.

The operations are unrolled, so that the sums stay in registers and the unused ones are eliminated.
"""

from typing import Any

from streamts.kernels.compiler.simd import fma
from streamts.kernels.jit import inline

SUM_COUNT = 5
# How many of the sums, from the first, a statistic needs. A covariance has xy in place of x^2.
MEAN_SUM_COUNT, DISPERSION_SUM_COUNT, COVARIANCE_SUM_COUNT, BIVARIATE_SUM_COUNT = 1, 2, 3, SUM_COUNT
type Sums = tuple[Any, Any, Any, Any, Any]


@inline
def add_sums(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]


@inline
def add_terms(sums: Sums, terms: tuple[Any, Any], sum_count: int) -> Sums:
    x, y = terms
    second = fma(x, y if sum_count == COVARIANCE_SUM_COUNT else x, sums[1])
    return sums[0] + x, second, sums[2] + y, fma(x, y, sums[3]), fma(y, y, sums[4])
