"""The JSON Lines encoder, checked against Python's `json` and Arrow's `to_pylist`."""

import json

import numpy as np
import pyarrow as pa
import pytest

from streamts.connectors.file_sinks import text


@pytest.mark.parametrize("null_fraction", [0, 0.3])
def test_json_lines_preserve_every_cell(null_fraction, monkeypatch):
    monkeypatch.setattr(text, "MAX_CELLS_PER_CHUNK", 100)
    random, row_count = np.random.default_rng(1), 200

    def build_column(values):
        return pa.array(values, mask=random.random(len(values)) < null_fraction)

    times = random.integers(-(2**63) + 10**9, 2**63, row_count)
    vectors = pa.FixedSizeListArray.from_arrays(
        build_column(random.normal(size=3 * row_count)),
        3,
        mask=pa.array(random.random(row_count) < null_fraction),
    )
    columns = {
        "time": pa.array(times, pa.timestamp("ns", "UTC")),
        "key": build_column(random.choice(['"a"', "é\n", "=1"], row_count)),
        'a "name"\\': build_column(10.0 ** random.uniform(-300, 300, row_count)),
        "count": build_column(random.integers(2**62, size=row_count)),
        "flag": build_column(random.random(row_count) < 0.5),
        "vector": vectors,
    }
    batch = pa.record_batch(columns).slice(7)
    expected = [
        {"time": f"{time}Z", **row}
        for time, row in zip(
            times[7:].view("M8[ns]"), batch.drop_columns("time").to_pylist(), strict=True
        )
    ]
    lines = text.encode_json_lines(batch).splitlines()
    assert [repr(json.loads(line)) for line in lines] == list(map(repr, expected))
    assert text.encode_json_lines(batch[:0]) == b""
