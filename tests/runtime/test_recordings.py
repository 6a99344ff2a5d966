"""Recordings of live runs, and their replay."""

import asyncio
import random
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.runtime.storage import checkpoint_store
from streamts.runtime.storage.recording import Recording
from tests.formats.run_cases import SQUARES, build_diff_graph
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    ResumableSource,
    assert_same_rows,
    build_analysis_graph,
    build_identity_graph,
    collect_rows,
    compute_expected_rows,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("seed", range(4))
@run_in_loop
async def test_replay_equals_live_run(tmp_path, seed, monkeypatch):
    """The run has history, two sources, a clock per key, idle periods, and late and wild ticks."""
    monkeypatch.setattr(checkpoint_store, "SEGMENT_BYTES", 8000)
    rng, sink = random.Random(seed), MemorySink()
    sources = {"a": ManualSource(clock_per_key=bool(seed % 2)), "b": ManualSource()}
    graph = build_analysis_graph(idle_after="5ms", lateness="200ms")
    arrivals = simulate_market(700, seed, disorder=1.5).to_pydict()
    options = {"sinks": sink, "record": tmp_path, "history": simulate_market(100, seed)}
    async with graph.stream(*sources.values(), **options) as run:
        for row, (time, key, value) in enumerate(zip(*arrivals.values(), strict=True)):
            await sources[key].send((key, time.timestamp() + 1e6 * (row == 333), value))
            if rng.random() < 0.02:
                await wait_until(lambda: len(run.stats.silent) == 2)
    assert run.stats.late > 0
    assert run.stats.wild == 1
    replay_graph = build_analysis_graph(idle_after="5ms", lateness="200ms")
    replayed = replay_graph.run(tmp_path)
    assert_same_rows(replayed, pa.concat_tables([sink.table, pa.table(graph.close())]))
    assert replay_graph.late_ticks == graph.late_ticks
    assert len(list(tmp_path.glob("*.parquet"))) > 2


@run_in_loop
async def test_replay_resets_state_at_each_cold_start(tmp_path):
    sink = MemorySink()
    for _ in range(2):
        async with build_analysis_graph().stream(
            ResumableSource(simulate_market(200)), sinks=sink, record=tmp_path
        ) as run:
            await run.wait()
    assert_same_rows(build_analysis_graph().run(tmp_path), sink.table)


@run_in_loop
async def test_recording_is_parquet_and_sorted_source(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checkpoint_store, "SEGMENT_BYTES", 2000)
    ticks = simulate_market(300, disorder=9.0)

    async def generate_ticks():
        for start in range(0, 300, 20):
            batch = ticks[start : start + 20]
            yield batch.append_column("received", batch["time"])
            await asyncio.sleep(0.001)

    async with build_identity_graph("a").stream(generate_ticks(), record=tmp_path) as run:
        await run.wait()
    stored = duckdb.read_parquet(f"{tmp_path}/*.parquet", union_by_name=True).filter(
        "time = received"
    )
    assert dict(zip(stored.columns, map(str, stored.types), strict=True)) == {
        "time": "BIGINT", "key": "VARCHAR", "value": "DOUBLE", "source": "INTEGER",
        "received": "BIGINT",
    }  # fmt: skip
    assert len(stored.fetchall()) == 300
    assert pa.concat_batches(Recording(tmp_path).batches()).equals(ticks.sort_by("time"))
    first, second, *_ = sorted(tmp_path.glob("*.parquet"))
    first.unlink()
    assert len(build_identity_graph("a").run(tmp_path))
    assert "lacks its start" not in caplog.text
    table = pq.read_table(second)  # an older release stored no preamble
    metadata = pq.read_metadata(second).metadata
    del metadata[b"streamts.preamble"], metadata[b"ARROW:schema"]
    pq.write_table(table.replace_schema_metadata(metadata), second)
    assert len(build_identity_graph("a").run(tmp_path))
    assert "lacks its start" in caplog.text
    second.write_bytes(second.read_bytes()[:-9])
    with pytest.raises(st.SnapshotError, match=second.name):
        build_identity_graph("a").run(tmp_path)


@pytest.mark.parametrize("version", ["v1", "v2"])
@run_in_loop
async def test_opens_released_checkpoint_and_recording(tmp_path, version):
    """The files hold a = 1, 4, 9... at seconds 1 to 6: a segment, a checkpoint, and its log."""
    shutil.copytree(FIXTURES / version / "run", tmp_path, dirs_exist_ok=True)
    assert build_diff_graph().run(tmp_path / "ticks")["change"].to_pylist() == [
        None,
        3,
        5,
        7,
        9,
        11,
    ]
    source = ResumableSource(make_ticks(*SQUARES))
    directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
    async with build_diff_graph().stream(source, **directories) as run:
        assert (await collect_rows(run))["change"].to_pylist() == [5, 7, 9, 11, 13]


@run_in_loop
async def test_empty_segment_has_columns_of_previous_one(tmp_path):
    wide = simulate_market(10).append_column("size", pa.array(range(10)))
    for batch in wide, wide.slice(0, 0):
        async with build_analysis_graph().stream(ResumableSource(batch), record=tmp_path) as run:
            await run.wait()
    first, second = map(pq.read_table, sorted(tmp_path.glob("*.parquet")))
    assert (len(second), second.column_names) == (0, first.column_names)
    assert_same_rows(
        build_analysis_graph().run(tmp_path), compute_expected_rows(simulate_market(10))
    )
    with pytest.raises(ValueError, match="history is recorded too"):
        build_analysis_graph().stream(ManualSource(), history=tmp_path, record=tmp_path)
