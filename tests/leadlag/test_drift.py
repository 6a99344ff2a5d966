import copy

import numpy as np
import pytest

import streamts as st
from benchmarks.studies import lead_lag as study
from streamts import simulate


def list_alerts(result):
    change_types = "moved", "reversed", "lost"
    return [
        (
            *(change_type for change_type in change_types if getattr(result, change_type)[row]),
            result.old_lag[row],
            new_lag,
        )
        for row in np.flatnonzero(result.fired)
        for new_lag in [None if np.isnan(result.new_lag[row]) else result.new_lag[row]]
    ]


def run_detector(rows, **market):
    return study.detect_drift(simulate.market(rows, seed=study.FIRST_SEED, **market))


@pytest.mark.parametrize("max_lag", [60, 75, 90, 120])
def test_recorded_day_raises_no_alert(bitcoin_day, max_lag):
    result = st.LeadLagDrift(max_lag).update_many(*bitcoin_day)
    assert not result.fired.any()
    assert 12 <= np.median(result.lag[study.NOON_ROW :]) <= 21


@pytest.mark.parametrize("max_lag", [75, 90, 120])
@pytest.mark.parametrize("false_alarm_every", [None, 30 * 86_400])
def test_detects_delayed_recorded_feed_within_two_hours(bitcoin_day, max_lag, false_alarm_every):
    result = st.LeadLagDrift(max_lag, false_alarm_every).update_many(
        bitcoin_day[0], study.inject_delay(bitcoin_day[1])
    )
    [row] = np.flatnonzero(result.fired)
    assert 0 < row - study.NOON_ROW <= 7200
    assert result.moved[row]
    assert result.new_lag[row] - result.old_lag[row] == pytest.approx(study.INJECTED_DELAY, abs=8)
    assert result.lag[-1] - result.old_lag[row] == pytest.approx(study.INJECTED_DELAY, abs=5)


def test_detects_broad_peak_near_and_beyond_max_lag():
    """The lead changes from about 22 rows to 67."""
    beyond, near, inside = np.median(study.measure_broad_peak_delays(21, (45, 60, 90)), axis=1)
    assert near <= 1.3 * inside
    assert beyond <= 2 * inside


@pytest.mark.parametrize("max_lag", [10, 22, 60])
def test_constant_broad_peak_meets_false_alarm_bound(max_lag):
    result = st.LeadLagDrift(max_lag, 100_000).update_many(
        *study.simulate_broad_peak(500_000, seed=10_000)
    )
    assert result.fired.sum() <= 5
    assert np.nanmedian(result.lag) == pytest.approx(min(max_lag, 22), abs=5)


@pytest.mark.parametrize("every", [1, 10, 100, 1000])
def test_spot_and_futures_raise_no_alert(binance_bars, every):
    result = st.LeadLagDrift(max(200 // every, 10)).update_many(*binance_bars(every))
    assert not result.fired.any()
    assert abs(result.lag[-1]) * every <= 100


@pytest.mark.parametrize(("corr", "max_delay"), [(0.6, 170), (0.3, 550)])
def test_median_detection_delay(corr, max_delay):
    delays, accuracy = study.measure_detection_delays(
        40, {**study.LAG_CHANGE, "corr": corr}, "moved", 7
    )
    assert np.median(delays) <= max_delay
    assert accuracy >= 0.95


@pytest.mark.parametrize("change", study.CHANGE_SCENARIOS.values(), ids=study.CHANGE_SCENARIOS)
def test_reports_each_change_type_once(change):
    assert study.measure_detection_delays(20, *change)[1] >= 0.8


@pytest.mark.parametrize(
    "market", study.STATIONARY_SCENARIOS.values(), ids=study.STATIONARY_SCENARIOS
)
def test_meets_short_false_alarm_interval(market):
    alarm_count, known_fraction = study.count_false_alarms(2, 100_000, budget=50_000, **market)
    assert alarm_count <= 4
    assert known_fraction == 0 if market.get("corr") == 0 else known_fraction > 0.9


def test_reestimates_lead_after_each_change():
    lag = {0: 2, 2000: 6, 4000: -5, 10_000: 0}
    result = run_detector(12_000, lag=lag, corr={0: 0.6, 6000: 0, 8000: -0.6})
    expected = [("moved", 2, 6), ("reversed", 6, -5), ("lost", -5, None), ("moved", -5, 0)]
    assert list_alerts(result) == expected
    np.testing.assert_array_equal(result.lag[[10, 1999, 3999, 7999, -1]], [np.nan, 2, 6, np.nan, 0])


def test_tracks_gradual_lag_change():
    result = run_detector(16_000, lag=np.interp(np.arange(16_000), [3000, 15_000], [3, 6]))
    assert list_alerts(result) == [("moved", 3, 4), ("moved", 4, 5), ("moved", 5, 6)]


@pytest.mark.parametrize(
    "market",
    [{"corr": {0: 0.8, 5000: 0.4}}, {"corr": {0: 0.3, 5000: 0.8}}, {"lag": {0: 3, 5000: 3.3}}],
)
def test_strength_change_raises_no_alert(market):
    assert list_alerts(run_detector(15_000, **market)) == []


def test_stepwise_weakening_is_reported_as_lost():
    corr = {0: 0.8, 3000: 0.4, 6000: 0}
    assert list_alerts(run_detector(12_000, corr=corr)) == [("lost", 3, None)]


def test_gaps_spikes_and_volatility_change_raise_no_alert():
    pair = np.array(simulate.market(30_000, seed=7))
    pair[:, 20_000:] = pair[:, 19_999:20_000] * (pair[:, 20_000:] / pair[:, 19_999:20_000]) ** 30
    pair[:, 5000:10_000] = np.nan
    pair[1, 12_000:14_000] = pair[1, 11_999]
    pair[0, 16_000] *= 1e6
    result = study.detect_drift(pair)
    assert list_alerts(result) == []
    assert (result.lag[1000:] == 3).all()


def test_row_updates_and_copies_match_update_many():
    pair = np.array(simulate.market(3000, {0: 2, 1500: 6}, 0.8, activity=(0.9, 0.5), seed=1))
    expected = study.detect_drift(pair)
    assert list_alerts(expected) == [("moved", 2, 6)]
    operator, rows = st.LeadLagDrift(study.MAX_LAG), []
    for row, prices in enumerate(pair.T):
        operator = operator if row % 37 else copy.deepcopy(operator)
        rows.append(operator.update(*prices))
    np.testing.assert_allclose(np.array(rows, float).T, np.array(expected, float), rtol=1e-8)


@pytest.mark.parametrize(
    ("every", "false_alarm_every", "rows"),
    [(None, None, 1e6), (1, None, 2_592_000), (86_400, None, 1e4), (7, "1h", 515), (1, 99, 99)],
)
def test_converts_false_alarm_interval_to_rows(every, false_alarm_every, rows):
    operator = st.LeadLagDrift(5, false_alarm_every)
    if every:
        operator = operator.copy_for_graph(every * 10**9)
    assert operator.state.detector.false_alarm_interval == rows


def test_rejects_invalid_false_alarm_interval():
    with pytest.raises(ValueError, match="false_alarm_every must be an integer from 10"):
        st.LeadLagDrift(5, false_alarm_every=0)
    with pytest.raises(ValueError, match="false_alarm_every must be at least 10 bars of 1s"):
        st.LeadLagDrift(5, false_alarm_every="9s").copy_for_graph(10**9)
    with pytest.raises(ValueError, match="a duration needs a Graph"):
        st.LeadLagDrift(5, false_alarm_every="1d").update(1, 1)
