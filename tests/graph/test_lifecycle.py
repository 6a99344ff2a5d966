"""Failed nodes, interrupted calls, repeated runs and memory limits, in both kinds of graph."""

import gc
import itertools
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.errors import GraphStateError
from streamts.graph import memory_limit
from streamts.monitor import pair_outputs
from tests.graph.helpers import SECOND, get_defined, mark_idle, push_seconds, simulate_market
from tests.graph.kinds import both_kinds, build_graph


def define_inverse(a, *_):
    return {"a": a, "inverse": st.apply(lambda x: 1 / (x - 3), a)}


def define_analysis(a, b):
    return {"a": a, "corr": st.RollingCorr(20)(*st.returns(a, b))}


def assert_failed_until_restored(graph, snapshot):
    """The snapshot was taken after the ticks at seconds 0 to 2."""
    for call in graph.snapshot, lambda: graph.push("a", 0, 1.0), lambda: push_seconds(graph, 9):
        with pytest.raises(GraphStateError, match="has failed"):
            call()
    graph.drain()
    graph.restore(snapshot)
    push_seconds(graph, 4, 5)
    assert get_defined(graph.close()) == [1, 2, 4, 5]


@both_kinds
def test_node_failure_during_idleness_fails_graph_until_restored(kind):
    graph = build_graph(kind, define_inverse)
    push_seconds(graph, 0, 1, 2)
    snapshot = graph.snapshot()
    push_seconds(graph, 3)
    with pytest.raises(ZeroDivisionError):
        mark_idle(graph, 0, 30)
    assert_failed_until_restored(graph, snapshot)


@pytest.mark.parametrize("cause", ["eviction", "removal"])
def test_node_failure_during_eviction_fails_graph_until_restored(cause):
    graph = st.KeyedGraph(define_inverse, "1s", idle_after="1h", evict_after="1min")
    push_seconds(graph, 0, 1, 2)
    snapshot = graph.snapshot()
    push_seconds(graph, 3)
    with pytest.raises(ZeroDivisionError):
        graph.remove("a") if cause == "removal" else push_seconds(graph, *range(4, 200), key="b")
    assert_failed_until_restored(graph, snapshot)


@pytest.mark.parametrize("method", ["flush", "restore"])
def test_failure_in_object_node_method_fails_graph(method):
    class Detector:
        def update(self, x):
            return (False,)

        def snapshot(self):
            return b""

        def restore(self, data):
            pass

    setattr(Detector, method, lambda *_: 1 / 0)
    graph = build_graph(
        "plain", lambda a, b: {"a": st.apply(Detector(), a, returns={"fired": bool})}
    )
    with pytest.raises(ZeroDivisionError):
        graph.close() if method == "flush" else graph.restore(graph.snapshot())
    with pytest.raises(GraphStateError, match="has failed"):
        graph.snapshot()


def call_with_interrupt(function, delay):
    """Return whether a KeyboardInterrupt, from a signal after `delay` seconds, stopped the call."""
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    timer = signal.setitimer(signal.ITIMER_REAL, 0)  # that of pytest-timeout
    gc.disable()  # Python ignores an interrupt in a weak reference's callback
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        function()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
    return False


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


needs_timer = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no setitimer")


@needs_timer
@both_kinds
def test_interrupted_push_leaves_consistent_or_failed_graph(kind):
    ticks, rng = simulate_market(0, 20_000), np.random.default_rng(0)
    ticks = ticks.take(np.argsort(np.arange(len(ticks)) + rng.uniform(0, 20, len(ticks))))
    graph = build_graph(kind, define_analysis)
    initial, interrupt_count = graph.snapshot(), 0
    graph.push_many(ticks)
    expected = graph.close()
    assert graph.stats.late > 100
    graph.restore(initial)
    duration = measure_seconds(lambda: graph.push_many(ticks))
    for delay in rng.uniform(1e-6, duration / 2, 40):
        graph.drain()
        graph.restore(initial)
        interrupt_count += call_with_interrupt(lambda: graph.push_many(ticks), delay)
        try:
            graph.restore(graph.snapshot())
        except GraphStateError:
            graph.drain()
            graph.restore(initial)
        graph.push_many(ticks[graph.stats.ticks :])
        assert graph.close() == expected
    assert interrupt_count > 3


