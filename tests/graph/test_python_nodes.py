"""Python functions and objects as nodes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from tests.graph.helpers import (
    SECOND,
    push_seconds,
)


class HighResult(NamedTuple):
    fired: bool
    count: int


class HighDetector:
    """Fires on each new high, and once more at the end."""

    def __init__(self):
        self.high, self.count = -np.inf, 0

    def update(self, x) -> HighResult:
        fired, self.high = x > self.high, max(x, self.high)
        self.count += fired
        return HighResult(fired, self.count)

    def flush(self):
        return HighResult(True, -1)


class RestorableHighDetector(HighDetector):
    def snapshot(self):
        return f"{self.high} {self.count}".encode()

    def restore(self, data):
        self.high, self.count = map(float, data.split())


def build_node_graph(target):
    graph = st.Graph(every="1s")
    a = graph.input("a")
    pair = st.apply(divmod, a, 2, returns=["half", "rest"])
    graph.output(new=st.apply(target, a), mean=st.RollingMean(2)(pair.half))
    return graph


def test_python_functions_and_objects_are_nodes():
    first, second = (
        build_node_graph(RestorableHighDetector()),
        build_node_graph(RestorableHighDetector()),
    )
    push_seconds(first, 2, 4, 7)
    batches = [first.drain()]
    second.restore(first.snapshot())
    table = pa.Table.from_batches([*batches, second.close()])
    assert table.drop_columns("time").to_pydict() == {
        "new_fired": [True, False, True, False, False, True, True],
        "new_count": [1, None, 2, None, None, 3, -1],
        "mean": [None, None, 1.5, None, None, 2.5, None],
    }


def test_snapshot_error_names_node_without_snapshot():
    with pytest.raises(st.SnapshotError, match=r"PythonNode\(HighDetector\) can't be saved"):
        build_node_graph(HighDetector()).snapshot()


def test_node_exception_propagates_and_fails_graph():
    graph = st.Graph(lateness=0)
    graph.output(out=st.apply(lambda x: 1 / (x - 2), graph.input("a")))
    push_seconds(graph, 0, 1, 2)
    with pytest.raises(ZeroDivisionError) as raised:
        graph.push("a", 3 * SECOND, 3.0)
    assert raised.value.__notes__ == ["raised in the node PythonNode(<lambda>)"]
    assert graph.drain()["out"].to_pylist() == [-0.5, -1]
    with pytest.raises(RuntimeError, match="has failed"):
        push_seconds(graph, 4)


def test_callback_that_never_runs_fails_the_call(monkeypatch):
    """ctypes discards a KeyboardInterrupt that is raised on entry to the callback."""
    monkeypatch.setattr(st.PythonNode, "_run_kernel", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        st.PythonNode(abs).update_many([1.0, 2.0])
