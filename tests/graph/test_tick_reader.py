"""Batches read through the C data interface equal their Python values."""

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.arrow.tick_reader import TickReader
from streamts.graph.arrow.ticks import build_tick_schema
from streamts.graph.engine.state import UNKNOWN
from tests.graph.kinds import both_kinds, build_graph

KEYS = ["a", "", "a much longer key", "é"]


def read_column(address, count, arrow_type):
    buffers = [None, pa.foreign_buffer(address, 8 * count)]
    return pa.Array.from_buffers(arrow_type, count, buffers).to_numpy()


@pytest.mark.parametrize("null_fraction", [0, 0.3, 1])
def test_reads_columns_with_different_offsets(null_fraction):
    rng, reader = np.random.default_rng(0), TickReader(field_count=2)
    for count in rng.integers(1, 40, 30).tolist():
        floats = [pa.array(rng.normal(size=80), mask=rng.random(80) < null_fraction) for _ in "vs"]
        columns = [pa.array(np.arange(80)), pa.array(rng.choice([*KEYS, "other"], 80)), *floats]
        times, keys, values, sizes = (c.slice(rng.integers(20), 60) for c in columns)
        columns = times.view(st.TICK_SCHEMA[0].type), keys, values, sizes
        batch = pa.record_batch(list(columns), build_tick_schema(("size",))).slice(3, count)
        reader.read(batch, KeyTable(KEYS))
        ticks = reader.ticks
        expected = [KEYS.index(k) if k in KEYS else UNKNOWN for k in batch["key"].to_pylist()]
        assert (ticks.count, reader.get_key_indices().tolist()) == (count, expected)
        actual_times = read_column(ticks.times_address, count, pa.int64())
        assert actual_times.tolist() == times.slice(3, count).to_pylist()
        addresses = ticks.values_address, *ticks.field_addresses.tolist()
        expected = [batch[name].to_numpy(zero_copy_only=False) for name in ("value", "size")]
        actual = [read_column(address, count, pa.float64()) for address in addresses]
        np.testing.assert_array_equal(actual, [*expected, np.full(count, np.nan)])


@both_kinds
def test_graph_keeps_no_reference_to_batch(kind):
    graph = build_graph(kind)
    graph.push_many({"time": [0], "key": ["a"], "value": [1.0]})  # allocates scratch memory
    allocated_bytes = pa.total_allocated_bytes()
    graph.push_many(pa.record_batch([[1, 1], ["a", "b"], [1.0, None]], st.TICK_SCHEMA))
    assert pa.total_allocated_bytes() <= allocated_bytes


@both_kinds
@pytest.mark.parametrize("name", ["time", "key"])
def test_batch_with_null_is_rejected_whole(kind, name):
    graph, columns = build_graph(kind), {"time": [1, 2], "key": ["a", "b"], "value": [1.0, 2.0]}
    columns[name][1] = None
    with pytest.raises(ValueError, match=f"row 1 has no {name}"):
        graph.push_many(pa.record_batch(columns, st.TICK_SCHEMA))
    assert (graph.stats.ticks, len(graph.close())) == (0, 0)
