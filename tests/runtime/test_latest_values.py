"""A keyed run's latest values, while a thread compacts them."""

import threading

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.graph.base import get_executor
from streamts.runtime.live import latest_values


def test_rows_added_during_compaction_are_kept(monkeypatch):
    monkeypatch.setattr(latest_values, "MAX_ROWS", 8)
    graph = st.KeyedGraph(lambda x: {"x": x}, "1s")
    latest = latest_values.KeyedLatestValues(get_executor(graph))
    select_last_values, threads = latest._select_last_values, []
    rng, expected = np.random.default_rng(0), {}

    def add_rows(keys):
        values = [value if value > 0 else None for value in rng.normal(size=len(keys)).tolist()]
        for key, value in zip(keys, values, strict=True):
            expected[key] = value or expected.get(key)
        latest.add(pa.record_batch([[0] * len(keys), keys, values], schema=graph.schema), 0)
        latest.merge()

    def add_and_select(rows):
        if not threads and threading.current_thread() is not threading.main_thread():
            threads.append(threading.current_thread())
            add_rows(["0", "1", "new"])
            has_added.set()
        return select_last_values(rows)

    has_added = threading.Event()
    monkeypatch.setattr(latest, "_select_last_values", add_and_select)
    for _ in range(3):
        add_rows([str(i) for i in range(10)])
    assert has_added.wait(timeout=30)
    assert {key: row["x"] for key, row in latest.read().items()} == expected
    threads[0].join()
