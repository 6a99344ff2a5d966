import numpy as np
import pytest

import streamts as st
from benchmarks.studies import drift as study
from streamts.durations import SECOND
from tests.oracles.return_drift import compute_return_drift

parametrize_operators = pytest.mark.parametrize(
    ("operator_class", "arity"), [(st.VolatilityDrift, 1), (st.CorrelationDrift, 2)]
)


def run_graph(operator, returns, bar_seconds):
    """Return the rows of the alerts. A missing return is no tick, so a closed market is a gap."""
    graph, keys = st.Graph(every=f"{bar_seconds}s"), ["x", "y"][: len(returns)]
    graph.output(drift=operator(*map(graph.input, keys)))
    rows, inputs = np.isfinite(returns.T).nonzero()
    ticks = {
        "time": rows * bar_seconds * SECOND,
        "key": [keys[i] for i in inputs],
        "value": returns[inputs, rows],
    }
    table = graph.run(ticks)
    end_times = table.filter(table["drift_fired"])["time"].cast("int64").to_numpy()
    return end_times // (bar_seconds * SECOND)


@pytest.mark.parametrize("factor", [0.001, 0.5, 2, 1000])
def test_reports_change_in_volatility(factor):
    returns = 0.01 * np.random.default_rng(0).normal(size=8000)
    returns[4000:] *= factor
    result = st.VolatilityDrift().update_many(returns)
    [row] = np.flatnonzero(result.fired)
    assert 4000 < row < 4200
    assert result.old_value[row] == pytest.approx(0.01, rel=0.1)
    assert result.new_value[row] == pytest.approx(0.01 * factor, rel=0.25)


@pytest.mark.parametrize(("old", "new"), [(0.8, 0.3), (0, 0.7), (0.5, -0.5), (1, 0)])
def test_reports_change_in_correlation_and_its_reversal(old, new):
    correlation = np.repeat([old, new, old], 4000)
    returns = study.simulate_returns(np.random.default_rng(0), 12_000, correlation)
    result = st.CorrelationDrift().update_many(*returns)
    np.testing.assert_allclose(np.flatnonzero(result.fired), [4150, 8150], atol=150)
    np.testing.assert_allclose(result.old_value[result.fired], [old, new], atol=0.1)
    np.testing.assert_allclose(result.new_value[result.fired], [new, old], atol=0.2)


def test_correlation_ignores_change_in_volatility():
    returns = study.simulate_returns(np.random.default_rng(0), 8000)
    returns[:, 4000:] *= [[10], [0.5]]
    assert not st.CorrelationDrift().update_many(*returns).fired.any()


@parametrize_operators
@pytest.mark.parametrize("row", [0, 60, 2000])
def test_bad_print_neither_fires_nor_masks_change(operator_class, arity, row):
    returns = study.simulate_returns(np.random.default_rng(0), 6000)
    returns[:, row : row + 2] = 1e9, -1e9
    returns[0, 4000:] *= -3
    [alert] = np.flatnonzero(operator_class().update_many(*returns[:arity]).fired)
    assert 4000 < alert < 4400


@parametrize_operators
@pytest.mark.parametrize(("degrees", "clustering"), [(3, 0), (5, 0.5)])
def test_false_alarms_stay_within_budget(operator_class, arity, degrees, clustering):
    returns = study.simulate_returns(np.random.default_rng(0), 10**6, 0.5, degrees, clustering)
    assert operator_class(100_000).update_many(*returns[:arity]).fired.sum() <= 10


@parametrize_operators
@pytest.mark.parametrize("cycle", study.CYCLES)
def test_daily_cycle_does_not_fire_but_change_does(operator_class, arity, cycle):
    returns = study.simulate_cycle(np.random.default_rng(0), cycle, 60, 15)[:arity]
    change_row = 12 * study.MINUTES_PER_DAY
    returns[0, change_row:] *= -4
    [alert] = run_graph(operator_class(), returns, 60)
    assert change_row < alert < change_row + 2 * study.MINUTES_PER_DAY


@parametrize_operators
def test_daily_profile_matches_oracle_across_restores(operator_class, arity):
    returns = study.simulate_cycle(np.random.default_rng(0), "FX sessions", 300, 18)[:arity]
    returns[0, 3000:] *= -6
    returns[:, 1000:1500] = np.nan
    operator, chunks = operator_class().copy_for_graph(300 * SECOND), []
    for chunk in np.array_split(returns, 23, axis=1):
        chunks.append(operator.update_many(*chunk))
        snapshot, operator = operator.snapshot(), operator_class().copy_for_graph(300 * SECOND)
        operator.restore(snapshot)
    expected = compute_return_drift(operator, *returns)
    assert expected["fired"].sum() == 1
    np.testing.assert_allclose(np.concatenate(chunks, axis=1), [*expected.values()], atol=1e-9)


@parametrize_operators
def test_rejects_invalid_budget(operator_class, arity):
    with pytest.raises(st.ArgumentError, match="false_alarm_every"):
        operator_class(5)
    with pytest.raises(ValueError, match="needs a Graph"):
        operator_class("30d").update(*[0.01] * arity)


@pytest.mark.parametrize(
    "pair", [("fx", "fxcm_eurusd", "oanda_eurusd"), ("equities", "aig", "spy")]
)
def test_real_returns_fire_only_after_injected_change(data, pair):
    prices = study.load_prices(data, *pair)
    for bar_seconds in 60, 1:
        returns = study.compute_returns(prices, bar_seconds)
        assert len(study.find_alerts(returns[:1], bar_seconds)) == 0
        assert len(study.find_alerts(returns, bar_seconds)) == 0
    row = np.flatnonzero(np.isfinite(returns[0]))[-15_000]
    returns[0, row:] *= -4
    assert study.measure_delay(returns[:1], row, 1) < study.DAY_SECONDS
    assert study.measure_delay(returns, row, 1) < study.DAY_SECONDS
