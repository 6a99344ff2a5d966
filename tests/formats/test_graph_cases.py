"""Snapshots and checkpoints that version 1 wrote open, and continue with the right rows."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import streamts as st
from tests.formats.graph_cases import (
    BUILDERS,
    SECOND,
    START,
    QueueSource,
    make_ticks,
)
from tests.runtime.helpers import MemorySink, run_in_loop

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1" / "graphs"
COUNTERS = "ticks", "late", "wild", "unknown", "missing", "rows", "skipped_rows"
# As version 1 reported them when it wrote the snapshots.
SAVED_COUNTERS = {
    "graph-faults": (435, 1, 1, 10, 1, 210, 4799),
    "pairs-faults": (435, 2, 2, 10, 1, 420, 9598),
    "keys-faults": (435, 1, 1, 0, 1, 429, 9598),
    "graph-wrong-year": (220, 14, 0, 0, 0, 102, 31_535_999),
    "pairs-wrong-year": (220, 21, 0, 0, 0, 204, 63_071_998),
    "keys-wrong-year": (220, 14, 0, 0, 0, 204, 63_071_998),
}


def restore_graph(name, scenario):
    graph = BUILDERS[name]()
    graph.restore((FIXTURES / f"{name}-{scenario}.snapshot").read_bytes())
    assert tuple(graph.stats[c] for c in COUNTERS) == SAVED_COUNTERS[f"{name}-{scenario}"]
    return graph


def get_means(name, table):
    """Return the rolling mean by second, of `a + b`, or of `a` in the graph of single keys."""
    column, label = ("mean", "a") if name == "keys" else ("total", "a|b")
    seconds = [(time - START) // SECOND for time in table["time"].cast(pa.int64()).to_pylist()]
    rows = zip(seconds, table.to_pylist(), strict=True)
    return {second: row[column] for second, row in rows if row.get("key", label) == label}


def compute_means(name, seconds):
    """Each value is its second, and the window has three bars."""
    return {second: (second - 1.0) * (1 if name == "keys" else 2) for second in seconds}


@pytest.mark.parametrize("name", BUILDERS)
def test_snapshot_continues_with_its_windows_and_pending_tick(name):
    graph = restore_graph(name, "faults")
    copies = 2 if name == "pairs" else 1  # the partitions that read "a"
    assert graph.stats.pending == copies
    assert [graph.stats.inputs[key].ticks for key in "ab"] == [211, 210]
    graph.push_many(make_ticks(range(5010, 5015)))
    assert get_means(name, graph.close()) == compute_means(name, range(5009, 5015))
    assert [(tick.key, tick.reason) for tick in graph.late_ticks] == [("a", "wild")] * copies


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("is_streamed", [False, True])
@run_in_loop
async def test_snapshot_that_is_stuck_in_the_future_heals(name, is_streamed):
    graph, ticks = restore_graph(name, "wrong-year"), make_ticks(range(110, 150))
    if is_streamed:
        sink, source = MemorySink(), QueueSource("first")
        source.queue.put_nowait(ticks)
        source.queue.put_nowait(None)
        async with graph.stream(source, sinks=sink) as run:
            await run.wait()
        assert "clock_step" in {alert.state for alert in sink.alerts if alert.key in ("a", "b")}
        means = get_means(name, sink.table)
    else:
        graph.push_many(ticks)
        means = get_means(name, graph.close())
    assert graph.late_ticks == []
    assert [second for second in means if second < 1000] == list(range(110, 150))
    expected = compute_means(name, range(112, 150))
    assert {second: means[second] for second in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", ["graph", "pairs"])
@run_in_loop
async def test_checkpoint_replays_its_log_and_continues(name, tmp_path):
    shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    graph, sink = BUILDERS[name](), MemorySink()
    sources = QueueSource("first"), QueueSource("second", clock_per_key=True), QueueSource("third")
    for source, key in zip(sources, "ab", strict=False):
        source.queue.put_nowait(make_ticks(range(30, 34), key))
    for source in sources:
        source.queue.put_nowait(None)
    options = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
    async with graph.stream(*sources, sinks=sink, history=make_ticks(range(10)), **options) as run:
        await run.wait()
    assert get_means(name, sink.table) == compute_means(name, range(18, 34))
    assert (graph.stats.ticks, graph.stats.late, graph.stats.wild) == (70, 0, 0)
    assert [source.batch_count for source in sources] == [3, 3, 0]  # from the saved positions
    if name == "pairs":
        assert list(graph.members) == ["a|b", "b|a"]
    replayed = BUILDERS[name]().run(st.Recording(tmp_path / "ticks"))
    assert get_means(name, replayed) == compute_means(name, range(10, 34))
