"""The sliding sums at every alignment of the window, the SIMD groups and the calls."""

import copy

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import streamts as st

WINDOWS = [*range(3, 19), 511, 512, 513]
ORACLES = {
    st.RollingMean: lambda x: x.mean(axis=1),
    st.RollingZScore: lambda x: (x[:, -1] - x.mean(axis=1)) / x.std(axis=1, ddof=1),
    st.RollingCov: lambda x, y: [np.cov(a, b)[0, 1] for a, b in zip(x, y, strict=True)],
    st.RollingCorr: lambda x, y: [np.corrcoef(a, b)[0, 1] for a, b in zip(x, y, strict=True)],
}


@pytest.mark.parametrize("operator_class", ORACLES)
def test_single_rows_and_chunks_equal_the_oracle(operator_class):
    rng = np.random.default_rng(0)
    for window in WINDOWS:
        operator = operator_class(window)
        inputs = 1000 + rng.normal(size=(operator.arity, 2 * window + 60))
        expected = operator_class(window).update_many(*inputs)
        naive = ORACLES[operator_class](*sliding_window_view(inputs, window, axis=1))
        assert_allclose(expected[window - 1 :], naive, rtol=1e-9, atol=1e-9)
        assert_array_equal([operator.update(*row) for row in inputs.T], expected)
        operator, chunks = operator_class(window), []
        for chunk in np.split(inputs, np.sort(rng.integers(inputs.shape[1], size=9)), axis=1):
            chunks.append(operator.update_many(*chunk))
            operator = copy.deepcopy(operator)
        assert_array_equal(np.concatenate(chunks), expected)


@pytest.mark.parametrize("operator_class", ORACLES)
def test_expired_spike_changes_no_bit(operator_class):
    rng = np.random.default_rng(1)
    for window in WINDOWS:
        inputs = rng.normal(size=(operator_class(window).arity, 4 * window))
        expected, row = operator_class(window).update_many(*inputs), rng.integers(2 * window)
        inputs[:, row] = 1e30
        actual = operator_class(window).update_many(*inputs)
        assert_array_equal(actual[row + window :], expected[row + window :])
