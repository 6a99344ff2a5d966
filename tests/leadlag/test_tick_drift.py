"""`LeadLagDrift` on exact timestamps, and the lead that the monitor reports after its alerts."""

import numpy as np
import pytest

import streamts as st
from benchmarks.studies.lead_lag import markets
from benchmarks.studies.lead_lag.markets import Feed
from streamts.durations import SECOND
from tests.leadlag.tick_cases import (
    MILLISECOND,
    run_operator,
    simulate_reacting_feeds,
    simulate_sampled_feeds,
)


def find_alerts(a, b, every="1s", **arguments):
    return run_operator(st.LeadLagDrift("20s", **arguments), a, b, every).query("fired")


@pytest.mark.parametrize(
    ("lags", "corr", "every"),
    [((10, 110), 0.8, "1s"), ((40, -460), -0.8, "1min"), ((300, 5300), 0.8, "100ms")],
)
def test_shift_is_reported_once(lags, corr, every):
    alerts = find_alerts(*simulate_reacting_feeds(7200, lags, corr), every)
    [(time, alert)] = alerts.iterrows()
    assert alert["old_seconds"] == pytest.approx(lags[0] / 1000, abs=0.005)
    assert alert["shift_seconds"] == pytest.approx((lags[1] - lags[0]) / 1000, rel=0.2)
    assert (alert["reversed"], alert["moved"]) == (lags[1] < 0, lags[1] > 0)
    assert 3500 < time < 4200
    assert time - alert["since_seconds"] == pytest.approx(3600, abs=120)


def test_swapped_inputs_negate_alert():
    a, b = simulate_reacting_feeds(7200, (10, 510))
    [shift] = find_alerts(b, a)["shift_seconds"]
    assert shift == pytest.approx(-0.5, rel=0.2)


def test_shift_within_bar_is_found_without_timing():
    a, b = (Feed(t, np.log(x)) for t, x in simulate_sampled_feeds(1800, (200, -200)))
    [(_, alert)] = find_alerts(a, b, log=False).iterrows()
    assert (alert["old_seconds"], alert["new_seconds"]) == (0.2, -0.2)


def test_small_shift_moves_lead_without_alert():
    rows = run_operator(st.LeadLagDrift("20s"), *simulate_reacting_feeds(7200, (10, 25)))
    assert not rows["fired"].any()
    assert rows["seconds"].iloc[-1] == pytest.approx(0.025, abs=0.004)


def test_simultaneous_ticks_of_unrelated_prices_have_no_lead():
    a, b = simulate_reacting_feeds(7200, (10, 510))
    noise = st.simulate.random_walk(b.times.size, start=1000, seed=1)
    rows = run_operator(st.LeadLagDrift("20s"), a, Feed(b.times, noise))
    assert not rows["fired"].any()
    assert rows["seconds"].isna().all()


def test_lost_relationship_is_reported():
    a, b = simulate_reacting_feeds(7200, (10, 10))
    other = simulate_reacting_feeds(7200, (10, 10), seed=1)[1].select_period(3600 * SECOND, 2**62)
    b = Feed(*map(np.concatenate, zip(b.select_period(0, 3600 * SECOND), other, strict=True)))
    assert find_alerts(a, b)["lost"].tolist() == [True]


def test_phase_jump_of_periodic_sensor_is_no_shift():
    x, y = st.simulate.market(7200, lag=0, corr=0.8, seed=1)
    x_times, y_times = np.arange(7200) * 1000 + np.random.default_rng(0).integers(0, 9, (2, 7200))
    b = Feed(y_times * MILLISECOND, y).delay(300 * MILLISECOND, 3600 * SECOND)
    assert find_alerts(Feed(x_times * MILLISECOND, x), b).empty


def test_monitor_reports_new_lead_from_alert_on():
    rows = markets.run_monitor(*simulate_reacting_feeds(7200, (300, -400)))
    [time] = rows.query("drift_fired").index
    assert rows["lead_leader"].iloc[3000] == 1
    assert (rows.loc[time:, "lead_leader"] == -1).all()
    assert rows.loc[time:, "lead_seconds"].between(-0.55, -0.25).all()


def test_real_feed_delayed_by_500_ms_is_noticed(data):
    a, b = (markets.load_feed(data, name) for name in markets.TRIAL_PAIRS["SPY, AIG"])
    instant = np.datetime64("2013-10-07T17:00", "ns").astype(np.int64)
    period = instant - markets.TRIAL_SPAN, instant + markets.TRIAL_SPAN
    a, b = a.select_period(*period), b.select_period(*period)
    assert find_alerts(a, b).empty
    [(time, alert)] = find_alerts(a, b.delay(500 * MILLISECOND, instant)).iterrows()
    assert 0 < time - instant / SECOND < 25 * 60
    assert alert["shift_seconds"] == pytest.approx(0.5, rel=0.2)
