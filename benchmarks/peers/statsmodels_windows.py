"""The comparison of a rolling operator with a statsmodels function applied to each window."""

import warnings

import numpy as np

from benchmarks.data import WINDOW
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times


def compare_with_statsmodels(operator, inputs, peer_function, window_count=20):
    """Time `operator` on all of `inputs`, and `peer_function` on `window_count` sampled windows.

    `peer_function` must return the operator's first result field.
    """
    row_count = inputs.shape[1]
    window_ends = np.linspace(WINDOW, row_count, window_count, dtype=int)

    def run_streamts():
        return operator.update_many(*inputs)[0]

    def run_statsmodels():
        return [peer_function(*inputs[:, end - WINDOW : end]) for end in window_ends]

    with warnings.catch_warnings(action="ignore"):
        assert_results_match(run_streamts()[window_ends - 1], run_statsmodels())
        times = measure_best_times(run_streamts, run_statsmodels)
    streamts_time, peer_time = np.divide(times, (row_count, window_count))
    return PeerComparison(f"`{operator!r}`", "window", streamts_time, "statsmodels", peer_time, 500)
