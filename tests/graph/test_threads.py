"""Calls from several threads, from inside a node, and from an `on_late` listener."""

import gc
import itertools
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.errors import GraphStateError
from tests.graph.helpers import SECOND, get_defined, get_seconds, push_seconds, repeat_in_threads
from tests.graph.kinds import both_kinds, build_graph


@pytest.fixture(autouse=True)
def short_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def build_ticks(keys, seconds):
    """Return a tick of each key at each second, with that second as its value."""
    seconds = np.repeat(seconds, len(keys))
    columns = [seconds * SECOND, list(keys) * (seconds.size // len(keys)), seconds.astype(float)]
    return pa.record_batch(columns, schema=st.TICK_SCHEMA)


def push_mixed(graph, keys, second_count):
    for start in range(0, second_count, 200):
        graph.push_many(build_ticks(keys, np.arange(start, start + 150)))
        for second, key in itertools.product(range(start + 150, start + 200), keys):
            graph.push(key, second * SECOND, float(second))


@both_kinds
def test_concurrent_calls_return_every_row_once(kind):
    def define(a, b):
        return {"a": a, "mean": st.RollingMean(3)(b)}

    graph, copy, batches = build_graph(kind, define), build_graph(kind, define), []
    with repeat_in_threads(
        lambda: batches.append(graph.drain()),
        lambda: batches.append(graph.drain()),
        lambda: copy.restore(graph.snapshot()),
        lambda: (graph.stats, graph.late_ticks, repr(graph)),
    ):
        push_mixed(graph, "ab", 20_000)
    rows = pa.Table.from_batches([*batches, graph.close()]).sort_by("time")
    assert sum(len(batch) > 0 for batch in batches) > 5
    assert get_seconds(rows) == get_defined(rows) == list(range(20_000))
    assert get_defined(rows, "mean") == pytest.approx(list(range(1, 19_999)))


@both_kinds
def test_concurrent_producers_lose_no_tick(kind):
    graph = build_graph(kind, lateness="1d")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda key: push_mixed(graph, key, 10_000), "ab"))
    rows = graph.close()
    assert get_defined(rows, "a") == get_defined(rows, "b") == list(range(10_000))


@both_kinds
def test_push_that_races_with_close_is_in_a_row_or_raises(kind):
    def push_until_closed(graph, has_started):
        for second in itertools.count():
            try:
                graph.push("a", second * SECOND, float(second))
            except GraphStateError:
                return second
            has_started.set()

    with ThreadPoolExecutor(1) as pool:
        for _ in range(50):
            graph, has_started = build_graph(kind), threading.Event()
            future = pool.submit(push_until_closed, graph, has_started)
            has_started.wait()
            rows = graph.close()
            assert get_defined(rows) == list(range(future.result()))
            assert (len(graph.drain()), graph.stats.ticks) == (0, future.result())


@both_kinds
def test_concurrent_restore_corrupts_no_row(kind):
    graph, batches = build_graph(kind, lambda a, b: {"a": a, "change": b.diff()}), []
    initial = graph.snapshot()
    with repeat_in_threads(lambda: graph.restore(initial), lambda: batches.append(graph.drain())):
        push_mixed(graph, "ab", 10_000)
    rows = pa.Table.from_batches([*batches, graph.close()]).drop_null()
    assert len(rows) > 1000
    assert get_defined(rows) == get_seconds(rows)
    assert set(get_defined(rows, "change")) == {1}


@pytest.mark.parametrize("threads", [1, 3])
def test_concurrent_membership_changes_leave_other_keys_intact(threads):
    graph = st.KeyedGraph(lambda x: {"a": x}, "1s", keys=["a", "b"], threads=threads)
    others, batches = [f"other {i}" for i in range(300)], []
    with repeat_in_threads(
        lambda: (graph.add("c", *others), graph.remove("c", *others)),
        lambda: batches.append(graph.drain()),
        lambda: (graph.snapshot(), graph.stats, graph.members),
    ):
        push_mixed(graph, "abc", 2000)
    rows = pa.Table.from_batches([*batches, graph.close()])
    assert get_defined(rows) == get_seconds(rows)
    assert set(rows["key"].to_pylist()) <= {"a", "b", "c"}
    for key in "ab":
        assert get_defined(rows.filter(pa.compute.field("key") == key)) == list(range(2000))


@both_kinds
def test_rejects_second_concurrent_run(kind):
    graph, ticks, errors = build_graph(kind), build_ticks("ab", np.arange(5)), []

    def run_again(_):  # sinks are called in another thread
        with pytest.raises(GraphStateError, match="already in a run") as raised:
            graph.run(ticks)
        errors.append(raised.value)

    assert get_defined(graph.run(ticks, sinks=run_again)) == list(range(5))
    assert errors


CALLS = {
    "push": lambda graph, _: graph.push("a", 99 * SECOND, 1.0),
    "push_many": lambda graph, _: push_seconds(graph, 99),
    "drain": lambda graph, _: graph.drain(),
    "close": lambda graph, _: graph.close(),
    "snapshot": lambda graph, _: graph.snapshot(),
    "restore": lambda graph, snapshot: graph.restore(snapshot),
    "run": lambda graph, _: graph.run(build_ticks("a", np.arange(3))),
}


