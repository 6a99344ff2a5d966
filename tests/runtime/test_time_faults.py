"""Histories, files and market hours that disagree with the live feed's event time."""

import time
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import streamts as st
from streamts.connectors import File
from streamts.runtime.merged_source import MergedSource
from tests.graph.helpers import get_defined
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import (
    SECOND,
    ManualSource,
    ResumableSource,
    collect_rows,
    make_ticks,
    run_in_loop,
)

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
PAST = 1_700_000_000


def list_ticks(start, values, keys="ab"):
    """Return a tick of each key for each value, at `start + value` seconds."""
    return [(key, start + value, value) for value in values for key in keys]


async def stream_rows(graph, *sources, **options):
    async with graph.stream(*sources, **options) as run:
        return await collect_rows(run)


@pytest.mark.parametrize("batch_size", [50, 100_000])
@run_in_loop
async def test_stock_keeps_state_over_weekend_while_coin_ticks(batch_size):
    def build_keyed_graph():
        return st.KeyedGraph(lambda x: {"mean": st.RollingMean(5)(x.hold("4d"))}, "1min")

    minutes = range(5 * 1440)
    is_open = [minute // 1440 in (0, 4) and minute % 1440 < 390 for minute in minutes]
    entries = [
        (key, PAST + 60 * minute, minute)
        for minute in minutes
        for key in ["coin", "stock"][: 1 + is_open[minute]]
    ]
    graph, ticks = build_keyed_graph(), make_ticks(*entries)
    live = await stream_rows(graph, ResumableSource(ticks, batch_size))
    assert live.sort_by("key") == build_keyed_graph().run(ticks).sort_by("key")
    assert (graph.stats.evicted, graph.stats.late, graph.stats.wild) == (0, 0, 0)


@both_kinds
@pytest.mark.parametrize("is_real_time", [False, True])
@pytest.mark.parametrize("fault", ["time zone", "mistyped year"])
@run_in_loop
async def test_live_ticks_are_analyzed_after_history_that_is_ahead(kind, fault, is_real_time):
    start = int(time.time()) if is_real_time else PAST
    history = list_ticks(start + 9 * HOUR * (fault == "time zone"), range(-100, 0))
    if fault == "mistyped year":
        history[50] = ("a", start + YEAR, -75)
    graph, live = build_graph(kind), make_ticks(*list_ticks(start, range(100)))
    rows = await stream_rows(graph, ResumableSource(live, 2), history=make_ticks(*history))
    assert get_defined(rows, "a") == get_defined(rows, "b") == list(range(100))
    assert graph.stats.late == 0


@both_kinds
@run_in_loop
async def test_live_trade_at_last_timestamp_of_history_is_kept(kind):
    history = make_ticks(("a", 0, 1), ("a", 1.2, 2), ("b", 1.5, 3))
    live = make_ticks(("a", 1.2, 2), ("a", 1.2, 20), ("b", 1.5, 30), ("a", 2, 4))
    async with build_graph(kind).stream(ResumableSource(live), history=history) as run:
        rows = await collect_rows(run)
    assert (get_defined(rows, "a"), get_defined(rows, "b")) == ([20, 4], [30])
    assert run.stats.overlap == 1


async def stream_files(kind, directory, **entries_by_key):
    """Write a file for each key, and stream them from the checkpoint in `directory`."""
    for key, entries in entries_by_key.items():
        lines = [f"{seconds},{key},{value}\n" for _, seconds, value in entries]
        (directory / f"{key}.csv").write_text("".join(["time,key,value\n", *lines]))
    graph, files = build_graph(kind), [File(directory / f"{key}.csv") for key in entries_by_key]
    return await stream_rows(graph, *files, checkpoint=directory / "state"), graph.stats


@both_kinds
@pytest.mark.parametrize("has_version_1_position", [False, True])
@pytest.mark.parametrize("lagging_key", "ab")
@run_in_loop
async def test_every_tick_of_growing_files_is_in_a_row_or_late(
    kind, lagging_key, has_version_1_position, tmp_path, monkeypatch
):
    counts = {"a": 1000, "b": 1000, lagging_key: 600}
    with monkeypatch.context() as patch:
        if has_version_1_position:  # the last time, and the number of ticks at it, of all files
            patch.setattr(MergedSource, "position", lambda _: [(PAST + 999) * SECOND, 1])
        entries = {key: list_ticks(PAST, range(count), key) for key, count in counts.items()}
        await stream_files(kind, tmp_path, **entries)
    for end, expected in (1200, range(1000, 1200)), (1200, []), (1300, range(1200, 1300)):
        entries = {key: list_ticks(PAST, range(end), key) for key in "ab"}
        rows, stats = await stream_files(kind, tmp_path, **entries)
        assert get_defined(rows, "a") == get_defined(rows, "b") == list(expected)
        assert (stats.ticks, stats.late) == (2 * end, 400)


@both_kinds
@pytest.mark.parametrize("has_version_1_position", [False, True])
@run_in_loop
async def test_files_continue_after_mistyped_year_is_corrected(
    kind, has_version_1_position, tmp_path, monkeypatch
):
    start = int(time.time()) - DAY
    entries = {key: list_ticks(start, range(100), key) for key in "ab"}
    entries["b"][50] = ("b", start + YEAR, 50)
    with monkeypatch.context() as patch:
        if has_version_1_position:
            patch.setattr(MergedSource, "position", lambda _: [(start + YEAR) * SECOND, 1])
        await stream_files(kind, tmp_path, **entries)
    entries = {key: list_ticks(start, range(200), key) for key in "ab"}
    rows, stats = await stream_files(kind, tmp_path, **entries)
    assert stats.ticks == 400
    assert get_defined(rows, "a") == get_defined(rows, "b") == list(range(100, 200))


@both_kinds
@pytest.mark.parametrize("uses_receipt_time", [False, True])
@run_in_loop
async def test_run_sets_zone_and_kind_of_clock_before_reading(kind, uses_receipt_time):
    class RecordingSource(ManualSource):
        def __init__(self):
            super().__init__()
            self.calls = []

        def assume_zone(self, tz):
            self.calls.append(tz)

        def prefer_receipt_time(self):
            self.calls.append("receipt time")

        async def __aiter__(self):
            self.calls.append("read")
            yield pa.RecordBatch.from_pylist([], st.TICK_SCHEMA)

    sources = RecordingSource(), RecordingSource()
    sources[1].uses_receipt_time = uses_receipt_time
    await stream_rows(build_graph(kind, tz="Europe/Berlin"), *sources)
    expected = [ZoneInfo("Europe/Berlin"), *["receipt time"] * uses_receipt_time, "read"]
    assert sources[0].calls == sources[1].calls == expected
