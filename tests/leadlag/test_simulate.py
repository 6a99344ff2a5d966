import numpy as np
import pytest
from scipy import stats

import streamts as st
from streamts import simulate


def compute_lagged_corr(pair, lag, rows=slice(None)):
    x, y = np.diff(np.log(pair))[:, rows]
    return np.corrcoef(x, np.roll(y, -lag))[0, 1]


def test_arma_has_the_autocorrelation_of_its_model():
    x = simulate.arma(100_000, ar=[0.5], ma=[0.4], mean=7, sigma=2, seed=0)
    assert x.mean() == pytest.approx(7, abs=0.1)
    assert x.var() == pytest.approx(4 * 1.56 / 0.75, rel=0.03)
    assert np.corrcoef(x[1:], x[:-1])[0, 1] == pytest.approx(1.2 * 0.9 / 1.56, abs=0.01)


def test_random_walk_has_its_drift_and_noise():
    steps = np.diff(simulate.random_walk(100_000, drift=0.5, sigma=2, seed=0))
    assert (steps.mean(), steps.std()) == pytest.approx((0.5, 2), abs=0.03)


def test_market_is_deterministic_for_seed():
    np.testing.assert_array_equal(simulate.market(50, seed=3), simulate.market(50, seed=3))
    assert not np.array_equal(simulate.market(50, seed=3), simulate.market(50, seed=4))


def test_the_lag_and_correlation_follow_their_schedules():
    pair = simulate.market(200_000, {0: 3, 100_000: -7}, {0: 0.6, 100_000: -0.3}, seed=0)
    before, after = slice(100_000), slice(100_000, None)
    correlations = [
        compute_lagged_corr(pair, lag, rows) for rows in (before, after) for lag in (3, -7)
    ]
    assert correlations == pytest.approx([0.6, 0, 0, -0.3], abs=0.03)


def test_fractional_lag_splits_correlation_between_rows():
    pair = simulate.market(200_000, lag=3.25, corr=0.8, seed=0)
    correlations = [compute_lagged_corr(pair, lag) for lag in (2, 3, 4, 5)]
    assert correlations == pytest.approx([0, 0.6, 0.2, 0], abs=0.03)


def test_returns_are_t4_with_volatility_clustering():
    returns = np.diff(np.log(simulate.market(20_000, clustering=0, volatility=1e-3, seed=0).x))
    assert stats.kstest(returns, stats.t(4, scale=1e-3 / 2**0.5).cdf).pvalue > 0.01
    abs_returns = np.abs(np.diff(np.log(simulate.market(20_000, seed=0).x)))
    assert np.corrcoef(abs_returns[10:], abs_returns[:-10])[0, 1] > 0.1


def test_activity_spread_and_tick_size():
    x, y = simulate.market(20_000, activity=(1, 0.1), spread=1e-3, tick=0.01, seed=0)
    assert np.isfinite(y).mean() == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose(x, x.round(2))
    assert np.corrcoef(np.diff(x)[1:], np.diff(x)[:-1])[0, 1] < -0.4


def test_ticks_round_trip_through_graph():
    pair = simulate.market(300, activity=(1, 0.5), seed=0)
    graph = st.Graph(every="250ms")
    graph.output(a=graph.input("a"), b=graph.input("b"))
    table = graph.run(pair.ticks("250ms", keys=("a", "b")))
    np.testing.assert_array_equal([table["a"].to_numpy(), table["b"].to_numpy()], pair)


@pytest.mark.parametrize(
    "invalid_arguments", [{"corr": 2}, {"lag": {5: 1}}, {"lag": [1, 2]}, {"tick": -1}]
)
def test_market_rejects_invalid_argument(invalid_arguments):
    with pytest.raises(ValueError, match=next(iter(invalid_arguments))):
        simulate.market(10, **invalid_arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate.ticks({"a": np.ones(100_000)}, every="1d"), "1678 to 2261"),
        (lambda: simulate.ticks({"a": [1], "b": [1, 2]}), "equal lengths"),
        (lambda: simulate.ticks({"a": [[1, 2]]}), "a must be one-dimensional"),
        (lambda: simulate.market(5).ticks(keys=("a", "a")), "two different names"),
        (lambda: simulate.arma(5, ar=0.5), "ar must be one-dimensional"),
        (lambda: simulate.arma(5, ar=[3.0]), "a finite series"),
        (lambda: simulate.random_walk(5, drift=np.nan), "drift must be"),
    ],
)
def test_rejects_invalid_series_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
