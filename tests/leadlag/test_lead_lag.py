import numpy as np
import pytest

import streamts as st
from benchmarks.studies import lead_lag as study
from streamts import simulate
from tests.oracles import leadlag as naive


def test_reproduces_published_bitflyer_lead(bitcoin_day):
    result = st.lead_lag(*bitcoin_day, max_lag=60)
    assert (result.lag, result.significant, result.leader) == (15, True, 1)
    assert result.low < 15 < result.high
    assert result.ratio > 1


@pytest.mark.parametrize("hour", range(8))
def test_lead_is_stable_with_seventeen_hour_gap(bitcoin_day, hour):
    x, y = (study.mask_hours(prices, hour) for prices in bitcoin_day)
    assert 12 <= st.lead_lag(x, y, 60).lag <= 20
    assert 12 <= st.lead_lag(study.forward_fill(x), study.forward_fill(y), 60).lag <= 20


@pytest.mark.parametrize("every", [1, 10, 100, 1000])
def test_bursty_spot_and_futures_have_no_leader(binance_bars, every):
    result = st.lead_lag(*binance_bars(every), max_lag=max(200 // every, 10))
    assert result.significant
    assert abs(result.lag) * every < 100
    assert result.leader == 0


@pytest.mark.parametrize("activity", [(1, 1), (1, 0.2), (0.05, 0.4), (0.1, 0.1)])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_ticks_match_oracle(activity, seed):
    x, y = simulate.market(400, lag=-2, activity=activity, tick=0.005, seed=seed)
    expected = naive.compute_peak_fields(
        naive.compute_increments(x), naive.compute_increments(y), 12
    )
    result = st.lead_lag(x, y, 12, max_gap=np.inf)._asdict()
    assert {name: result[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("activity", [(1, 1), (0.5, 0.1)])
def test_operator_matches_function_on_each_window(activity):
    x, y = simulate.market(20_000, activity=activity, seed=4)
    operator = st.LeadLag(8, 300, max_gap=25)
    rolling = np.array(operator.update_many(x, y), float)
    for end in [*range(300, 20_000, 487), 20_000]:
        rows = slice(end - 300, end)
        expected = np.array(st.lead_lag(x[rows], y[rows], 8, max_gap=25), float)
        np.testing.assert_allclose(rolling[:, end - 1], expected, rtol=1e-8, atol=1e-12)
    increments = [naive.compute_increments(prices[rows], max_gap=25) for prices in (x, y)]
    restored = st.LeadLag(8, 300, max_gap=25)
    restored.restore(operator.snapshot())
    for each in operator, restored:
        np.testing.assert_allclose(each.correlations(), naive.compute_correlations(*increments, 8))


def test_swapping_inputs_negates_lag():
    x, y = simulate.market(5000, lag=4.3, corr=-0.7, activity=(0.9, 0.6), seed=2)
    forward, backward = st.lead_lag(x, y, 15), st.lead_lag(y, x, 15)
    assert (forward.lag, forward.leader, backward.lag, backward.leader) == (4, 1, -4, -1)
    assert forward.corr < -0.4
    mirrored = backward.corr, -backward.high, -backward.low, -backward.refined, 1 / backward.ratio
    assert (
        forward.corr,
        forward.low,
        forward.high,
        forward.refined,
        forward.ratio,
    ) == pytest.approx(mirrored)


@pytest.mark.parametrize("activity", [(1, 1), (1, 0.3)])
@pytest.mark.parametrize("lag", [3, 3.25, -1.6])
def test_refined_lag_estimates_fractional_lag(lag, activity):
    pair = simulate.market(60_000, lag, 0.8, activity=activity, seed=3)
    assert st.lead_lag(*pair, 10).refined == pytest.approx(lag, abs=0.1)


def test_peak_at_max_lag_sets_at_edge():
    pair = simulate.market(20_000, lag=12, corr=0.8, activity=(1, 0.2), seed=0)
    assert st.lead_lag(*pair, 10).at_edge
    assert not st.lead_lag(*pair, 20).at_edge


@pytest.mark.parametrize("market", study.FEED_SCENARIOS.values(), ids=study.FEED_SCENARIOS)
def test_significance_level_and_interval_coverage(market):
    assert study.measure_false_positive_rate(500, 600, **market) <= 0.06
    power, coverage, _ = study.evaluate_intervals(60, 3000, **market)
    assert power > 0.8
    assert coverage >= 0.9


def test_autocorrelated_independent_prices_are_not_significant():
    def simulate_walk(seed):
        return simulate.arma(1000, ar=[0.6], seed=seed).cumsum()

    result = [
        st.lead_lag(simulate_walk(2 * i), simulate_walk(2 * i + 1), 20, log=False)
        for i in range(400)
    ]
    assert np.mean([result.significant for result in result]) <= 0.06


@pytest.mark.parametrize("fill", [np.asarray, study.forward_fill])
def test_tick_rate_does_not_bias_leader(fill):
    assert study.measure_false_leader_rate(100, 5000, fill) <= 0.05


def test_repeated_price_equals_missing_price():
    x, y = simulate.market(2000, activity=(0.5, 0.1), seed=1)
    missing = st.LeadLag(10, 500).update_many(x, y)
    np.testing.assert_array_equal(
        st.LeadLag(10, 500).update_many(*map(study.forward_fill, (x, y))), missing
    )
    assert np.isfinite(missing.lag[499:]).all()


def test_no_increment_spans_gap():
    pair = np.array(simulate.market(6000, corr=0, seed=5))
    pair[:, 2000:4000] = np.nan
    pair[:, 4000:] *= 1.05
    assert abs(st.lead_lag(*pair, 5).corr) < 0.1
    assert st.lead_lag(*pair, 5, max_gap=np.inf).corr > 0.9


def test_duration_window_expires_across_gap():
    graph = st.Graph(every="1ms")
    graph.output(lead=st.LeadLag("10ms", "2s")(graph.input("x"), graph.input("y")))
    graph.push_many(simulate.market(5000, seed=1).ticks("1ms"))
    later = simulate.START.replace(hour=5)
    graph.push_many(simulate.market(1100, lag=-4, corr=0.9, seed=2).ticks("1ms", start=later))
    lags = graph.close()["lead_lag"].to_pylist()
    assert (lags[4999], lags[-800], lags[-1]) == (3, None, -4)  # until half the window is covered
    assert len(lags) < 6200


def test_constant_price_has_undefined_result():
    x = simulate.market(100, seed=0).x
    operator = st.LeadLag(3, 50)
    assert np.isnan(operator.update_many(x, np.full(100, 7.0)).corr).all()
    assert operator.status == "constant"
    result = st.lead_lag(x, np.full(100, np.nan), 3)
    assert np.isnan(result.lag)
    assert not result.significant


def test_negative_series_requires_log_false():
    x, y = np.log(simulate.market(2000, prices=(1, 1), seed=0)) - 1e-4
    with pytest.raises(ValueError, match="log=False"):
        st.lead_lag(x, y, 10)
    assert st.lead_lag(x, y, 10, log=False).lag == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.lead_lag([1, 2, 3, 4], [1, 2, 3], 1), "equal lengths, got 4 and 3"),
        (lambda: st.lead_lag([1, 2, 3], [1, 2, 3], 5), "less than the series length, 3, got 5"),
        (lambda: st.lead_lag([1, 2, 3], [1, 2, 3], "1s"), "max_lag"),
        (lambda: st.LeadLag(0, 10), "max_lag"),
        (lambda: st.LeadLag(10, 10), "window must be at least 12"),
        (lambda: st.LeadLag(2, 10, min_periods=11), "min_periods"),
        (lambda: st.LeadLag(2, 10, max_gap=0), "max_gap"),
        (lambda: st.LeadLag("2s", "1min").update(1, 2), "a duration needs a Graph"),
    ],
)
def test_rejects_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("field", ["head", "tail"])
@pytest.mark.parametrize("number", [-(10**12), 10**12])
def test_rejects_snapshot_with_invalid_ring_buffer_range(field, number):
    corrupt = st.LeadLag(max_lag=4, window=60)
    getattr(corrupt.state.overlaps, field)[1] = number
    with pytest.raises(st.SnapshotError, match="exceed a buffer of 64"):
        st.LeadLag(max_lag=4, window=60).restore(corrupt.snapshot())


@pytest.mark.parametrize("operator", [st.LeadLag(3, 100), st.LeadLagDrift(3)], ids=repr)
def test_rejects_graph_without_bars(operator):
    graph = st.Graph()
    with pytest.raises(ValueError, match="every must be a duration"):
        operator(graph.input("x"), graph.input("y"))


def test_max_lag_error_states_valid_range():
    with pytest.raises(ValueError, match="max_lag must be an integer from 1 to 100,000"):
        st.lead_lag([1, 2, 3], [1, 2, 3], max_lag=0)
