"""Wrong clocks, lag and outages in each kind of graph: pushed, and streamed across a restart."""

import time

import pyarrow.compute as pc
import pytest

import streamts as st
from tests.graph.helpers import SECOND
from tests.graph.simulated_run import (
    DAY,
    NOW,
    YEAR,
    build_batch,
    build_graph,
    make_ticks,
)
from tests.runtime.helpers import ManualSource, MemorySink, run_in_loop, wait_until

KINDS = ["graph", "pair", "keys"]
WRONG = -1.0  # the value of a tick with a wrong timestamp; the others have their second
pair_kinds = pytest.mark.parametrize("kind", KINDS[:2])
all_kinds = pytest.mark.parametrize("kind", KINDS)
all_spacings = pytest.mark.parametrize("spacing", [0.25, 1, 7, 60])


@pytest.fixture(params=[0, -1000 * DAY], ids=["near", "far"])
def start(request):
    """The first second of a feed, which is at second 100 by the local clock, or far from it."""
    return int(time.time()) - 100 + request.param


def make_wrong_ticks(seconds, keys, start=NOW, offset=YEAR):
    return make_ticks(seconds, keys, start + offset, value=WRONG)


def get_values(table, key):
    """Return the values that `key` has in the rows, without those of wrong timestamps."""
    if "key" in table.schema.names and "b" not in table.schema.names:
        column = table["a"].filter(pc.equal(table["key"], key))
    else:
        column = table[key]
    return [value for value in column.drop_null().to_pylist() if value != WRONG]


