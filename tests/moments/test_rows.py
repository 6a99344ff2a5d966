"""The moving sums, moments and regressions on arrays, beyond the shared checks."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamts as st
from streamts.checks import check_oracle
from streamts.checks.harness import OperatorHarness
from tests.oracles import load_oracles
from tests.oracles.moments import EW_STATISTICS, compute_ew, compute_kalman_hedge


def simulate_prices(row_count, seed=0):
    """Return two correlated random walks, in multiples of 2^-10."""
    steps = np.random.default_rng(seed).normal(size=(2, row_count))
    steps[0] += steps[1]
    return 1000 + np.round(steps.cumsum(axis=1) * 2**10) / 2**10


@pytest.mark.parametrize("operator_class", EW_STATISTICS)
@pytest.mark.parametrize("halflife", [0.7, 9, 1e6])
def test_ew_equals_pandas_across_complete_and_sparse_blocks(operator_class, halflife):
    operator = operator_class(halflife)
    inputs = simulate_prices(5000)[: operator.arity]
    inputs[0, :3] = inputs[-1, 2047:2053] = inputs[0, 3000:3600:2] = np.nan
    expected = compute_ew(operator, *inputs)
    assert_allclose(operator.update_many(*inputs), expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("operator_class", [st.EWVar, st.EWZScore, st.EWCov, st.EWCorr])
def test_ew_is_bit_identical_at_a_high_level(operator_class):
    inputs = simulate_prices(1000)[: operator_class(20).arity]
    expected = operator_class(20).update_many(*inputs)
    assert_array_equal(operator_class(20).update_many(*inputs + 2.0**40), expected)


def test_ew_of_constant_input_is_exact():
    x, zscore = np.full(100, 100.1), st.EWZScore(5)
    assert_array_equal(st.EWMean(5).update_many(x), x)
    assert_array_equal(st.EWVar(5).update_many(x)[1:], 0.0)
    assert np.isnan(zscore.update_many(x)).all()
    assert zscore.status == "constant"


def test_ew_variance_reaches_zero_without_subnormals():
    variances = st.EWVar(2).update_many(np.r_[1.0, 5.0, np.full(3000, 2.0)])
    assert variances[-1] == 0.0
    assert variances[variances > 0].min() > np.finfo(float).tiny


def test_ew_restarts_after_a_long_gap():
    mean, variance = st.EWMean(10), st.EWVar(10)
    for operator in mean, variance:
        operator.update_many([5e6, -3.0, 8.0])
        operator.skip(10**9)
    assert_allclose(mean.update_many([1, 4]), st.EWMean(10).update_many([1, 4]))
    assert variance.update_many([1, 4])[-1] == pytest.approx(4.5)


@pytest.mark.parametrize(
    "operator",
    [
        st.EWMean(3),
        st.EWZScore(3),
        st.EWCorr(3),
        st.EWCov(500),
        st.RollingSum(13),
        st.RollingSum(600),
        st.RollingSum("16s", min_periods=3),
        st.RealizedVolatility("21s"),
        st.RollingRegression(300),
        st.RollingRegression(halflife=3),
        st.KalmanHedge(),
    ],
    ids=repr,
)
def test_chunking_and_restore_change_no_bit(operator):
    operator = operator.copy_for_graph(10**9)
    inputs = np.exp(simulate_prices(6000)[: operator.arity] / 300)
    inputs[0, 2500:3100:7] = inputs[0, 5000] = np.nan
    expected, chunks = copy.deepcopy(operator).update_many(*inputs), []
    splits = np.cumsum(np.random.default_rng(1).choice([1, 1, 2, 7, 8, 9, 30, 700], 70))
    for index, chunk in enumerate(np.split(inputs, splits, axis=1)):
        operator = operator if index % 10 else copy.deepcopy(operator)
        chunks.append(operator.update_many(*chunk))
    assert_array_equal(np.concatenate(chunks, axis=-1), expected)


@pytest.mark.parametrize("window", [1, 7, 8, 9, 512, 513, "1s", "8s", "600s"])
@pytest.mark.parametrize("operator_class", [st.RollingSum, st.RealizedVolatility])
def test_sum_matches_oracle_at_simd_and_block_boundaries(operator_class, window):
    check_oracle(OperatorHarness(operator_class(window)), load_oracles()[operator_class])


@pytest.mark.parametrize("window", [1, 7, 8, 21, "16s"])
@pytest.mark.parametrize("operator_class", [st.RollingSum, st.RealizedVolatility])
def test_sum_of_single_rows_has_the_bits_of_an_array(operator_class, window):
    rng = np.random.default_rng(0)
    prices = np.exp(0.03 * rng.normal(size=300).cumsum())
    prices[rng.integers(300, size=30)] = [np.nan, np.nan, -1] * 10
    operator = operator_class(window, min_periods=1).copy_for_graph(10**9)
    expected = operator.copy_without_state().update_many(prices)
    actual = [*map(operator.update, prices[:203]), *operator.update_many(prices[203:])]
    assert_array_equal(actual, expected)


def test_sum_of_sparse_bars_is_defined_after_the_first_window():
    x = np.full(100, np.nan)
    x[[2, 30, 32, 90]] = 1, 2, 4, 8
    sums = st.RollingSum("10s").copy_for_graph(10**9).update_many(x)
    assert_array_equal(sums[[2, 30, 32, 90]], [np.nan, 2, 6, 8])


def test_expired_outlier_leaves_an_exact_sum():
    assert st.RollingSum(3).update_many([0.1, 1e17, 0.3, 0, 0, 0])[-1] == 0.0


def test_volatility_omits_a_price_that_is_not_positive():
    volatility = st.RealizedVolatility(3, min_periods=1)
    actual = volatility.update_many([100, 110, 0, 121, -1])
    assert_allclose(actual, np.log(1.1) * np.sqrt([np.nan, 1, np.nan, 2, np.nan]))
    assert volatility.status == "degenerate"


@pytest.mark.parametrize("arguments", [{"window": 5}, {"halflife": 5}])
def test_regression_on_constant_input(arguments):
    constant, ramp = np.full(9, 100.1), np.arange(9.0)
    regression = st.RollingRegression(**arguments)
    assert np.isnan(regression.update_many(ramp, constant)).all()
    assert regression.status == "constant"
    fit = st.RollingRegression(**arguments).update_many(constant, ramp)
    assert_array_equal(np.array(fit)[:, -1], [0, 100.1, 0, np.nan])


def test_kalman_hedge_is_accurate_on_daily_prices(data):
    closes = [
        pd.read_csv(data / f"daily/{coin}-USD.csv")["Close"][-365:] for coin in ("ETH", "BTC")
    ]
    y, x = (series.to_numpy() for series in closes)
    hedge = st.KalmanHedge(delta=1e-8, observation_variance=100.0)
    actual = hedge.update_many(y, x)
    for name, expected in compute_kalman_hedge(hedge, y, x).items():
        assert_allclose(getattr(actual, name), expected, rtol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    ("create_operator", "message"),
    [
        (lambda: st.EWMean(0), "halflife"),
        (lambda: st.EWMean("soon"), "halflife"),
        (lambda: st.EWMean("5s").update(1), "halflife.*Graph"),
        (lambda: st.EWVar(5, min_periods=-1), "min_periods"),
        (lambda: st.RollingSum(5, min_periods=6), "min_periods"),
        (lambda: st.RollingRegression(1), "window"),
        (lambda: st.RollingRegression(), "halflife.*window"),
        (lambda: st.RollingRegression(5, halflife=5), "halflife.*window"),
        (lambda: st.KalmanHedge(delta=1), "delta"),
        (lambda: st.KalmanHedge(observation_variance=0), "observation_variance"),
    ],
)
def test_invalid_argument_is_named(create_operator, message):
    with pytest.raises(st.ArgumentError, match=message):
        create_operator()
