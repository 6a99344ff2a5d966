"""Run the contract checks and the oracle comparison on every automatically discovered operator."""

import pickle

import msgspec
import pytest

import streamts as st
from streamts.checks import CHECKS, check_oracle, create_example_operators
from streamts.checks.harness import OperatorHarness
from streamts.serialization import HEADER
from tests.corruption import add_header, generate_mutations
from tests.oracles import load_oracles

OPERATORS = [op for op in create_example_operators() if type(op).__module__.startswith("streamts.")]
parametrize_operators = pytest.mark.parametrize("operator", OPERATORS, ids=repr)


@parametrize_operators
@pytest.mark.parametrize("check", CHECKS)
def test_passes_check(operator, check):
    check(OperatorHarness(operator))


@parametrize_operators
def test_matches_oracle(operator):
    check_oracle(OperatorHarness(operator), load_oracles()[type(operator)])


def test_every_public_operator_has_examples():
    exports = [getattr(st, name) for name in st.__all__]
    classes = {cls for cls in exports if isinstance(cls, type) and issubclass(cls, st.Operator)}
    assert classes - {st.Operator, st.PythonNode} <= {type(operator) for operator in OPERATORS}


@parametrize_operators
def test_pickle_round_trip(operator):
    harness = OperatorHarness(operator)
    original = harness.copy_operator()
    harness.run_operator(harness.simulate_inputs(row_count=100), original)
    assert pickle.loads(pickle.dumps(original)).snapshot() == original.snapshot()


@parametrize_operators
def test_remains_usable_after_malformed_snapshot(operator):
    harness = OperatorHarness(operator)
    target, inputs = harness.copy_operator(), harness.simulate_inputs(row_count=40)
    target.update_many(*inputs)
    saved = msgspec.msgpack.decode(target.snapshot()[HEADER.size :])
    out_of_range = map(add_header, map(msgspec.msgpack.encode, generate_out_of_range(saved)))
    rejected_count = 0
    for data in [*generate_mutations(target.snapshot(), 40), *out_of_range]:
        try:
            target.restore(data)
        except st.SnapshotError:
            rejected_count += 1
        assert len(next(iter(harness.run_operator(inputs, target).values()))) == 40
    assert rejected_count


def generate_out_of_range(content):
    """Yield copies of `content` in which one integer would be out of bounds as an array index."""
    for name, value in content.items():
        if isinstance(value, dict):
            yield from ({**content, name: nested} for nested in generate_out_of_range(value))
        elif isinstance(value, int):
            yield from ({**content, name: extreme} for extreme in (-(10**12), 10**12))