def get_expected_values(ticks, key):
    """Return the last value of `key` in each bar."""
    bars = {t.time // SECOND: t.value for t in ticks if t.key == key and t.value != WRONG}
    return list(bars.values())


def assert_no_normal_tick_is_lost(table, rejections, ticks):
    assert [tick for tick in rejections if tick.value != WRONG] == []
    for key in "ab":
        assert get_values(table, key) == get_expected_values(ticks, key)


def push_ticks(kind, ticks):
    graph = build_graph(kind)
    for tick in ticks:
        graph.push(*tick)
    return graph.close(), graph.late_ticks, graph.stats


async def stream_ticks(kind, directory, *parts, clock_per_key=False, ends_each_part=False):
    """Stream each part in a run of its own, on one checkpoint."""
    sink, rejections = MemorySink(), []
    for part in parts:
        graph, source = build_graph(kind), ManualSource(clock_per_key=clock_per_key)
        graph.on_late(rejections.append)
        async with graph.stream(source, sinks=sink, checkpoint=directory) as run:
            await send_ticks(source, part)
            if ends_each_part or part is parts[-1]:
                source.end()
                await run.wait()
    alerts = {(alert.key, alert.state) for alert in sink.alerts}
    return sink.table, rejections, graph.stats, alerts


async def send_ticks(source, ticks):
    source._queue.put_nowait(build_batch(ticks))
    await source._queue.join()


def make_wrong_year_feed(variant, spacing, start):
    """Return the ticks up to the end of the fault, those after it, and the wrong keys."""
    count = int(100 / min(spacing, 1))
    seconds = [100 + (index - count) * spacing for index in range(2 * count)]
    ticks, fault, rest = make_ticks(seconds[:count], start=start), [], seconds[count:]
    if variant == "first_two":
        fault = make_wrong_ticks(seconds[:1], "ab", start)
        return fault, make_ticks(seconds, start=start), "ab"
    if variant in ("three", "no_input"):
        keys = "a" if variant == "three" else "z"
        return ticks + make_wrong_ticks(rest[:3], keys, start), make_ticks(rest, start=start), keys
    wrong_count = max(int(variant / spacing), 1)
    for second in rest[:wrong_count]:
        fault += make_ticks([second], "a", start) + make_wrong_ticks([second], "b", start)
    return ticks + fault, make_ticks(rest[wrong_count:], start=start), "b"


def assert_wrong_ticks_are_counted(kind, variant, ticks, rejections, stats):
    wrong = [tick for tick in ticks if tick.value == WRONG]
    if variant == "no_input" and kind != "keys":
        assert (stats.unknown, rejections) == (3, [])
    elif variant == "no_input" or (kind == "keys" and variant == 60 and len(wrong) >= 4):
        assert rejections == []  # no other tick of that partition contradicts them: they are rows
    else:
        assert sorted(rejections) == sorted((*tick, "wild") for tick in wrong)
        assert stats.wild == len(wrong)


wrong_year_variants = pytest.mark.parametrize("variant", ["three", "first_two", 4, 60, "no_input"])


@all_kinds
@all_spacings
@wrong_year_variants
def test_pushed_wrong_year_makes_no_normal_tick_late(kind, spacing, variant):
    before, after, _ = make_wrong_year_feed(variant, spacing, NOW)
    table, rejections, stats = push_ticks(kind, before + after)
    assert_no_normal_tick_is_lost(table, rejections, before + after)
    assert_wrong_ticks_are_counted(kind, variant, before + after, rejections, stats)


@all_kinds
@pytest.mark.parametrize("spacing", [1, 7])
@wrong_year_variants
@run_in_loop
async def test_streamed_wrong_year_makes_no_normal_tick_late(
    kind, spacing, variant, start, tmp_path
):
    before, after, keys = make_wrong_year_feed(variant, spacing, start)
    parts = before, after[:50], after[50:]
    table, rejections, stats, alerts = await stream_ticks(kind, tmp_path, *parts)
    assert_no_normal_tick_is_lost(table, rejections, before + after)
    assert_wrong_ticks_are_counted(kind, variant, before + after, rejections, stats)
    assert {key for key, _ in alerts} == set(keys) - {"z"}


@all_kinds
@pytest.mark.parametrize("spacing", [1, 60])
@run_in_loop
async def test_wrong_year_at_the_end_of_a_source_is_wild(kind, spacing, start, tmp_path):
    seconds = [100 + index * spacing for index in range(-20, 20)]
    before = make_ticks(seconds[:20], start=start) + make_wrong_ticks([100], "a", start)
    after = make_ticks(seconds[20:], start=start)
    table, rejections, *_ = await stream_ticks(kind, tmp_path, before, after, ends_each_part=True)
    assert rejections == [(*before[-1], "wild")]
    assert_no_normal_tick_is_lost(table, rejections, before + after)


@all_kinds
@all_spacings
@run_in_loop
async def test_clock_steps_back_an_hour(kind, spacing, start, tmp_path):
    seconds = [100 + index * spacing for index in range(-100, 56)]
    ticks = make_ticks(seconds[:100], start=start) + make_ticks(seconds[100:], start=start - 3600)
    split = 2 * 102  # the restart is while the first ticks after the step are pending
    *streamed, _, alerts = await stream_ticks(kind, tmp_path, ticks[:split], ticks[split:])
    expected = [second for second in seconds if spacing >= 1 or second % 1 == 0.75]
    for table, rejections in push_ticks(kind, ticks)[:2], streamed:
        assert rejections == []
        assert get_values(table, "a") == get_values(table, "b") == expected
    assert {state for _, state in alerts} == {"clock_step"}
    assert {key for key, _ in alerts} <= {"a", "b"}


def test_windows_restart_after_a_step_back_as_after_a_gap():
    tables = []
    for offset in -3600, 3600:
        graph = st.Graph(every="1s")
        graph.output(a=graph.input("a"), mean=st.RollingMean(5)(graph.input("a")))
        graph.push_many(build_batch(make_ticks(range(50), "a")))
        graph.push_many(build_batch(make_ticks(range(50, 99), "a", NOW + offset)))
        tables.append(graph.close().drop_columns("time"))
    assert tables[0] == tables[1]


@all_kinds
@pytest.mark.parametrize("spacing", [0.25, 1, 7])
@pytest.mark.parametrize(
    ("offsets", "keys", "clock_per_key"),
    [({"b": -3}, "ab", False), ({"z": 5}, "zab", False), ({"b": -5}, "ab", True)],
    ids=["lagging_key", "no_input_ahead", "device_clock_behind"],
)
@run_in_loop
async def test_steady_offset_loses_no_tick(
    kind, spacing, offsets, keys, clock_per_key, start, tmp_path
):
    ticks = make_ticks([100 + index * spacing for index in range(300)], keys, start, offsets)
    assert_no_normal_tick_is_lost(*push_ticks(kind, ticks)[:2], ticks)
    parts = ticks[:300], ticks[300:]
    table, rejections, _, alerts = await stream_ticks(
        kind, tmp_path, *parts, clock_per_key=clock_per_key
    )
    assert_no_normal_tick_is_lost(table, rejections, ticks)
    assert alerts == set()


@pair_kinds
def test_sparse_key_delays_no_bar(kind):
    graph = build_graph(kind)
    for second in range(100):
        graph.push_many(build_batch(make_ticks([second], "a" if second % 20 else "ab")))
        assert graph.drain()["a"].to_pylist() == ([second - 2] if second >= 2 else [])


@all_kinds
@pytest.mark.parametrize("fault", ["wild", "clock_step"])
@run_in_loop
async def test_feed_alert_names_the_key_and_clears(kind, fault, start):
    graph, source, sink = build_graph(kind, idle_after="300ms"), ManualSource(), MemorySink()
    source.is_current = False  # so that it is not idle while the test waits
    offset = 0 if fault == "wild" else -3600
    async with graph.stream(source, sinks=sink):
        await send_ticks(source, make_ticks(range(100), "a", start))
        await send_ticks(
            source,
            make_wrong_ticks([100], "a", start) * (fault == "wild")
            + [*make_ticks(range(100, 120), "a", start + offset)],
        )
        await wait_until(lambda: ("a", "resumed") in {(a.key, a.state) for a in sink.alerts})
    assert [alert.state for alert in sink.alerts if alert.key == "a"] == [fault, "resumed"]
