"""After a gap, a time window has no result until its observations span half of it."""

import copy

import numpy as np
import pytest

import streamts as st
from streamts.checks.harness import OperatorHarness
from streamts.durations import MINUTE
from tests.oracles import load_oracles

OPEN_ROW = 1000
FACTORIES = [
    st.RollingCorr,
    st.RollingCov,
    st.RollingMean,
    st.RollingStd,
    st.RollingVar,
    st.RollingZScore,
    lambda window, **options: st.CorrMatrix(2, window, **options),
    lambda window, **options: st.CrossCorr(1, window, **options),
    lambda window, **options: st.LeadLag(1, window, **options),
]
parametrize_factories = pytest.mark.parametrize("create_operator", FACTORIES)


def simulate_prices(operator, is_missing):
    prices = 100 + np.random.default_rng(0).normal(size=(operator.arity, is_missing.size))
    return np.where(is_missing, np.nan, prices)


def find_defined_rows(operator, inputs):
    result = operator.update_many(*inputs)
    first_field = result[0] if operator.result_type else result
    return np.isfinite(first_field).reshape(len(first_field), -1).any(axis=1)


@parametrize_factories
def test_result_is_undefined_for_half_a_window_after_the_open(create_operator):
    rows = np.arange(OPEN_ROW + 100)
    operator = create_operator("1h").copy_for_graph(MINUTE)
    prices = simulate_prices(operator, (rows >= 200) & (rows < OPEN_ROW))
    operator.update_many(*prices[:, : OPEN_ROW + 10])
    assert operator.status == "warming"
    restored = copy.deepcopy(operator)
    for each in operator, restored:
        is_defined = find_defined_rows(each, prices[:, OPEN_ROW + 10 :])
        assert is_defined.tolist() == [False] * 19 + [True] * 71
    explicit = create_operator("1h", min_periods=5).copy_for_graph(MINUTE)
    assert find_defined_rows(explicit, prices)[OPEN_ROW + 4 :].all()


@parametrize_factories
def test_sparse_series_has_results(create_operator):
    operator = create_operator("1h").copy_for_graph(MINUTE)
    prices = simulate_prices(operator, np.arange(600) % 12 > 0)
    assert find_defined_rows(operator, prices)[60::12].all()


def test_two_observations_give_no_correlation():
    corr = st.RollingCorr("1h").copy_for_graph(MINUTE)
    assert not find_defined_rows(corr, simulate_prices(corr, np.arange(600) % 40 > 0)).any()


@pytest.mark.parametrize("window", [2, 3, 8, 9, 40])
def test_random_gaps_match_the_oracle(window):
    harness = OperatorHarness(st.RollingMean(f"{window}s"))
    run_lengths = harness.rng.integers(1, window + 3, 600)
    prices = simulate_prices(harness.operator, np.repeat(np.arange(600) % 2, run_lengths))
    expected = load_oracles()[st.RollingMean](harness.operator, *prices)
    harness.assert_close(harness.run_operator(prices), expected, 1e-10, "differs")
