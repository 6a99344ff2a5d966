"""Checkpoints: what they store, and how a run restarts from them."""

import itertools
import shutil
import threading

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.connectors import ParquetSink
from streamts.runtime.storage import checkpoint_store, write_ahead_log
from tests.runtime.helpers import (
    ChunkedSource,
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


@run_in_loop
async def test_restart_keeps_open_bars_and_repeats_no_row(tmp_path):
    ticks, sink = simulate_market(1000, disorder=2.0), MemorySink()
    for pause_at in 7, 437, 438, None:
        source = ResumableSource(ticks, pause_at=pause_at)
        async with build_analysis_graph().stream(source, sinks=sink, checkpoint=tmp_path) as run:
            await wait_until(lambda source=source, run=run: source.is_paused or not run.is_running)
    assert_same_rows(sink.table, compute_expected_rows(ticks))
    assert run.stats.ticks == 1000


@run_in_loop
async def test_restart_delivers_rows_left_by_break(tmp_path):
    ticks, received = simulate_market(600), []
    for batch_limit in 3, 5, None:
        source = ResumableSource(ticks, pause_at=batch_limit and 60 * batch_limit)
        async with build_analysis_graph().stream(source, checkpoint=tmp_path) as run:
            await wait_until(lambda source=source: source.is_paused or not source.pause_at)
            async for batch in run:
                received.append(batch)
                if len(received) == batch_limit:
                    break
    assert_same_rows(pa.Table.from_batches(received), compute_expected_rows(ticks))


@run_in_loop
async def test_keyed_graph_restarts_and_is_replayed(tmp_path):
    def build_keyed_graph():
        return st.KeyedGraph(lambda x: {"change": x.diff()}, every="1s")

    ticks, sink = simulate_market(400), MemorySink()
    options = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks", "sinks": sink}
    for pause_at in 150, None:
        source = ResumableSource(ticks, pause_at=pause_at)
        source.clock_per_key = True
        async with build_keyed_graph().stream(source, **options) as run:
            await wait_until(lambda source=source, run=run: source.is_paused or not run.is_running)
    order = [("key", "ascending"), ("time", "ascending")]
    for expected in build_keyed_graph().run(ticks), build_keyed_graph().run(tmp_path / "ticks"):
        assert_same_rows(sink.table.sort_by(order), expected.sort_by(order))
    assert "streamts_ticks_total 400" in run.metrics.text()


@run_in_loop
async def test_restart_resumes_grown_finite_source(tmp_path):
    first = [("a", 0, 1), ("b", 1, 2)]
    for ticks in make_ticks(*first), make_ticks(*first, ("a", 2, 3)), make_ticks(("a", 3, 4)):
        async with build_identity_graph("a", "b").stream(
            ChunkedSource(ticks, 1), checkpoint=tmp_path
        ) as run:
            rows = await collect_rows(run)
    assert (rows["a"].to_pylist(), run.stats.ticks, run.stats.late) == ([4], 4, 0)


@run_in_loop
async def test_tick_is_acknowledged_after_it_is_logged(tmp_path):
    logged = []

    class AcknowledgingSource(ResumableSource):
        def hold_acknowledgements(self):
            logged.append("held")

        def acknowledge(self):
            entries = [
                entry
                for path in write_ahead_log.list_logs(tmp_path).values()
                for entry in write_ahead_log.read_log(path)
            ]
            logged.append(entries[-1].position)

    async with build_identity_graph("a").stream(
        AcknowledgingSource(simulate_market(30), 10), checkpoint=tmp_path
    ) as run:
        await run.wait()
    assert logged == ["held", 10, 20, 30]


@run_in_loop
async def test_ticks_are_processed_while_checkpoint_is_written(tmp_path, monkeypatch):
    """The checkpoint has the state at its start, so it publishes no later Parquet part."""
    working_directory, crash_directory, source, save = (
        tmp_path / "working",
        tmp_path / "crashed",
        ManualSource(),
        checkpoint_store.CheckpointStore.save,
    )
    started_saves, permits = [], threading.Semaphore(1)

    def save_when_permitted(*args):
        started_saves.append(True)
        permits.acquire(timeout=30)
        save(*args)

    def create_run(source, directory):
        sink = ParquetSink(directory / "rows", max_rows=1)
        return build_identity_graph("a").stream(
            source, sinks=sink, checkpoint=directory / "state", checkpoint_every="1ms"
        )

    monkeypatch.setattr(checkpoint_store.CheckpointStore, "save", save_when_permitted)
    async with create_run(source, working_directory) as run:
        await wait_until(lambda: len(started_saves) == 2)
        await source.send(("a", 0, 0), ("a", 1, 1), ("a", 2, 2))
        assert (run.stats.emitted_rows, run.stats.checkpoints) == (2, 1)
        permits.release()
        await wait_until(lambda: len(started_saves) == 3)
        shutil.copytree(working_directory, crash_directory)  # simulates a crash
        permits.release(1000)
    assert len(list(crash_directory.glob("rows/.*.arrows"))) == 2
    assert not list(crash_directory.glob("rows/*.parquet"))
    async with create_run(make_ticks(("a", 3, 3)), crash_directory) as run:
        await run.wait()
    assert pq.read_table(crash_directory / "rows")["a"].to_pylist() == [0, 1, 2, 3]


@run_in_loop
async def test_custom_confirm_follows_commit_without_write(tmp_path):
    """A sink that publishes all its buffered rows would otherwise repeat rows after a crash."""
    calls, source = [], ManualSource()

    class PublishingSink(st.Sink):
        async def write(self, batch):
            calls.append("write")

        async def commit(self):
            calls.append("commit")

        async def confirm(self):
            calls.append("confirm")

    options = {"sinks": PublishingSink(), "checkpoint": tmp_path, "checkpoint_every": "1ms"}
    async with build_identity_graph("a").stream(source, **options) as run:
        second = 0
        while run.stats.checkpoints < 5 or second < 3:
            await source.send(("a", second, 0))
            second += 1
    assert "write" in calls
    assert {next_call for call, next_call in itertools.pairwise(calls) if call == "commit"} == {
        "confirm"
    }


@run_in_loop
async def test_restart_skips_history(tmp_path):
    sink, history = MemorySink(), make_ticks(("a", 0, 0), ("a", 1, 1))
    for live in [("a", 1, 1)], [("a", 0, 0), ("a", 2, 2), ("a", 3, 3)]:
        source = ManualSource()
        async with build_identity_graph("a").stream(
            source, history=history, sinks=sink, checkpoint=tmp_path
        ) as run:
            await source.send(*live)
    assert (sink.column("a"), run.stats.late) == ([2], 0)


@run_in_loop
async def test_rejects_second_run_on_same_checkpoint(tmp_path):
    async with build_identity_graph("a").stream(ManualSource(), checkpoint=tmp_path):
        with pytest.raises(RuntimeError, match="in use by another run"):
            await build_identity_graph("a").stream(ManualSource(), checkpoint=tmp_path).__aenter__()


@run_in_loop
async def test_rejects_node_without_snapshot_at_start(tmp_path):
    class Identity:
        def update(self, x):
            return x

    graph, source = st.Graph(), ResumableSource(simulate_market(9))
    graph.output(identity=st.PythonNode(Identity())(graph.input("a")))
    with pytest.raises(st.SnapshotError, match="Identity"):
        await graph.stream(source, checkpoint=tmp_path).__aenter__()
    assert source.offset == 0


@run_in_loop
async def test_restarts_do_not_change_which_ticks_are_late(tmp_path):
    ticks, sink = simulate_market(6500, disorder=2.0)[:600], MemorySink()
    for pause_at in 70, 150, 210, 250, 320, 435, 485, None:
        source = ResumableSource(ticks, 5, pause_at)
        async with build_analysis_graph().stream(source, sinks=sink, checkpoint=tmp_path) as run:
            await wait_until(lambda source=source, run=run: source.is_paused or not run.is_running)
    assert run.stats.late > 0
    assert_same_rows(sink.table, compute_expected_rows(ticks))
