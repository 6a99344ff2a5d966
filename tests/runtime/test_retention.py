"""The limits of a recording's size and age, and the replay of what they leave."""

import os
import time

import pyarrow as pa
import pytest

import streamts as st
from streamts.runtime.storage import checkpoint_store
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    ResumableSource,
    RotatingSource,
    assert_same_rows,
    build_analysis_graph,
    build_identity_graph,
    collect_rows,
    compute_expected_rows,
    copy_live_directory,
    run_in_loop,
    simulate_market,
    wait_until,
)

TICKS = simulate_market(1400, disorder=1.5)


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(checkpoint_store, "SEGMENT_BYTES", 4000)


def list_numbers(directory):
    return sorted(int(path.stem.removeprefix("ticks-")) for path in directory.glob("*.parquet"))


async def record_ticks(directory, ticks=TICKS, **options):
    graph = build_identity_graph("a", "b", lateness="200ms")
    async with graph.stream(RotatingSource(ticks, directory), record=directory, **options) as run:
        return await collect_rows(run)


@run_in_loop
async def test_trimmed_recording_replays_late_ticks_and_serves_as_history(tmp_path):
    live = await record_ticks(tmp_path, record_max_size="30kB")
    numbers = list_numbers(tmp_path)
    assert 1 < numbers[0] < numbers[-1] == numbers[0] + len(numbers) - 1
    assert 15_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 30_000
    graph = build_identity_graph("a", "b", lateness="200ms")
    replayed = graph.run(tmp_path)[10:]  # the first bars lack some of their ticks
    assert graph.stats.late > 0
    assert len(replayed) > 20
    assert_same_rows(replayed, live[len(live) - len(replayed) :])
    async with build_analysis_graph().stream(ManualSource(), history=tmp_path) as run:
        assert run.latest["corr"] is not None


@run_in_loop
async def test_deletes_only_segments_older_than_max_age(tmp_path):
    await record_ticks(tmp_path)
    numbers, two_days_ago = list_numbers(tmp_path), time.time() - 2 * 86_400
    for path in sorted(tmp_path.glob("*.parquet"))[:2]:
        os.utime(path, (two_days_ago, two_days_ago))
    await record_ticks(tmp_path, TICKS[:5], record_max_age="1d")
    assert list_numbers(tmp_path) == [*numbers[2:], numbers[-1] + 1]


@run_in_loop
async def test_smallest_limits_keep_the_log_of_the_checkpoint(tmp_path):
    live, crashed, sink = tmp_path / "live", tmp_path / "crashed", MemorySink()
    limits = {"record_max_size": 1, "record_max_age": "1ns"}
    source = RotatingSource(TICKS, live / "ticks", pause_at=700)
    directories = {"checkpoint": live / "state", "record": live / "ticks"}
    async with build_analysis_graph().stream(source, **directories, **limits) as run:
        await wait_until(lambda: source.is_paused and not run._pipeline.log_is_full.is_set())
        await wait_until(lambda: len([*(live / "ticks").glob("[t_]*")]) == 2)
        copy_live_directory(live, crashed)
    directories = {"checkpoint": crashed / "state", "record": crashed / "ticks"}
    graph = build_analysis_graph()
    async with graph.stream(ResumableSource(TICKS), sinks=sink, **directories, **limits) as run:
        await run.wait()
    expected = compute_expected_rows(TICKS)
    assert len(sink.table) > 150
    assert_same_rows(sink.table, expected[len(expected) - len(sink.table) :])
    assert len(list_numbers(crashed / "ticks")) == 1


@run_in_loop
async def test_trimmed_recording_keeps_changes_of_members(tmp_path):
    def create_graph():
        return st.KeyedGraph(lambda x: {"x": x}, "1s", keys=["a"])

    graph, source = create_graph(), RotatingSource(TICKS, tmp_path)
    async with graph.stream(source, record=tmp_path, record_max_size="20kB") as run:
        graph.add("b")
        graph.remove("a")
        await run.wait()
    assert list_numbers(tmp_path)[0] > 2
    assert create_graph().run(tmp_path)["key"].unique() == pa.array(["b"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": "ticks", "record_max_size": "10 parsecs"}, "record_max_size must be a pos"),
        ({"record": "ticks", "record_max_size": 0}, "record_max_size must be a positive"),
        ({"record": "ticks", "record_max_age": 7}, "record_max_age must be a duration"),
        ({"record_max_age": "7d"}, "record_max_age must be omitted unless"),
    ],
)
def test_rejects_invalid_limits(options, message):
    with pytest.raises(st.ArgumentError, match=message):
        build_identity_graph("a").stream(ManualSource(), **options)
