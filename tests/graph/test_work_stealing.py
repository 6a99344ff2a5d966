"""Partitions that another thread has stolen give the same results, in the same order."""

import numpy as np
import pytest

import streamts as st
from streamts.graph.keyed import work_stealing
from streamts.graph.keyed.worker_pool import WorkerPool
from tests.graph.helpers import SECOND

KEYS = [f"key {i}" for i in range(60)]


@pytest.fixture
def stolen_counts(monkeypatch):
    """Run the threads' jobs in turn, so that the earlier ones steal from the later ones."""
    counts, run_on_spare = [], work_stealing._run_on_spare

    def record_steal(spare, owner, sort_keys, batch):
        counts.append(sort_keys.size)
        run_on_spare(spare, owner, sort_keys, batch)

    monkeypatch.setattr("streamts.graph.keyed.dispatcher.MIN_THREADED_WORK", 0)
    monkeypatch.setattr(work_stealing, "MIN_CHUNK_WORK", 0)
    monkeypatch.setattr(work_stealing, "_run_on_spare", record_steal)
    monkeypatch.setattr(WorkerPool, "run_jobs", lambda _, jobs: [job() for job in jobs])
    return counts


def define_outputs(x):
    return {"acf": st.ACF(2, 4)(x).acf, "mean": st.RollingMean("3s")(x.ticks)}


def build_ticks(seconds):
    times = np.repeat(seconds, len(KEYS)) * SECOND
    values = np.random.default_rng(seconds[0]).normal(size=times.size)
    return {"time": times, "key": KEYS * len(seconds), "value": values}


@pytest.mark.parametrize("threads", [2, 4])
def test_rows_and_faults_equal_those_of_one_thread(threads, stolen_counts):
    graphs = [st.KeyedGraph(define_outputs, "1s", threads=n) for n in (1, threads)]
    wild, late, gap, long_batch = [10**6], [3], [900, 901, 930, 931], range(932, 1200)
    for seconds in [0, 1, 2, 3], [4], [5], wild, [6, 7, 8], late, [9], gap, long_batch, [1200]:
        for graph in graphs:
            graph.push_many(build_ticks(seconds))
        expected, actual = ((g.drain(), g.stats, g.late_ticks) for g in graphs)
        assert actual == expected
    assert graphs[1].stats.late == graphs[1].stats.wild == len(KEYS)
    assert graphs[1].snapshot() == graphs[0].snapshot()
    assert len(stolen_counts) >= 8


def test_undrained_rows_of_each_key_stay_in_order(stolen_counts):
    graphs = [st.KeyedGraph(define_outputs, "1s", threads=n) for n in (1, 3)]
    for graph in graphs:
        for second in range(0, 200, 4):
            graph.push_many(build_ticks(range(second, second + 4)))
    expected, actual = (graph.close().sort_by("key") for graph in graphs)
    assert actual == expected
    assert stolen_counts


def test_error_in_stolen_partition_fails_graph_until_restore(stolen_counts):
    graph = st.KeyedGraph(lambda x: {"a": st.apply(lambda v: 1 / v, x)}, "1s", 0, threads=2)
    graph.push_many(build_ticks(range(4)))
    last_key, snapshot = graph.drain()["key"][-1].as_py(), graph.snapshot()
    ticks = build_ticks([4, 5])
    ticks["value"][KEYS.index(last_key)] = 0
    with pytest.raises(ZeroDivisionError):
        graph.push_many(ticks)
    with pytest.raises(st.GraphStateError, match="has failed"):
        graph.push_many(ticks)
    graph.restore(snapshot)
    graph.drain()
    graph.push_many(build_ticks([4, 5]))
    assert len(graph.drain()) == 2 * len(KEYS)
