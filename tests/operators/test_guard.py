"""Concurrent, re-entrant and misplaced calls give the right rows or an exception."""

import contextlib
import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import streamts as st
from streamts.operators import guard

MUTATING_CALLS = {
    "update": lambda operator: operator.update(9.0),
    "update with None": lambda operator: operator.update(None),
    "update_many": lambda operator: operator.update_many([9.0]),
    "skip": lambda operator: operator.skip(3),
    "flush": lambda operator: operator.flush(),
    "restore": lambda operator: operator.restore(b""),
}
ALL_CALLS = MUTATING_CALLS | {"snapshot": lambda op: op.snapshot(), "copy": copy.deepcopy}


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def build_ticks(values):
    return {"time": np.arange(len(values)), "key": ["a"] * len(values), "value": values}


def wire_operator(operator):
    graph = st.Graph()
    node = operator(graph.input("a"))
    graph.output(out=node)
    return graph, node


@pytest.mark.usefixtures("frequent_thread_switches")
def test_concurrent_calls_give_right_rows_or_raise():
    mean, ramp = st.RollingMean(8), np.arange(20_000.0)
    mean.update(0), mean.skip(2)
    snapshot, conflicts = mean.snapshot(), []

    def check_ramp():
        np.testing.assert_array_equal(mean.update_many(ramp)[7:], ramp[7:] - 3.5)

    def repeat_call(call):
        success_count = 0
        while success_count < 200 or not conflicts:
            try:
                call()
                success_count += 1
            except RuntimeError as error:
                conflicts.append(str(error))

    calls = [check_ramp, check_ramp, lambda: mean.update(1), lambda: mean.skip(5)]
    calls += [lambda: mean.restore(snapshot), lambda: pickle.loads(pickle.dumps(mean))]
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(repeat_call, calls))
    assert all("already in a call" in message for message in conflicts)
    check_ramp()


@pytest.mark.parametrize("name", ALL_CALLS)
@pytest.mark.parametrize("method", ["update", "update_many"])
def test_python_node_cannot_reenter_itself(name, method):
    def reenter_once(x):
        if x == 1:
            ALL_CALLS[name](node)
        return x

    node = st.PythonNode(reenter_once)
    with pytest.raises(RuntimeError, match="already in a call"):
        getattr(node, method)(1.0 if method == "update" else [1.0])
    assert node.update(2) == 2


def test_input_conversion_cannot_reenter():
    add, errors = st.Arithmetic("+"), []

    class Reentrant:
        def __float__(self):
            with pytest.raises(RuntimeError, match="already in a call") as caught:
                add.update(100, 100)
            errors.append(caught.value)
            return 2.0

        def __array__(self, dtype=None, copy=None):
            return np.array([float(self)])

    assert add.update(1, Reentrant()) == 3
    assert add.update_many([1], Reentrant()).tolist() == [3]
    assert len(errors) == 2


@pytest.mark.parametrize("name", MUTATING_CALLS)
def test_wired_operator_refuses_mutation(name):
    graph, node = wire_operator(st.RollingMean(2))
    for _ in "before the start", "after it":
        with pytest.raises(st.GraphStateError, match="RollingMean is a node of a graph"):
            MUTATING_CALLS[name](node.operator)
        graph.snapshot()
    assert graph.run(build_ticks([1.0, 3.0]))["out"].to_pylist() == [None, 2]


def test_retained_update_is_disabled_when_the_state_moves():
    mean = st.RollingMean(2)
    update = mean.update
    mean.move_state(np.zeros_like(mean.state.words))
    with pytest.raises(st.GraphStateError):
        update(1.0)


def test_copy_of_a_wired_operator_is_standalone():
    graph, node = wire_operator(st.RollingMean(2))
    graph.push_many(build_ticks([1.0, 3.0, 7.0]))
    graph.close()
    assert (node.operator.status, node.operator.missing) == ("ok", 0)
    assert copy.deepcopy(node.operator).update(9) == 8


def test_predict_sees_whole_rows_while_the_graph_runs_in_another_thread():
    values = np.random.default_rng(0).normal(size=2_000_000)
    graph, node = wire_operator(st.AR(3))
    expected = st.AR(3).update_many(values).forecast
    node.operator.predict()
    forecasts, is_done = [], threading.Event()

    def read_forecasts():
        while not is_done.is_set():
            with contextlib.suppress(st.GraphStateError):
                forecasts.append(node.operator.predict().mean[0])

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read_forecasts)
        try:
            actual = graph.run(build_ticks(values))["out_forecast"].to_numpy()
        finally:
            is_done.set()
        reader.result()
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    seen, valid = np.unique(forecasts)[:-1], np.sort(expected[np.isfinite(expected)])
    assert seen.size > 2
    assert (valid[np.searchsorted(valid, seen - 1e-14)] - seen < 1e-14).all()


def test_read_times_out_during_an_unfinished_write(monkeypatch):
    monkeypatch.setattr(guard, "READ_TIMEOUT_SECONDS", 0.01)
    _, node = wire_operator(st.AR(1))
    node.operator.state.write_sequence += 1
    with pytest.raises(st.GraphStateError, match="kept updating"):
        node.operator.predict()


def test_parameters_are_read_only():
    threshold = st.Threshold(above=5)
    for operator in threshold, wire_operator(threshold)[1].operator:
        with pytest.raises(AttributeError, match="above can't change"):
            operator.above = 1
        with pytest.raises(AttributeError, match="above can't change"):
            del operator.above
        assert operator.above == 5
    with pytest.raises(AttributeError, match="window can't change"):
        st.RollingMean("5s").window = 3