@both_kinds
@pytest.mark.parametrize("call", CALLS)
def test_call_from_node_raises_and_changes_no_row(kind, call):
    def call_graph(value):
        with pytest.raises(GraphStateError, match="inside one of its nodes"):
            CALLS[call](graph, initial)
        return value

    graph = build_graph(kind, lambda a, b: {"a": st.apply(call_graph, a)})
    initial = graph.snapshot()
    push_mixed(graph, "ab", 200)
    assert get_defined(graph.close()) == list(range(200))


@pytest.mark.parametrize("call", [*CALLS, "remove"])
def test_call_from_node_in_worker_thread_raises(call):
    keys, thread_ids = [f"key {i}" for i in range(20)], set()

    def call_graph(value):
        thread_ids.add(threading.get_ident())
        with pytest.raises(GraphStateError, match=r"inside one of its nodes|already in a run"):
            graph.remove(keys[0]) if call == "remove" else CALLS[call](graph, initial)
        return value

    graph = st.KeyedGraph(lambda x: {"a": st.apply(call_graph, x)}, "1s", threads=3)
    initial = graph.snapshot()
    graph.push_many(build_ticks(keys, np.arange(20)))
    assert sorted(get_defined(graph.close())) == sorted([*range(20)] * 20)
    assert len(thread_ids) > 1


@both_kinds
def test_on_late_listener_may_use_graph(kind):
    graph, batches = build_graph(kind, lateness=0), []

    def handle_late_tick(tick):
        graph.restore(graph.snapshot())
        graph.push("b", 6 * SECOND, tick.value)
        batches.append(graph.drain())

    graph.on_late(handle_late_tick)
    push_seconds(graph, 0, 1, 2, 3, 4, 1, 5)
    rows = pa.Table.from_batches([graph.drain(), *batches, graph.close()]).sort_by("time")
    assert (get_defined(rows), get_defined(rows, "b")) == ([0, 1, 2, 3, 4, 5], [1])


def test_on_late_listener_may_remove_key():
    graph = st.KeyedGraph(lambda x: {"a": x}, "1s", lateness=0, keys=["a", "b"])
    graph.on_late(lambda tick: graph.remove(tick.key))
    late_tick = build_ticks("a", np.array([1]))
    graph.push_many(pa.concat_batches([build_ticks("ab", np.arange(5)), late_tick]))
    graph.push_many(build_ticks("ab", np.arange(5, 8)))
    rows = graph.close().sort_by("key")
    assert (get_defined(rows), list(graph.members)) == ([*range(5), *range(8)], ["b"])


def test_keyed_snapshot_is_consistent_while_graph_changes(monkeypatch):
    """Between its time slices, keys tick, are removed and are added, which compacts the index."""
    keys, slice_count = [f"key {i}" for i in range(300)], 0
    graph, expected = (st.KeyedGraph(lambda x: {"a": x.diff(2)}, "1s", threads=2) for _ in range(2))
    for each in graph, expected:
        each.push_many(build_ticks(keys, np.arange(5)))
        each.drain()

    def change_graph(_):
        nonlocal slice_count
        slice_count += 1
        if slice_count <= 3:
            graph.remove(*list(graph.members)[-200:])
            new_keys = [f"new {slice_count} {i}" for i in range(200)]
            graph.push_many(build_ticks(keys[:100] + new_keys, np.array([4 + slice_count])))

    monkeypatch.setattr("streamts.graph.keyed.snapshot.SnapshotJob.yield_to_graph", change_graph)
    monkeypatch.setattr("streamts.graph.keyed.snapshot.TIME_SLICE", 1e-4)
    snapshot = graph.snapshot()
    monkeypatch.undo()
    assert slice_count > 3
    graph.restore(snapshot)
    graph.drain()
    assert graph.stats == expected.stats
    for each in graph, expected:
        each.push_many(build_ticks(keys, np.arange(5, 8)))
    assert graph.close().sort_by("key") == expected.close().sort_by("key")


def test_few_ticks_use_workers_if_graph_has_many_nodes():
    keys, threads = [f"key {i}" for i in range(32)], set()

    def record_thread(value):
        threads.add(threading.current_thread())
        return value

    def define_outputs(x):
        return {f"out_{i}": st.apply(record_thread, x + i) for i in range(25)}

    graph = st.KeyedGraph(define_outputs, "1s", 0, threads=2)
    for second in range(20):
        graph.push_many(build_ticks(keys, np.array([second])))
    assert len(threads) == 2


def test_workers_are_reused_and_end_with_graph():
    keys, workers = [f"key {i}" for i in range(300)], set()

    def record_thread(value):
        workers.add(threading.current_thread())
        return value

    graph = st.KeyedGraph(lambda x: {"a": st.apply(record_thread, x)}, "1s", threads=2)
    for second in range(6):
        graph.push_many(build_ticks(keys, np.array([second])))
    [worker] = workers - {threading.current_thread()}
    del graph
    gc.collect()
    worker.join(timeout=30)
    assert not worker.is_alive()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_forked_process_starts_its_own_workers():
    keys = [f"key {i}" for i in range(300)]
    graph = st.KeyedGraph(lambda x: {"a": x}, "1s", threads=2)
    graph.push_many(build_ticks(keys, np.arange(3)))
    ticks = build_ticks(keys, np.array([3]))
    child = multiprocessing.get_context("fork").Process(target=graph.push_many, args=[ticks])
    child.start()
    child.join(timeout=30)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
