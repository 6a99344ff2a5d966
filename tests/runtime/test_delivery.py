"""Rows reach `async for` at least once, and other threads can observe a run."""

import asyncio
import contextlib
import stat
import sys
import threading

import pyarrow as pa
import pytest

import streamts as st
from streamts.errors import GraphStateError
from streamts.runtime.live import output_queue
from tests.graph.helpers import get_defined, repeat_in_threads
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    ResumableSource,
    collect_rows,
    make_ticks,
    run_in_loop,
    wait_until,
)


def build_source(second_count, batch_size=2, pause_at=None):
    entries = [(key, second, second) for second in range(second_count) for key in "ab"]
    return ResumableSource(make_ticks(*entries), batch_size, pause_at)


@both_kinds
@run_in_loop
async def test_late_iteration_receives_every_row(kind):
    async with build_graph(kind).stream(build_source(5000)) as run:
        await asyncio.sleep(2.5)
        rows = await collect_rows(run)
    assert (get_defined(rows), run.stats.unread_rows) == (list(range(5000)), 0)


@both_kinds
@pytest.mark.parametrize("checkpoint_every", ["1ms", "1h"])
@run_in_loop
async def test_restart_delivers_rows_after_loop_body_raises(kind, checkpoint_every, tmp_path):
    values, options = [], {"checkpoint": tmp_path, "checkpoint_every": checkpoint_every}

    async def consume_rows(failing_value):
        async with build_graph(kind).stream(build_source(500), **options) as run:
            async for batch in run:
                if failing_value in get_defined(batch):
                    raise ZeroDivisionError
                values.extend(get_defined(batch))

    for failing_value in 0, 103, 103, 499:
        with pytest.raises(ZeroDivisionError):
            await consume_rows(failing_value)
    await consume_rows(None)
    assert values == list(range(500))


@both_kinds
@run_in_loop
async def test_restart_delivers_rows_after_exception_before_iteration(kind, tmp_path):
    async def fail_before_iterating():
        source = build_source(50, pause_at=60)
        async with build_graph(kind).stream(source, checkpoint=tmp_path):
            await wait_until(lambda: source.is_paused)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await fail_before_iterating()
    async with build_graph(kind).stream(build_source(50), checkpoint=tmp_path) as run:
        assert get_defined(await collect_rows(run)) == list(range(50))


@both_kinds
@run_in_loop
async def test_memory_is_bounded_if_nothing_iterates(kind, monkeypatch):
    monkeypatch.setattr(output_queue, "MAX_UNCLAIMED_BYTES", 20_000)
    monkeypatch.setattr(output_queue, "MERGED_ROWS", 200)
    monkeypatch.setattr(output_queue, "FULL_QUEUE_TIMEOUT", 0.001)
    sink = MemorySink()
    async with build_graph(kind).stream(build_source(3000), sinks=sink) as run:
        await wait_until(lambda: not run.is_running)
        await run.stop()
        assert run.stats.waiting_batches < 8 + output_queue.MERGED_BATCHES
        rows = await collect_rows(run)
    assert rows.nbytes <= 21_000
    assert get_defined(rows) == list(range(run.stats.unread_rows, 3000))
    assert len(sink.table) == 3000


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX permissions")
@both_kinds
@run_in_loop
async def test_checkpoint_keeps_its_permissions(kind, tmp_path):
    async with build_graph(kind).stream(ManualSource(), checkpoint=tmp_path):
        pass
    (tmp_path / "state").chmod(0o600)
    source = ManualSource()
    async with build_graph(kind).stream(source, checkpoint=tmp_path) as run:
        await source.send(("a", 0, 1), ("a", 1, 2), ("a", 5, 3))
        await anext(aiter(run))
        log_modes = set()
        for path in tmp_path.glob("*.log"):
            with contextlib.suppress(FileNotFoundError):  # a thread deletes the retired logs
                log_modes.add(stat.S_IMODE(path.stat().st_mode))
    assert log_modes == {stat.S_IMODE((tmp_path / "state").stat().st_mode)} == {0o600}


@pytest.mark.parametrize("has_checkpoint", [False, True])
@run_in_loop
async def test_stats_can_be_read_from_thread_while_keys_are_added(has_checkpoint, tmp_path):
    ticks = make_ticks(*[(f"key {i // 4}", i % 4, 1) for i in range(2000)])
    graph, counts = st.KeyedGraph(lambda x: {"a": x}, "1s"), []
    options = {"checkpoint": tmp_path, "checkpoint_every": "5ms"} if has_checkpoint else {}

    def read_stats():
        stats = run.stats
        assert len(stats.inputs) == stats.units == stats.ticks // 4
        counts.append(stats.units)

    async with graph.stream(ResumableSource(ticks, 4), **options) as run:
        with repeat_in_threads(read_stats, lambda: (run.latest, run.alerts, run.metrics.text())):
            await run.wait()
    assert counts == sorted(counts)
    assert len(set(counts)) > 1


@run_in_loop
async def test_membership_changes_from_thread_are_replayed(tmp_path):
    def build_keyed_graph():
        return st.KeyedGraph(lambda x: {"change": x.diff()}, "1s", lateness=0, keys=["a"])

    graph, sink = build_keyed_graph(), MemorySink()

    def toggle_member():
        (graph.remove if "b" in graph.members else graph.add)("b")

    source = build_source(3000, batch_size=20, pause_at=5900)
    async with graph.stream(source, sinks=sink, record=tmp_path):
        with repeat_in_threads(toggle_member):
            await wait_until(lambda: source.is_paused)
    live = pa.concat_tables([sink.table, pa.table(graph.close())])
    assert live.sort_by("key") == build_keyed_graph().run(tmp_path).sort_by("key")


@run_in_loop
async def test_node_in_worker_thread_cannot_change_members_of_run(tmp_path):
    def add_member(value):
        if threading.current_thread() is not threading.main_thread():
            graph.add("other")
        return value

    graph = st.KeyedGraph(lambda x: {"a": st.apply(add_member, x)}, "1s", threads=3)
    ticks = make_ticks(*[(f"key {i % 20}", i // 20, 1) for i in range(2000)])
    async with graph.stream(ticks, checkpoint=tmp_path, turn="1h") as run:
        with pytest.raises(GraphStateError, match="inside one of its nodes"):
            await run.wait()


@both_kinds
@run_in_loop
async def test_rejects_run_while_streaming(kind):
    async with (graph := build_graph(kind)).stream(ManualSource()):
        with pytest.raises(GraphStateError, match="already in a run"):
            graph.run(make_ticks(("a", 0, 1)))
