"""The watermark, idle feeds, late and wild ticks, and history, in a live run."""

import asyncio

import numpy as np
import pytest

import streamts as st
from streamts.graph.sources import KeyActivity
from streamts.runtime.live.idle_monitor import IdleMonitor
from streamts.runtime.routing.log_entries import IdleSource, Origin
from tests.runtime.helpers import (
    SECOND,
    ManualSource,
    MemorySink,
    ResumableSource,
    assert_same_rows,
    build_analysis_graph,
    build_identity_graph,
    collect_rows,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


def list_alert_states(sink):
    return [(alert.source, alert.key, alert.state) for alert in sink.alerts]


@run_in_loop
async def test_bar_closes_when_every_source_has_passed_it():
    fast, slow, sink = ManualSource(), ManualSource(), MemorySink()
    async with build_identity_graph("a", "b").stream(fast, slow, sinks=sink) as run:
        await fast.send(*[("a", second, second) for second in range(5)])
        assert not sink.batches
        await slow.send(("b", 0, 10), ("b", 2, 12))
        assert sink.column("b") == [10, None]
        slow.end()
        await wait_until(lambda: sink.column("a") == [0, 1, 2, 3])
    assert run.stats.late == 0


@run_in_loop
async def test_idle_source_closes_last_bar_after_bar_length():
    source, sink = ManualSource(), MemorySink()
    async with build_identity_graph("a", every="200ms", idle_after="20ms").stream(
        source, sinks=sink
    ) as run:
        start_time = asyncio.get_running_loop().time()
        await source.send(("a", 0.0, 1), ("a", 0.01, 2))
        await wait_until(lambda: sink.batches)
        assert asyncio.get_running_loop().time() - start_time > 0.18
        await asyncio.sleep(0.25)
        assert sink.column("a") == [2]  # no empty bar follows
        assert run.stats.silent == ["manual"]
        await source.send(("a", 0.25, 3))
        await wait_until(lambda: sink.alerts[-1].state == "resumed")
    assert list_alert_states(sink)[-2:] == [("manual", None, "silent"), ("manual", None, "resumed")]
    assert run.alerts == sink.alerts
    assert run.stats.late == 0


@run_in_loop
async def test_idle_source_releases_watermark_unless_reconnecting():
    active, disconnected, sink = ManualSource("active"), ManualSource("disconnected"), MemorySink()
    active.is_current = disconnected.is_current = False
    async with build_identity_graph("a", "b", idle_after="20ms").stream(
        active, disconnected, sinks=sink
    ):
        await active.send(("a", 0, 1), ("a", 1, 2), ("a", 2, 3))
        await wait_until(lambda: ("disconnected", None, "stalled") in list_alert_states(sink))
        await asyncio.sleep(0.05)
        assert not sink.batches
        disconnected.is_current = True
        await wait_until(lambda: sink.batches)
    assert sink.column("a") == [1, 2]
    assert ("disconnected", None, "silent") in list_alert_states(sink)


@run_in_loop
async def test_backpressure_does_not_count_as_idle_time():
    async def write_slowly(_):
        await asyncio.sleep(0.06)

    source = ResumableSource(make_ticks(*[("a", second, 1) for second in range(5)]), size=1)
    async with build_identity_graph("a", idle_after="20ms").stream(
        source, sinks=write_slowly
    ) as run:
        await run.wait()
    assert not run.alerts


def test_idle_time_counts_only_while_source_is_current():
    monitor = IdleMonitor([Origin("x")], idle_after=2 * SECOND, bar_timeout=9 * SECOND)
    activity = KeyActivity(["a"], np.zeros(1, int), np.zeros(1, int))
    results = [monitor.check_feeds(activity, {0: c}, {}, SECOND) for c in (1, 0, 0, 1, 1, 1)]
    assert [[fault.state for fault in faults.values()] for _, faults in results] == [
        [], ["stalled"], ["stalled"], ["stalled"], ["silent"], ["silent"],
    ]  # fmt: skip
    entries = [entry for entries, _ in results for entry in entries if type(entry) is IdleSource]
    assert [entry.duration for entry in entries] == [2 * SECOND, 3 * SECOND]


@run_in_loop
async def test_fast_device_clock_makes_no_other_device_late():
    devices, sink = ManualSource(clock_per_key=True), MemorySink()
    async with build_identity_graph("fast", "slow").stream(devices, sinks=sink) as run:
        for second in range(8):
            others = ("fast", second + 5, 1), ("unknown", second + 900, 1)
            await devices.send(*others, ("slow", second, second))
    assert sink.column("slow") == list(range(7))
    assert (run.stats.late, run.stats.wild, run.stats.unknown) == (0, 0, 8)


@run_in_loop
async def test_silent_device_raises_alert_and_releases_watermark():
    devices, sink = ManualSource(clock_per_key=True), MemorySink()
    async with build_identity_graph("active", "silent", idle_after="30ms").stream(
        devices, sinks=sink
    ):
        await devices.send(("active", 0, 1), ("silent", 0, 1), ("active", 1, 2), ("active", 2, 3))
        await wait_until(lambda: sink.column("active")[:2] == [1, 2])
    assert ("manual", "silent", "silent") in list_alert_states(sink)


@run_in_loop
async def test_device_source_does_not_wait_for_key_of_other_source():
    devices, other, sink = ManualSource(clock_per_key=True), ManualSource(), MemorySink()
    async with build_identity_graph("a", "b").stream(devices, other, sinks=sink):
        await devices.send(("a", 0, 1), ("a", 1, 2))
        await other.send(("b", 0, 3), ("b", 1, 4))
        assert sink.column("b") == [3]


@run_in_loop
async def test_late_and_wild_ticks_are_rejected_and_reported():
    graph, rejected_ticks = build_identity_graph("a", lateness="2s"), []
    graph.on_late(rejected_ticks.append)
    arrivals = [10, 12, 11, 4e9, 13, 14, 15, 20, 3]
    async with graph.stream(
        ResumableSource(make_ticks(*[("a", s, s) for s in arrivals]), 1)
    ) as run:
        rows = await collect_rows(run)
    assert rows["a"].drop_null().to_pylist() == [10, 11, 12, 13, 14, 15, 20]
    assert [(tick.value, tick.reason) for tick in rejected_ticks] == [(4e9, "wild"), (3, "late")]


@pytest.mark.parametrize("live_start", [0, 450, 500])
@run_in_loop
async def test_history_joins_live_ticks_without_gap_or_overlap(live_start):
    ticks, sink = simulate_market(1000), MemorySink()
    source = ResumableSource(ticks[live_start:])
    async with build_analysis_graph().stream(source, history=ticks[:500], sinks=sink) as run:
        await run.wait()
    expected = build_analysis_graph().run(ticks)
    first_live_bar = ticks["time"][500].value // SECOND - expected["time"][0].value // SECOND
    assert any(expected["jump_fired"].to_pylist()[:first_live_bar])
    first = first_live_bar - (len(sink.table) > len(expected) - first_live_bar)
    assert sink.table["time"][0].value + SECOND > ticks["time"][499].value
    assert_same_rows(sink.table, expected[first:])
    assert (run.stats.late, run.stats.overlap) == (0, max(499 - live_start, 0))


@run_in_loop
async def test_last_bar_of_history_fires_no_event():
    graph, source, sink = st.Graph(every="1s", lateness=0), ManualSource(), MemorySink()
    graph.output(a=graph.input("a"), high=st.Threshold(above=5)(graph.input("a")))
    async with graph.stream(
        source, history=make_ticks(("a", 0, 1), ("a", 1, 9)), sinks=sink
    ) as run:
        assert run.latest["a"] == 1
        await source.send(("a", 1, 9), ("a", 2, 8), ("a", 3, 7))
    assert (sink.column("a"), sink.column("high_fired")) == ([8], [False])


@run_in_loop
async def test_tick_of_unknown_key_emits_no_history_row():
    live = ResumableSource(make_ticks(("other", 2, 0), ("a", 6, 2)))
    async with build_identity_graph("a").stream(live, history=make_ticks(("a", 5, 1))) as run:
        assert (await collect_rows(run))["a"].to_pylist() == [2]
