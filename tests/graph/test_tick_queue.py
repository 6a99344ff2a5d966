"""The memory that ticks need while they wait, and ticks that take the slow paths of the engine."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.graph.base import get_executor
from streamts.graph.engine.tick_queue import LONG_QUEUE_TICKS, MAX_QUEUED_TICKS, SEQUENCE, TickQueue
from tests.graph.helpers import SECOND
from tests.graph.kinds import both_kinds, build_graph

START = 1_800_000_000 * SECOND


def define_volume(a, b):
    return {"volume": a["size"].sum(), "first": a.first()}


def build_ticks(times, key="a"):
    values = np.arange(len(times), dtype=float)
    columns = {"key": pa.repeat(key, len(times)), "value": values, "size": np.ones(len(times))}
    return pa.table({"time": START + np.asarray(times, np.int64), **columns})


def get_queue_count(graph):
    return get_executor(graph).runners[0].tick_queue.count


def test_burst_with_one_timestamp_is_complete_and_its_queue_is_bounded():
    graph, count = build_graph("plain", define_volume), MAX_QUEUED_TICKS + 200_000
    graph.push_many(build_ticks(np.zeros(count)))
    assert get_queue_count(graph) <= MAX_QUEUED_TICKS
    assert graph.close().drop_columns("time").to_pylist() == [{"volume": count, "first": 0}]
    assert graph.stats.late == 0


def test_ticks_of_a_long_bar_wait_only_for_the_watermark():
    graph = build_graph("plain", define_volume, every="1d")
    times = np.arange(200_000) * 10**7 + np.random.default_rng(0).integers(0, SECOND, 200_000)
    graph.push_many(build_ticks(times))
    assert get_queue_count(graph) <= LONG_QUEUE_TICKS
    graph.push_many(build_ticks([times[-1] - 20 * SECOND]))
    graph.push_many(build_ticks([times[-1] + 1]))
    rows = graph.close()
    assert rows["first"].to_pylist() == [np.argmin(times)]
    assert rows["volume"][0].as_py() + graph.stats.late == 200_002


@both_kinds
@pytest.mark.parametrize("delayed_share", [0.0, 0.002, 0.5])
def test_ticks_leave_in_order_of_time_and_arrival(kind, delayed_share):
    """A short delay stays in the FIFO, and a long one merges it into the heap."""
    random, count, values = np.random.default_rng(1), 6000, []
    delays = random.integers(0, 3, count) + (random.random(count) < delayed_share) * 60
    times = (np.arange(count) // 3 + 100 - delays) * 10**7
    ticks = build_ticks(times)

    def record_value(value):
        values.append(value)
        return value

    def define_outputs(a, b):
        return {"last": st.apply(record_value, a.ticks).last()}

    graph, restored = (build_graph(kind, define_outputs) for _ in range(2))
    graph.push_many(ticks[:2500])
    restored.restore(graph.snapshot())
    restored.push_many(ticks[2500:])
    snapshot = restored.snapshot()
    restored.close()
    assert values == np.argsort(times, kind="stable").tolist()
    graph.push_many(ticks[2500:])
    assert graph.snapshot() == snapshot


def test_queue_loads_stored_heap():
    queue, times = TickQueue.create(field_count=0), [1, 5, 2, 6, 5, 3]
    heap = np.array([(time, sequence, 0, 0) for sequence, time in enumerate(times)])
    queue.load(queue.save() | {"buffer": {"required": 64, "contents": heap.ravel()}})
    assert queue.buffer.contents.reshape(-1, 4)[:, SEQUENCE].tolist() == [0, 2, 5, 1, 4, 3]


def test_memory_of_a_keyed_graph_follows_each_keys_rate():
    graph = st.KeyedGraph(lambda x: {"volume": x["size"].sum()}, every="1s")
    quiet = build_ticks(np.zeros(1000)).set_column(1, "key", pa.array(map(str, range(1000))))
    burst, trickle = build_ticks(np.zeros(200_000)), build_ticks(np.arange(1, 300) * SECOND // 10)
    graph.compile()
    tracemalloc.start()
    try:
        graph.push_many(quiet)
        quiet_bytes = tracemalloc.get_traced_memory()[0]
        graph.push_many(burst)
        burst_bytes = tracemalloc.get_traced_memory()[0]
        graph.push_many(trickle)
        final_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert quiet_bytes < 1000 * 8000
    assert 200_000 * 40 < burst_bytes - quiet_bytes < 200_000 * 120
    assert final_bytes - quiet_bytes < (burst_bytes - quiet_bytes) / 2


@both_kinds
@pytest.mark.parametrize("step", [3600, -3600])
def test_fields_survive_a_clock_step_and_a_restart_during_it(kind, step):
    seconds = [*range(50), *range(50 + step, 150 + step)]
    ticks, graph = build_ticks(np.array(seconds) * SECOND), build_graph(kind, define_volume)
    graph.push_many(ticks[:52])
    assert graph.stats.pending == 2
    batches, snapshot = [graph.drain()], graph.snapshot()
    graph = build_graph(kind, define_volume)
    graph.restore(snapshot)
    graph.push_many(ticks[52:])
    table = pa.Table.from_batches([*batches, graph.close()])
    assert table["first"].drop_null().to_pylist() == list(range(150))
    assert sum(table["volume"].to_pylist()) == 150


def test_keyed_snapshot_keeps_the_queue_that_it_captured():
    graph, restored = (build_graph("keyed", define_volume) for _ in range(2))
    graph.push_many(build_ticks(np.arange(100)))
    encode = get_executor(graph).capture_snapshot()
    graph.push_many(build_ticks(np.arange(5000) * 10**6))
    restored.restore(encode())
    assert restored.close()["volume"].to_pylist() == [100]
