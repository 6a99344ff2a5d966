"""Version 1 operator snapshots restore, and continue with the outputs of the released code."""

from compression import zstd
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.formats.operator_cases import HEADER_BYTES, SECOND, flatten_state, get_defaults
from tests.test_contract import OPERATORS

PATH = Path(__file__).parents[1] / "fixtures/v1/operators.msgpack.zst"
RELEASED = msgspec.msgpack.decode(zstd.decompress(PATH.read_bytes()))
EXAMPLES = {repr(operator): operator for operator in OPERATORS}


@pytest.mark.parametrize("name", RELEASED)
def test_snapshot_continues_with_released_outputs(name):
    for case in RELEASED[name]["cases"]:
        operator = EXAMPLES[name].copy_for_graph(SECOND)
        operator.restore(case["snapshot"])
        result = operator.update_many(*case["inputs"])
        columns = result._asdict() if isinstance(result, tuple) else {"value": result}
        for field, expected in case["outputs"].items():
            if name == "Comparison(formula='|')":  # true | missing was missing, and is now true
                expected = np.where((np.abs(case["inputs"]) > 0).any(axis=0), 1.0, expected)
            np.testing.assert_allclose(columns[field], expected, 1e-8, 1e-10, err_msg=field)


@pytest.mark.parametrize("name", RELEASED)
def test_stored_fields_round_trip_under_their_released_keys(name):
    for case in RELEASED[name]["cases"]:
        operator = EXAMPLES[name].copy_for_graph(SECOND)
        operator.restore(case["snapshot"])
        actual, expected = (
            dict(flatten_state(msgspec.msgpack.decode(data[HEADER_BYTES:])["state"]))
            for data in (operator.snapshot(), case["snapshot"])
        )
        assert msgspec.msgpack.encode(actual, order="sorted") == msgspec.msgpack.encode(
            expected, order="sorted"
        )


@pytest.mark.parametrize("name", RELEASED)
def test_released_defaults_are_unchanged(name):
    """A snapshot omits default arguments, so a changed default would alter its meaning."""
    assert RELEASED[name]["defaults"].items() <= get_defaults(EXAMPLES[name]).items()
