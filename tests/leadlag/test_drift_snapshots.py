"""Snapshots of `LeadLagDrift` that the released code wrote, in each phase of a change."""

from compression import zstd
from pathlib import Path

import msgspec
import numpy as np
import pytest

import streamts as st
from streamts.operators.leadlag.scores import SMOOTHED
from streamts.serialization import HEADER
from tests.leadlag.drift_cases import MAX_LAG

PATH = Path(__file__).parents[1] / "fixtures/v1/lead_lag_drift.msgpack.zst"
CASES = msgspec.msgpack.decode(zstd.decompress(PATH.read_bytes()))


def restore_operator(name):
    operator = st.LeadLagDrift(MAX_LAG)
    operator.restore(CASES[name]["snapshot"])
    return operator


@pytest.mark.parametrize("name", CASES)
def test_snapshot_continues_with_released_outputs(name):
    result = restore_operator(name).update_many(*CASES[name]["inputs"])
    for field, expected in CASES[name]["outputs"].items():
        np.testing.assert_allclose(getattr(result, field), expected, 1e-8, 1e-10, err_msg=field)


@pytest.mark.parametrize("name", CASES)
def test_stored_fields_round_trip_under_their_released_keys(name):
    actual, expected = (
        msgspec.msgpack.encode(msgspec.msgpack.decode(data[HEADER.size :])["state"], order="sorted")
        for data in (restore_operator(name).snapshot(), CASES[name]["snapshot"])
    )
    assert actual == expected


@pytest.mark.parametrize("change_type", ["moved", "reversed", "lost"])
def test_pending_change_fires_on_first_row_after_restore(change_type):
    name = f"{change_type}-pending"
    result = restore_operator(name).update_many(*CASES[name]["inputs"])
    assert getattr(result, change_type)[0]


def test_cases_cover_smoothed_view_negative_sign_and_unconfirmed_relationship():
    assert restore_operator("reversed-pending").state.detector.selected_view == SMOOTHED
    detector = restore_operator("moved-unconfirmed").state.detector
    assert (detector.sign, detector.is_confirmed) == (-1, False)
