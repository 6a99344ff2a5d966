"""ADF and cointegration on simulated, ill-conditioned series, against rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

import streamts as st

WINDOW, MAX_LAG = 24, 3
SPIKE_INDICES = [30, 31]
WALK, NOISE = st.simulate.random_walk(90, seed=1), np.random.default_rng(2).normal(size=90)


def fit_exactly(levels, lags, first_row):
    """Return the RSS and the level's t-ratio, for the rows from `first_row` on."""
    rows = np.arange(first_row, len(levels))
    differences = [levels[rows - lag] - levels[rows - lag - 1] for lag in range(lags + 1)]
    constant = [Fraction(1)] * len(rows)
    columns = np.array([constant, *differences[1:], levels[rows - 1], differences[0]])
    gram = columns @ columns.T
    for j in range(lags + 2):
        gram[j + 1 :, j + 1 :] -= np.outer(gram[j + 1 :, j], gram[j + 1 :, j] / gram[j, j])
    rss, pivot = gram[-1, -1], gram[-2, -2]
    return rss, gram[-1, -2] / math.sqrt(pivot * rss / (len(rows) - lags - 2))


def compute_exact_stat(window):
    levels, row_count = np.array([Fraction(value) for value in window]), WINDOW - 1 - MAX_LAG
    scores = [
        row_count * math.log(fit_exactly(levels, lags, MAX_LAG + 1)[0]) + 2 * lags
        for lags in range(MAX_LAG + 1)
    ]
    lags = int(np.argmin(scores))
    return fit_exactly(levels, lags, lags + 1)[1]


def add_spike(values, magnitude):
    values = values.copy()
    values[SPIKE_INDICES] = magnitude
    return values


@pytest.mark.parametrize(("magnitude", "max_degenerate_count"), [(1e4, 0), (1e9, 2 * MAX_LAG + 2)])
def test_adf_of_window_with_spike_is_exact_or_degenerate(magnitude, max_degenerate_count):
    values, test = add_spike(WALK, magnitude), st.ADF(WINDOW, max_lag=MAX_LAG)
    test.update_many(values[: SPIKE_INDICES[0]])
    degenerate_count = 0
    for index in range(SPIKE_INDICES[0], SPIKE_INDICES[-1] + WINDOW):
        stat = test.update(values[index]).stat
        if test.status == "degenerate":
            degenerate_count += 1
        else:
            expected = compute_exact_stat(values[index + 1 - WINDOW : index + 1])
            assert stat == pytest.approx(expected, rel=1e-6), index
    assert degenerate_count <= max_degenerate_count


def test_expired_spike_changes_no_result():
    def compute_results(x):
        adf = st.ADF(WINDOW, max_lag=MAX_LAG).update_many(x)
        cointegration = st.Cointegration(WINDOW, max_lag=MAX_LAG).update_many(2 * x + NOISE, x)
        return np.array([*adf, *cointegration])[:, SPIKE_INDICES[-1] + WINDOW :]

    np.testing.assert_array_equal(compute_results(add_spike(WALK, 1e12)), compute_results(WALK))
