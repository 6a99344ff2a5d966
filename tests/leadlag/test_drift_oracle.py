"""`LeadLagDrift` against its oracle, on change types that the shared checks do not cover."""

import numpy as np
import pytest

import streamts as st
from streamts.checks import check_oracle
from streamts.checks.harness import OperatorHarness
from streamts.durations import SECOND
from tests.leadlag.drift_cases import MAX_LAG, simulate_broad_peak
from tests.oracles.lead_lag_drift import detect_drift


def assert_matches_oracle(prices):
    operator = st.LeadLagDrift(MAX_LAG).copy_for_graph(SECOND)
    expected, actual = detect_drift(operator, *prices), operator.update_many(*prices)._asdict()
    assert expected.keys() == actual.keys()
    for field, column in actual.items():
        np.testing.assert_allclose(column, expected[field], 1e-8, 1e-10, err_msg=field)
    return {field: int(expected[field].sum()) for field in ("moved", "reversed", "lost")}


def test_every_change_type_matches_oracle():
    lag = {0: 2, 700: 6, 1400: -5}
    corr = {0: -0.8, 2100: -0.4, 3500: 0}  # the change of strength must raise no alert
    prices = st.simulate.market(6000, lag, corr, activity=(1, 0.9), spread=5e-5, seed=1)
    assert assert_matches_oracle(prices) == {"moved": 1, "reversed": 1, "lost": 1}


def test_broad_peak_matches_oracle():
    assert assert_matches_oracle(simulate_broad_peak()) == {"moved": 0, "reversed": 1, "lost": 0}


@pytest.mark.parametrize("arguments", st.LeadLagDrift.examples, ids=str)
def test_detector_that_never_fires_fails_oracle(arguments, monkeypatch):
    harness = OperatorHarness(st.LeadLagDrift(**arguments))
    check_oracle(harness, detect_drift)
    update_many = st.LeadLagDrift.update_many

    def update_without_firing(operator, *columns):
        result = update_many(operator, *columns)
        return result._replace(fired=np.zeros_like(result.fired))

    monkeypatch.setattr(st.LeadLagDrift, "update_many", update_without_firing)
    with pytest.raises(AssertionError, match=r"\)\.fired: "):
        check_oracle(harness, detect_drift)
