"""Checks that every way of running an operator on the same rows gives the same results."""

import copy

import numpy as np
import pyarrow as pa

from streamts.checks.harness import (
    LOOSE_TOLERANCE,
    STRICT_TOLERANCE,
    OperatorHarness,
    Results,
    concatenate_results,
    select_rows,
)
from streamts.durations import SECOND
from streamts.errors import ArgumentError
from streamts.runtime.graphs import Graph


def check_causality(harness: OperatorHarness) -> None:
    """Check that no result depends on a later row."""
    inputs, split = harness.simulate_inputs(missing_rate=0.02), harness.row_count * 2 // 3 + 1
    modified = np.concatenate([inputs[:, :split], harness.simulate_inputs()[:, split:]], axis=1)
    actual = select_rows(harness.run_operator(inputs), slice(split))
    expected = select_rows(harness.run_operator(modified), slice(split))
    harness.assert_close(actual, expected, STRICT_TOLERANCE, "depends on later rows")


def check_chunking(harness: OperatorHarness) -> None:
    """Check that the results do not depend on the number of rows per call."""
    inputs = harness.simulate_inputs(missing_rate=0.02)
    expected = harness.run_operator(inputs)
    operator = harness.copy_operator()
    rows = [harness.split_fields(operator.update(*row)) for row in inputs.T]
    actual = {name: np.array([row[name] for row in rows]) for name in expected}
    harness.assert_close(actual, expected, STRICT_TOLERANCE, "update differs from update_many")
    operator = harness.copy_operator()
    splits = np.sort(harness.rng.integers(harness.row_count, size=40))
    chunks = np.split(inputs, [0, *splits], axis=1)
    actual = concatenate_results([harness.run_operator(chunk, operator) for chunk in chunks])
    harness.assert_close(actual, expected, STRICT_TOLERANCE, "depends on the chunk size")


def check_graph(harness: OperatorHarness) -> None:
    """Check that the results in a graph equal those of `update_many`."""
    inputs, row_count = harness.simulate_inputs(missing_rate=0.02), harness.row_count
    graph, keys = Graph(every="1s"), [f"input {i}" for i in range(len(inputs))]
    graph.output(out=harness.copy_operator()(*map(graph.input, keys)))
    times = np.repeat(np.arange(row_count) * SECOND, len(keys))
    table = graph.run({"time": times, "key": keys * row_count, "value": inputs.T.ravel()})
    actual, expected = _read_results(harness, table[:row_count]), harness.run_operator(inputs)
    harness.assert_close(actual, expected, STRICT_TOLERANCE, "differs in a graph")


def check_ticks(harness: OperatorHarness) -> None:
    """Check that on a tick stream, the rows do not depend on the order of arrival or a restart."""
    inputs, operator = harness.simulate_inputs(missing_rate=0.02), harness.operator
    fields = {f"input {i}": values for i, values in enumerate(inputs)}
    times = np.cumsum(harness.rng.integers(1, SECOND, harness.row_count))
    ticks = pa.table({"time": times, "key": ["a"] * times.size, "value": inputs[0], **fields})

    def create_graph() -> Graph:
        graph = Graph(every="1s")
        graph.output(out=operator(*(graph.input_ticks("a")[name] for name in fields)))
        return graph

    try:
        first, second = create_graph(), create_graph()
    except ArgumentError:  # it takes a duration only on bars
        return
    shuffled = ticks.take(np.argsort(times + harness.rng.integers(SECOND, size=times.size)))
    first.push_many(shuffled[: times.size // 2])
    second.restore(first.snapshot())
    second.push_many(shuffled[times.size // 2 :])
    actual = _read_results(harness, pa.Table.from_batches([first.drain(), second.close()]))
    expected = _read_results(harness, create_graph().run(ticks))
    message = "on ticks, depends on the order of arrival or on a restart"
    harness.assert_close(actual, expected, LOOSE_TOLERANCE, message)


def check_snapshot(harness: OperatorHarness) -> None:
    """Check that a restored snapshot and a deep copy both continue with the same results."""
    inputs = harness.simulate_inputs(missing_rate=0.02)
    results = harness.run_operator(inputs)
    for split in 0, 1, 7, *harness.rng.integers(harness.row_count, size=6):
        original, restored = harness.copy_operator(), harness.copy_operator()
        harness.run_operator(inputs[:, :split], original)
        # `restore` must discard the state that these rows create.
        harness.run_operator(harness.simulate_inputs()[:, :50], restored)
        restored.restore(original.snapshot())
        harness.assert_true(restored.status == original.status, "status differs after restore")
        expected = select_rows(results, slice(split, None))
        for clone in restored, copy.deepcopy(original):
            actual = harness.run_operator(inputs[:, split:], clone)
            message = f"differs after a restore or copy at row {split}"
            harness.assert_close(actual, expected, LOOSE_TOLERANCE, message)


def _read_results(harness: OperatorHarness, table: pa.Table) -> Results:
    """Return the fields of the output "out", as `update_many` would."""
    results: Results = {}
    for field in harness.operator.fields:
        column = table[f"out_{field.name}" if harness.operator.result_type else "out"]
        null_value = {"numbers": [None] * field.width, "flag": False}.get(field.kind)
        values = [null_value if value is None else value for value in column.to_pylist()]
        results[field.name] = np.array(values, float)
    return results
