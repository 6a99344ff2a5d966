import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.exponential import MIN_EXPONENT, exp
from streamts.kernels.compiler.simd import LANES, load, store
from streamts.kernels.jit import jit_entry


@jit_entry
def apply_exp_in_place(values: Vector) -> None:
    for i in range(0, values.size, LANES):
        store(values, i, exp(load(values, i)))


def test_exp_matches_numpy_down_to_min_exponent():
    exponents = np.r_[0.0, -np.inf, -np.geomspace(1e-20, 1e4, 7998)]
    values = exponents.copy()
    apply_exp_in_place(values)
    assert values[0] == 1
    np.testing.assert_allclose(values, np.exp(exponents.clip(MIN_EXPONENT)), rtol=3e-14)
