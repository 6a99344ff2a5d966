"""Version 1 snapshots of a long-season SARIMAX restore, during and after a gap."""

from compression import zstd
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.formats.operator_cases import HEADER_BYTES
from tests.formats.sarimax_cases import create_operator

PATH = Path(__file__).parents[1] / "fixtures/v1/sarimax.msgpack.zst"
RELEASED = msgspec.msgpack.decode(zstd.decompress(PATH.read_bytes()))


@pytest.mark.parametrize("name", RELEASED)
def test_snapshot_continues_with_released_outputs(name):
    case, operator = RELEASED[name], create_operator()
    operator.restore(case["snapshot"])
    result = operator.update_many(*case["inputs"])
    for field, expected in case["outputs"].items():
        np.testing.assert_allclose(getattr(result, field), expected, 1e-8, 1e-10, err_msg=field)


@pytest.mark.parametrize("name", RELEASED)
def test_non_initial_fields_round_trip_under_their_released_keys(name):
    snapshot, operator = RELEASED[name]["snapshot"], create_operator()
    operator.restore(snapshot)
    saved = operator.state.save()
    assert saved["revisions"]["arrears"].any()
    assert 0 < saved["estimator"]["activity"][0] < 1
    actual, expected = (
        msgspec.msgpack.decode(data[HEADER_BYTES:]) for data in (operator.snapshot(), snapshot)
    )
    assert actual == expected
