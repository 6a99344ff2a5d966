"""`graph.run` on finite input."""

import threading

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from streamts.graph.base import get_executor
from streamts.runtime.merged_source import MergedSource
from tests.runtime.helpers import (
    ChunkedSource,
    ManualSource,
    MemorySink,
    assert_same_rows,
    build_analysis_graph,
    build_identity_graph,
    make_ticks,
    run_in_loop,
    simulate_market,
)


@pytest.mark.parametrize("seed", range(40))
def test_merge_equals_stable_sort(seed):
    rng = np.random.default_rng(seed)
    streams = [
        [(str(stream), int(second), row) for row, second in enumerate(np.sort(seconds))]
        for stream in range(rng.integers(1, 5))
        for seconds in [rng.integers(0, 12, rng.integers(1, 40))]
    ]
    sources = [ChunkedSource(make_ticks(*stream), int(rng.integers(1, 9))) for stream in streams]
    expected = make_ticks(*sorted((tick for s in streams for tick in s), key=lambda tick: tick[1]))
    assert pa.concat_batches(
        list(MergedSource(get_executor(build_identity_graph("a")), sources).batches())
    ).equals(expected)


def test_sources_are_read_lazily():
    ticks = simulate_market(2000)
    a, b = (ChunkedSource(ticks.filter(pa.compute.field("key") == key), 50) for key in "ab")
    sink, read_counts = MemorySink(), []
    result = build_analysis_graph().run(
        a, b, sinks=[sink, lambda _: read_counts.append(a.offset + b.offset)], keep=False
    )
    assert read_counts[0] <= 100
    assert (len(result), result.schema, sink.is_open) == (0, build_analysis_graph().schema, False)
    assert_same_rows(sink.table, build_analysis_graph().run(ticks))


@run_in_loop
async def test_run_works_inside_running_event_loop():
    values, thread_count = [], threading.active_count()

    async def collect_values(batch):
        values.extend(batch["a"].to_pylist())

    assert build_identity_graph("a").run(
        make_ticks(("a", 1, 2), ("a", 0, 1)), sinks=collect_values
    )["a"].to_pylist() == [1, 2]
    assert (values, threading.active_count()) == ([1, 2], thread_count)


def test_sink_failure_raises_and_closes_other_sinks():
    with pytest.raises(ZeroDivisionError):
        build_identity_graph("a").run(
            simulate_market(9), sinks=[other_sink := MemorySink(), lambda _: 1 / 0]
        )
    assert not other_sink.is_open


def test_results_convert_to_polars_pandas_and_duckdb():
    rows = build_analysis_graph().run(pl.DataFrame(simulate_market(500)))
    defined_count = len(rows) - rows["corr"].null_count
    assert 0 < defined_count < len(rows)
    assert pl.DataFrame(rows)["corr"].count() == rows.to_pandas()["corr"].count() == defined_count
    assert duckdb.sql("select count(corr), max(acf_acf[1]) from rows").fetchall() == [
        (defined_count, 1)
    ]


def test_rejects_invalid_sources():
    with pytest.raises(TypeError, match=r"manual is live: use graph\.stream"):
        build_identity_graph("a").run(ManualSource())
    with pytest.raises(ValueError, match="chunked isn't sorted"):
        build_identity_graph("a").run(ChunkedSource(make_ticks(("a", 1, 1), ("a", 0, 1)), 1))
    with pytest.raises(ValueError, match="'a' comes from two sources"):
        build_identity_graph("a").run(
            *[ChunkedSource(simulate_market(9), 1, name, ["a"]) for name in "xy"]
        )
    with pytest.raises(FileNotFoundError, match=r"connectors\.File"):
        build_identity_graph("a").run("ticks.csv")