@needs_timer
@both_kinds
def test_run_can_be_repeated_after_interrupt(kind):
    graph, ticks = build_graph(kind, define_analysis), simulate_market(1, 20_000)
    expected, interrupt_count = graph.run(ticks), 0
    duration = measure_seconds(lambda: graph.run(ticks))
    for delay in np.random.default_rng(0).uniform(1e-6, duration, 60):
        interrupt_count += call_with_interrupt(lambda: graph.run(ticks), delay)
        assert graph.run(ticks) == expected
    assert interrupt_count > 3


@both_kinds
def test_run_starts_from_same_state_each_time(kind):
    graph, ticks = build_graph(kind, define_analysis), simulate_market(2)
    expected = graph.run(ticks)
    assert len(graph.run(ticks[:100])) < len(expected)
    assert (graph.run(ticks), graph.stats.ticks) == (expected, len(ticks))
    graph = build_graph(kind, define_analysis)
    graph.push_many(ticks[:500])
    earlier = pa.table(graph.drain())
    for _ in range(2):
        assert pa.concat_tables([earlier, graph.run(ticks[500:])]) == expected


@both_kinds
@pytest.mark.parametrize("cause", ["node", "sink", "input"])
def test_run_can_be_repeated_after_failure(kind, cause):
    graph = build_graph(kind, define_inverse)
    valid = {"time": [0, SECOND, 2 * SECOND], "key": ["a"] * 3, "value": [1.0, 2.0, 4.0]}
    ticks = valid | {"value": {"node": [2, 3, 4], "sink": [7, 8, 9], "input": list("xyz")}[cause]}
    for _ in range(2):
        with pytest.raises((ZeroDivisionError, ValueError)):
            graph.run(ticks, sinks=(lambda _: 1 / 0) if cause == "sink" else None)
        assert get_defined(graph.run(valid), "inverse") == [-0.5, -1, 1]


def test_rejects_repeated_run_of_node_without_snapshot():
    class Identity:
        def update(self, x):
            return x

    graph = build_graph("plain", lambda a, b: {"a": st.apply(Identity(), a)})
    with pytest.raises(ValueError, match="need the columns"):
        graph.run({"key": ["a"]})
    assert len(graph.run(simulate_market(0, 10)))
    with pytest.raises(GraphStateError, match=r"can't be run again.*Identity"):
        graph.run(simulate_market(0, 10))


def test_rejects_64_symbols_at_max_lag_2000_before_allocating(monkeypatch):
    monkeypatch.setattr(memory_limit, "get_physical_memory", lambda: 16 << 30)
    pairs = list(itertools.combinations(map(str, range(64)), 2))
    with pytest.raises(ValueError, match=r"2,016 keys or pairs need \d+\.\d GiB.* 16.0 GiB"):
        st.KeyedGraph(lambda a, b: pair_outputs(a, b, max_lag=2000), "1s", pairs=pairs)


def test_rejects_nodes_and_keys_beyond_memory_limit(monkeypatch):
    monkeypatch.setattr(memory_limit, "get_physical_memory", lambda: 20 << 20)
    mean, stream = st.RollingMean(100_000), st.Graph().input("a")
    with pytest.raises(ValueError, match=r"\d+ nodes need .* over the limit"):
        [mean(stream) for _ in range(100)]
    graph = st.KeyedGraph(lambda x: {"mean": mean(x)})
    with pytest.raises(ValueError, match=r"100 keys or pairs need .* over the limit"):
        graph.add(*map(str, range(100)))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@both_kinds
def test_dropped_graphs_release_memory(kind):
    code = """if True:
    import re, sys
    from pathlib import Path
    import streamts as st
    from tests.graph.helpers import simulate_market
    from tests.graph.kinds import build_graph
    def run_graphs(count):
        for _ in range(count):
            build_graph(sys.argv[1], lambda a, b: {"mean": st.RollingMean(5)(a)}).run(ticks)
        return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
    ticks = simulate_market(0, 200)
    before = run_graphs(1)
    print(run_graphs(1200) - before)
    """
    growth_kilobytes = int(subprocess.check_output([sys.executable, "-c", code, kind]))
    assert growth_kilobytes < 100_000
