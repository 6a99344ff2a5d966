"""The end of a trading session, and a closed market, in a live run."""

import asyncio
import time

import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.graph.calendars.session_clock import SessionClock
from streamts.graph.calendars.sessions import load_sessions
from streamts.graph.sources import KeyActivity
from streamts.runtime.live.market_monitor import MarketMonitor
from streamts.runtime.routing.log_entries import SessionEnd
from tests.runtime.helpers import (
    SECOND,
    ManualSource,
    MemorySink,
    assert_same_rows,
    build_identity_graph,
    run_in_loop,
    wait_until,
)

CLOSE = int(pd.Timestamp("2024-03-07 16:00", tz="America/New_York").timestamp())  # a Thursday
NEXT_OPEN = CLOSE + 63_000
SETTINGS = {"lateness": "20ms", "idle_after": "200ms", "calendar": "XNYS"}


@pytest.fixture(params=["live", "replay"])
def set_clock(request, monkeypatch):
    """A function that sets the local clock to a time in seconds. In a replay, it does nothing."""
    read_clock = time.time_ns

    def set_time(seconds):
        shift = round(seconds * SECOND) - read_clock()
        monkeypatch.setattr(time, "time_ns", lambda: read_clock() + shift)

    return set_time if request.param == "live" else lambda seconds: None


@pytest.mark.parametrize("every", ["1s", "1d"])
@pytest.mark.parametrize("is_keyed", [False, True])
@run_in_loop
async def test_last_bar_closes_and_no_feed_is_idle(every, is_keyed, set_clock, tmp_path):
    def build_graph():
        if is_keyed:
            return st.KeyedGraph(lambda x: {"a": x}, every, **SETTINGS)
        return build_identity_graph("a", every=every, **SETTINGS)

    source, sink = ManualSource(), MemorySink()
    async with build_graph().stream(source, sinks=sink, record=tmp_path) as run:
        set_clock(CLOSE - 0.02)
        await source.send(*[("a", CLOSE - 0.01 * (4 - i), i) for i in range(3)])
        await wait_until(lambda: sink.batches)
        assert sink.column("a") == [2]
        await source.send(("a", CLOSE + 0.1, 9))
        await asyncio.sleep(0.3)
        assert not sink.alerts
        await source.send(("a", CLOSE - 0.01, 8))  # late, also in the recording
        set_clock(NEXT_OPEN)
        await source.send(("a", NEXT_OPEN, 3))
        await wait_until(lambda: sink.alerts)
        source.end()
        await wait_until(lambda: len(sink.table) == 2)
    assert {alert.state for alert in sink.alerts} <= {"silent"}
    assert (sink.column("a"), run.stats.outside_session, run.stats.late) == ([2, 3], 1, 1)
    assert_same_rows(build_graph().run(tmp_path), sink.table)


@run_in_loop
async def test_weekly_bar_stays_open_at_a_close_within_the_week():
    source, sink = ManualSource(), MemorySink()
    graph = build_identity_graph("a", every="1w", **SETTINGS)
    async with graph.stream(source, sinks=sink):
        await source.send(("a", CLOSE - 0.01, 1))
        await asyncio.sleep(0.3)
        assert not sink.batches
        await source.send(("a", CLOSE + 86_400 - 0.01, 2))
        await wait_until(lambda: sink.batches)
        assert sink.column("a") == [2]


@pytest.mark.parametrize("set_clock", ["live"], indirect=True)
@run_in_loop
async def test_restart_after_days_is_idle_only_once_the_market_opens(set_clock, tmp_path):
    def start_run(source, sink):
        graph = build_identity_graph("a", every="1d", **SETTINGS)
        return graph.stream(source, sinks=sink, checkpoint=tmp_path)

    set_clock(CLOSE - 3600)
    async with start_run(source := ManualSource(), MemorySink()):
        await source.send(("a", CLOSE - 30_000, 0), *[("a", CLOSE - 3603 + i, i) for i in range(3)])
    set_clock(CLOSE + 9 * 86_400)  # a Saturday
    async with start_run(source := ManualSource(), sink := MemorySink()) as run:
        await asyncio.sleep(0.4)
        assert not sink.alerts
        set_clock(monday := NEXT_OPEN + 10 * 86_400)
        await wait_until(lambda: sink.alerts)
        await source.send(("a", monday, 3))
        await wait_until(lambda: sink.batches)
    assert (sink.alerts[0].state, sink.column("a")[0], run.stats.outside_session) == (
        "silent",
        2,
        1,
    )


def test_session_end_waits_for_delayed_source_and_for_backlog():
    sessions, close = load_sessions("XNYS"), CLOSE * SECOND
    monitor = MarketMonitor(SessionClock(sessions), lateness=SECOND, idle_after=30 * SECOND)
    progress = sessions.convert_to_session_time(close - np.array([10, 910]) * SECOND)
    activity = KeyActivity(["a", "b"], np.arange(2), progress, progress)
    monitor.record_activity(activity, [0, 1], close - 10 * SECOND)

    def check_at(seconds, is_current=True, idle_sources=()):
        now = close + seconds * SECOND
        return monitor.check_session_end({0: True, 1: is_current}, idle_sources, now)

    assert check_at(900) is None
    assert check_at(901, is_current=False) is None
    entries = [check_at(seconds) for seconds in range(901, 1100)]
    expected = [SessionEnd(close, 2**power * SECOND) for power in range(6)]
    assert [entry for entry in entries if entry] == expected
