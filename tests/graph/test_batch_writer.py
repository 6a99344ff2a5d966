"""Batches that compiled code writes equal those that pyarrow builds from Python values."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from streamts.graph.arrow.batch_writer import BatchWriter
from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.arrow.schema import KEY_FIELD, build_schema
from streamts.operators.fields import Field

FIELDS = [
    Field("value"),
    Field("lags", "count"),
    Field("active", "flag"),
    Field("fired", "flag"),
    *(Field("acf", "numbers", width) for width in (1, 3, 70)),
]


def convert_to_python(field, row):
    values = [None if np.isnan(value) else value for value in row]
    if field.name == "fired":
        return values[0] == 1
    if all(value is None for value in values):
        return None
    convert = {"number": float, "count": int, "flag": bool}.get(field.kind)
    return convert(*values) if convert else values


@pytest.mark.parametrize("row_count", [0, 1, 7, 8, 9, 63, 64, 65, 200])
@pytest.mark.parametrize("missing_fraction", [0, 0.4, 0.99, 1])
def test_written_batch_equals_pyarrow_batch(row_count, missing_fraction):
    rng, capacity = np.random.default_rng(row_count), 200
    for column_count in 1, 2, 12:
        fields = [FIELDS[i] for i in rng.integers(len(FIELDS), size=column_count)]
        schema = build_schema({f"column {i}": field for i, field in enumerate(fields)}, rules={})
        times = rng.integers(-(2**63), 2**63, capacity)
        times[::2] = -1  # as a float, that is a NaN
        columns = [
            rng.integers(0, 2 if f.kind == "flag" else 99, (capacity, f.width)) for f in fields
        ]
        columns = [np.where(rng.random(c.shape) < missing_fraction, np.nan, c) for c in columns]
        source = np.concatenate([times.view(float), *(column.ravel() for column in columns)])
        batch = BatchWriter(schema, fields).write_batch(source, capacity, row_count)
        source[:] = 0  # the graph reuses this buffer
        batch.validate(full=True)
        python_columns = [
            [convert_to_python(f, row) for row in c[:row_count]]
            for f, c in zip(fields, columns, strict=True)
        ]
        assert batch.equals(
            pa.record_batch([times[:row_count], *python_columns], schema), check_metadata=True
        )


@pytest.mark.parametrize("row_count", [0, 1, 2, 50])
def test_key_column_holds_labels(row_count):
    labels, rng = ["", "a", "é|€", "x" * 300], np.random.default_rng(row_count)
    schema = build_schema({"x": FIELDS[0]}, rules={}).insert(1, KEY_FIELD)
    times, indices, values = np.arange(50), rng.integers(len(labels), size=50), rng.random(50)
    source = np.concatenate([times.view(float), indices.view(float), values])
    writer = BatchWriter(schema, FIELDS[:1], is_keyed=True)
    batch = writer.write_batch(source, 50, row_count, KeyTable(labels))
    batch.validate(full=True)
    expected = pa.record_batch([times, [labels[i] for i in indices], values], schema)
    assert batch.equals(expected.slice(0, row_count))


def test_memory_is_freed_with_last_column():
    writer = BatchWriter(build_schema({"x": FIELDS[0]}, rules={}), FIELDS[:1])
    source = np.ones(8000)
    tracemalloc.start()
    try:
        column = writer.write_batch(source, 4000, 4000)["x"]
        assert tracemalloc.get_traced_memory()[0] > source.nbytes
        assert column.sum().as_py() == 4000
        allocated_bytes = tracemalloc.get_traced_memory()[0]
        del column
        assert tracemalloc.get_traced_memory()[0] < allocated_bytes - source.nbytes
    finally:
        tracemalloc.stop()


def test_pooled_memory_is_freed_with_last_column():
    writer = BatchWriter(build_schema({"x": FIELDS[0]}, rules={}), FIELDS[:1])
    source = np.ones(40_000)
    column = writer.write_batch(source, 20_000, 20_000)["x"]
    small_batch = writer.write_batch(2 * source, 20_000, 10)
    assert (column.sum().as_py(), small_batch["x"].sum().as_py()) == (20_000, 20)
    allocated_bytes = pa.total_allocated_bytes()
    del column
    assert pa.total_allocated_bytes() < allocated_bytes - source.nbytes
