"""The fast path for runs of ticks equals the general path, which a batch of one tick takes."""

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.graph.base import SingleSource, get_executor
from streamts.serialization import decode_snapshot, pack_content


def define_outputs(x):
    return {"bar": st.OHLCV()(x), "change": x.diff(), "mean": st.RollingMean("3s")(x.ticks)}


def build_graph(is_keyed, every):
    define = define_outputs if every else lambda x: {"bar": st.OHLCV()(x)}
    if is_keyed:
        return st.KeyedGraph(define, every, keys=["a", "b"])
    graph = st.Graph(every)
    graph.output(**define(graph.input("a")), b=graph.input("b"))
    return graph


def read_state(graph):
    """Omit the queue's `sequence`: a tick is also queued whenever the output buffer is full."""
    with decode_snapshot(None, graph.snapshot()) as content:
        for partition in content.get("units", [content]):
            del partition["tick_queue"]["sequence"]
        return pack_content(content)


@pytest.mark.parametrize("every", [None, "1s"])
@pytest.mark.parametrize("is_keyed", [False, True])
def test_runs_give_same_rows_and_state_as_single_ticks(is_keyed, every):
    rng, count = np.random.default_rng(0), 4000
    # The gaps are within a bar, within a block, beyond a block, and too long to be emitted.
    gaps = rng.choice([0, 0.3, 3, 500, 2000], count, p=[0.3, 0.58, 0.114, 0.004, 0.002])
    ticks = {
        "time": np.cumsum((gaps * rng.uniform(0.5, 1.5, count) * 1e9).astype(int)) + 10**18,
        "key": rng.choice(["a", "b", "other"], count, p=[0.98, 0.01, 0.01]),
        "value": np.where(rng.random(count) < 0.01, np.nan, rng.normal(size=count)),
        "size": pa.array(rng.random(count), mask=rng.random(count) < 0.1),
    }
    results = []
    for batch_size in count, 1:
        executor = get_executor(graph := build_graph(is_keyed, every))
        executor.set_sources([SingleSource(ordered=True)])
        for batch in pa.table(executor.convert_ticks(ticks)).to_batches(batch_size):
            executor.push_ticks(batch)
        state, rows = read_state(graph), graph.close()
        results.append((rows.sort_by("key") if is_keyed else rows, graph.stats, state))
    assert len(results[0][0]) > 2000
    assert results[0] == results[1]
