"""Snapshots that an earlier release wrote must restore, and give the uninterrupted results.

The files in `fixtures/v1/snapshots` are never rewritten. A new operator's is added by running this
module, which writes only those that are absent.
"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.checks.harness import OperatorHarness
from streamts.operators.transforms.levels import Levels
from tests.test_contract import OPERATORS

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "fixtures/v1/snapshots"
ROW_COUNT = 150


def get_snapshot_path(operator):
    return (
        SNAPSHOT_DIRECTORY / f"{re.sub(r'[^A-Za-z0-9]+', '-', repr(operator)).strip('-')}.snapshot"
    )


# The first example of each class, and all of those whose state has several layouts.
STORED_OPERATORS = [*{type(op): op for op in reversed(OPERATORS)}.values()]
STORED_OPERATORS += [
    op for op in OPERATORS if isinstance(op, st.ACF | st.AR) and op not in STORED_OPERATORS
]


def generate_prices(series_count, row_count):
    """Return deterministic prices. A random generator's stream may change between releases."""
    steps = np.arange(1, row_count + series_count + 1) ** 3 * 7919 % 1009 / 1009 - 0.5
    return np.array(
        [50 + steps[series_count - i :][:row_count].cumsum() for i in range(series_count)]
    )


def split_inputs(operator):
    return np.split(
        operator.example_inputs(generate_prices(operator.arity, 2 * ROW_COUNT)), 2, axis=1
    )


def build_warm_operator(operator):
    copy = operator.copy_for_graph(10**9)
    copy.update_many(*split_inputs(operator)[0])
    return copy


def define_outputs(a, b):
    return {"corr": st.RollingCorr(10)(*st.returns(a, b)), "ar": st.AR(1)(a.hold(2) - b)}


def build_plain_graph():
    graph = st.Graph(every="2s")
    graph.output(**define_outputs(graph.input("a"), graph.input("b")))
    return graph


GRAPHS = {
    "graph": build_plain_graph,
    "keyed-graph": lambda: st.KeyedGraph(
        define_outputs, every="2s", pairs=[("a", "b"), ("c", "a")]
    ),
}
TICKS = st.simulate.ticks(dict(zip("abc", generate_prices(3, 100), strict=True)))


def build_warm_graph(name):
    graph = GRAPHS[name]()
    graph.push_many(TICKS[:151])
    graph.drain()
    return graph


@pytest.mark.parametrize("operator", STORED_OPERATORS, ids=repr)
def test_restores_version_1_operator_snapshot(operator):
    harness, second_half = OperatorHarness(operator), split_inputs(operator)[1]
    restored = harness.copy_operator()
    restored.restore(get_snapshot_path(operator).read_bytes())
    actual, expected = (
        harness.run_operator(second_half, copy)
        for copy in (restored, build_warm_operator(operator))
    )
    if isinstance(operator, Levels):  # only the steps of a scaled level are defined, not its origin
        for fields in actual, expected:
            fields |= {name: np.diff(fields[name]) for name in ("scaled_x", "scaled_y")}
    harness.assert_close(actual, expected, 1e-8, "differs")


@pytest.mark.parametrize("name", GRAPHS)
def test_restores_version_1_graph_snapshot(name):
    restored, uninterrupted = GRAPHS[name](), build_warm_graph(name)
    restored.restore((SNAPSHOT_DIRECTORY / f"{name}.snapshot").read_bytes())
    assert restored.stats == uninterrupted.stats
    actual, expected = (
        pa.table(g.push_many(TICKS[151:]) or g.close()) for g in (restored, uninterrupted)
    )
    assert actual["time"] == expected["time"]
    for column in "corr", "ar_forecast":
        assert actual[column].to_pylist() == pytest.approx(expected[column].to_pylist(), rel=1e-8)


if __name__ == "__main__":
    SNAPSHOT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    states = {
        get_snapshot_path(operator): build_warm_operator(operator) for operator in STORED_OPERATORS
    }
    states |= {SNAPSHOT_DIRECTORY / f"{name}.snapshot": build_warm_graph(name) for name in GRAPHS}
    for path, state in states.items():
        if not path.exists():
            path.write_bytes(state.snapshot())
