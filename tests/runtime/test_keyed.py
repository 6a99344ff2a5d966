"""A keyed graph on live sources."""

import random
import shutil
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts.connectors import ArrowSink
from streamts.graph.base import get_executor
from streamts.runtime.live import latest_values
from streamts.runtime.storage import checkpoint_store, write_ahead_log
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    ResumableSource,
    assert_same_rows,
    build_identity_graph,
    collect_rows,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


def build_level_graph(**settings):
    return st.KeyedGraph(lambda x: {"level": x}, **{"every": "1s", "lateness": 0, **settings})


def build_single_key_graph():
    return st.KeyedGraph(
        lambda x: {"acf": st.ACF(2, window=20)(x.hold(5).diff()), "level": x}, every="1s"
    )


def build_pair_graph():
    def define(a, b):
        return {"corr": st.RollingCorr(window=20)(*st.returns(a, b))}

    return st.KeyedGraph(define, every="1s", pairs=[("a", "b")])


def list_rows(table):
    seconds = (np.array(table["time"].cast("int64")) // 10**9).tolist()
    return sorted(zip(table["key"].to_pylist(), seconds, table["level"].to_pylist(), strict=True))


def has_one_log(directory):
    return len(write_ahead_log.list_logs(directory)) == 1


def sort_rows(table):
    return table.sort_by([("key", "ascending"), ("time", "ascending")])


@pytest.mark.parametrize("seed", range(3))
@run_in_loop
async def test_latest_has_values_for_each_key(seed):
    async with build_single_key_graph().stream(
        ResumableSource(simulate_market(900, seed), size=3)
    ) as run:
        rows = await collect_rows(run)
    expected = {}
    for row in rows.to_pylist():
        latest = expected.setdefault(row.pop("key"), dict.fromkeys(row))
        latest.update({name: value for name, value in row.items() if value is not None})
    assert run.latest == expected


@run_in_loop
async def test_latest_evicts_least_recent_keys(monkeypatch):
    monkeypatch.setattr(latest_values, "MAX_KEYS", 2)
    source = ManualSource()
    async with build_level_graph().stream(source) as run:
        assert run.latest == {}
        for key in "abc":
            await source.send((key, 0, 1), (key, 1, 2))
        assert list(run.latest) == ["b", "c"]


@run_in_loop
async def test_live_ticks_of_one_key_emit_no_history_of_another():
    history = make_ticks(("slow", 5, 1), ("a", 9, 2), ("a", 10, 3), ("b", 10, 4))
    live = make_ticks(("slow", 5, 1), ("slow", 6, 5), ("b", 10.5, 6), ("a", 11, 7))
    async with build_level_graph().stream(ResumableSource(live), history=history) as run:
        assert list_rows(await collect_rows(run)) == [("a", 11, 7), ("b", 10, 6), ("slow", 6, 5)]
    assert run.stats.overlap == 1


@pytest.mark.parametrize("build_graph", [build_single_key_graph, build_pair_graph])
@run_in_loop
async def test_history_stop_and_crash_equal_uninterrupted_run(tmp_path, build_graph):
    ticks, working_directory, crash_directory = (
        simulate_market(900),
        tmp_path / "working",
        tmp_path / "crashed",
    )

    def create_run(pause_at):
        source = ResumableSource(ticks.slice(250), pause_at=pause_at)
        return source, build_graph().stream(
            source,
            sinks=ArrowSink(working_directory / "rows.arrows"),
            history=ticks.slice(0, 300),
            checkpoint=working_directory / "state",
            record=working_directory / "ticks",
        )

    working_directory.mkdir()
    for pause_at in 21, 200, 400:
        source, run = create_run(pause_at)
        async with run:
            await wait_until(
                lambda source=source: source.is_paused and has_one_log(working_directory / "ticks")
            )
            if pause_at == 400:  # simulates a crash
                shutil.copytree(working_directory, crash_directory)
    shutil.rmtree(working_directory)
    crash_directory.rename(working_directory)
    async with create_run(None)[1] as run:
        await run.wait()
    actual = sort_rows(pa.ipc.open_stream(working_directory / "rows.arrows").read_all())
    assert_same_rows(sort_rows(build_graph().run(working_directory / "ticks")), actual)
    uninterrupted, end = sort_rows(build_graph().run(ticks)), ticks["time"][299].value
    live_rows = [t.filter(np.array(t["time"].cast("int64")) > end) for t in (actual, uninterrupted)]
    assert_same_rows(*live_rows)
    assert len(actual) - len(live_rows[0]) <= 2  # the bar that was open


@run_in_loop
async def test_idle_source_closes_bar_of_each_key_and_is_replayed(tmp_path):
    source, sink = ManualSource(), MemorySink()
    async with build_level_graph(idle_after="50ms", every="10ms").stream(
        source, sinks=sink, record=tmp_path
    ) as run:
        await source.send(("a", 0, 1), ("a", 0.001, 2), ("b", 1000, 3), ("b", 1000, 4))
        await wait_until(lambda: run.stats.emitted_rows == 2 and run.alerts)
        await source.send(("a", 0.002, 5))
    assert list_rows(sink.table) == [("a", 0, 2), ("b", 1000, 4)]
    assert (run.stats.late, run.alerts[0].state) == (1, "silent")
    assert list_rows(build_level_graph(idle_after="50ms", every="10ms").run(tmp_path)) == list_rows(
        sink.table
    )


@run_in_loop
async def test_key_removed_before_stop_emits_last_row(tmp_path):
    graph, source, sink = build_level_graph(), ManualSource(), MemorySink()
    async with graph.stream(source, sinks=sink, checkpoint=tmp_path):
        await source.send(("a", 0, 1), ("a", 0.5, 2))
        graph.remove("a")
    assert list_rows(sink.table) == [("a", 0, 2)]


@run_in_loop
async def test_members_do_not_change_during_snapshot_capture(tmp_path, monkeypatch):
    graph, member_lists = build_level_graph(keys=["a"]), []

    def capture_slowly():
        for _ in range(2):
            member_lists.append(list(graph.members))
            time.sleep(0.05)
        return bytes

    async with graph.stream(ManualSource(), checkpoint=tmp_path, checkpoint_every="1ms"):
        monkeypatch.setattr(get_executor(graph), "capture_snapshot", capture_slowly)
        await wait_until(lambda: member_lists)
        graph.add("b")
    assert member_lists[:2] == [["a"], ["a"]]


@pytest.mark.parametrize("every", ["1h", "2ms"])
@pytest.mark.parametrize("seed", range(3))
@run_in_loop
async def test_membership_changes_survive_crash_and_are_replayed(
    tmp_path, monkeypatch, seed, every
):
    """A sink makes the changes, and time slices are short, so most occur within a batch."""
    rng, working_directory, crash_directory = (
        random.Random(seed),
        tmp_path / "working",
        tmp_path / "crashed",
    )
    ticks, disk_lock = simulate_market(1000, seed), threading.Lock()

    def build_graph():
        return st.KeyedGraph(lambda x: {"change": x.diff()}, every="1s", lateness=0, keys=["a"])

    def toggle_member(_):
        key = rng.choice("ab")
        (graph.remove if key in graph.members else graph.add)(key)

    def create_run(graph, source, *sinks):
        directories = {
            "checkpoint": working_directory / "state",
            "record": working_directory / "ticks",
        }
        sinks = [ArrowSink(working_directory / "rows.arrows"), *sinks]
        return graph.stream(source, sinks=sinks, checkpoint_every=every, turn="1ns", **directories)

    def serialize_calls(method):
        def call_with_lock(*args):
            with disk_lock:
                return method(*args)

        return call_with_lock

    for name in "save", "retire_logs":
        monkeypatch.setattr(
            checkpoint_store.CheckpointStore,
            name,
            serialize_calls(getattr(checkpoint_store.CheckpointStore, name)),
        )
    graph, source = build_graph(), ResumableSource(ticks, 100, pause_at=800)
    async with create_run(graph, source, toggle_member):
        await wait_until(lambda: source.is_paused)
        graph.add("a", "b")
        graph.remove("a")
        with disk_lock:
            shutil.copytree(working_directory, crash_directory)  # simulates a crash
    live = pa.ipc.open_stream((crash_directory / "rows.arrows").read_bytes()).read_all()
    shutil.rmtree(working_directory)
    crash_directory.rename(working_directory)
    for pause_at in 900, None:
        graph, source = build_graph(), ResumableSource(ticks, 100, pause_at)
        async with create_run(graph, source) as run:
            await wait_until(lambda source=source, run=run: source.is_paused or not run.is_running)
        assert list(graph.members) == ["b"]
    actual = pa.ipc.open_stream(working_directory / "rows.arrows").read_all()
    assert {*live["key"].to_pylist()} == {"a", "b"}
    before = {(row["key"], row["time"]): row for row in live.to_pylist()}
    assert before.items() <= {(r["key"], r["time"]): r for r in actual.to_pylist()}.items()
    assert_same_rows(sort_rows(build_graph().run(working_directory / "ticks")), sort_rows(actual))


@run_in_loop
async def test_membership_change_is_deferred_until_log_replay_ends(tmp_path):
    source, sink = ManualSource(), MemorySink()
    async with build_level_graph(keys=["a"]).stream(source, checkpoint=tmp_path / "working"):
        await source.send(("a", 0, 1), ("b", 0, 2), ("a", 1, 3), ("b", 1, 4))
        await wait_until(lambda: has_one_log(tmp_path / "working"))
        shutil.copytree(tmp_path / "working", tmp_path / "crashed")
    graph, source = build_level_graph(keys=["a"]), ManualSource()
    async with graph.stream(source, sinks=sink, checkpoint=tmp_path / "crashed"):
        graph.add("b")
        await source.send(("b", 2, 5), ("b", 3, 6))
    assert list_rows(sink.table) == [("a", 0, 1), ("b", 2, 5)]


@run_in_loop
async def test_rejected_deferred_change_leaves_checkpoint_usable(tmp_path):
    async with build_level_graph(keys=["a"]).stream(
        ManualSource(), checkpoint=tmp_path / "working"
    ):
        await wait_until(lambda: has_one_log(tmp_path / "working"))
        shutil.copytree(tmp_path / "working", tmp_path / "crashed")

    async def restart_run(*added):
        graph = build_level_graph(keys=["a"], max_keys=1)
        async with graph.stream(make_ticks(("a", 0, 1)), checkpoint=tmp_path / "crashed") as run:
            graph.add(*added)
            await run.wait()
        return list(graph.members)

    with pytest.raises(ValueError, match="max_keys is 1"):
        await restart_run("b")
    assert await restart_run() == ["a"]


@run_in_loop
async def test_initial_key_can_be_removed_at_every_start(tmp_path):
    for _ in range(2):
        graph = build_level_graph(keys=["a", "b"])
        async with graph.stream(ManualSource(), checkpoint=tmp_path):
            graph.remove("a")
        assert list(graph.members) == ["b"]


@run_in_loop
async def test_removed_key_stays_removed_after_sources_end(tmp_path):
    directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
    for second, removed in enumerate([["a"], [], []]):
        graph, source = build_level_graph(keys=["a", "b"]), ManualSource()
        async with graph.stream(source, **directories) as run:
            graph.remove(*removed)
            with pytest.raises(ValueError, match="not in the graph"):
                graph.remove("c")
            await source.send(("a", second, second))
            source.end()
            await run.wait()
        assert list(graph.members) == ["b"]
    assert not len(build_level_graph(keys=["a", "b"]).run(tmp_path / "ticks"))
    assert build_identity_graph("a").run(tmp_path / "ticks")["a"].to_pylist() == [0, 1, 2]
    assert not any(build_pair_graph().run(tmp_path / "ticks")["corr"].to_pylist())
