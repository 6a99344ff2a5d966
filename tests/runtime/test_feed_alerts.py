"""Sustained loss raises a feed alert everywhere, which clears again. Normal feeds raise none."""

import asyncio
import itertools
import logging

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamts.graph.sources import KeyActivity
from streamts.runtime.live.idle_monitor import MAX_KEY_ALERTS, IdleMonitor
from streamts.runtime.routing.log_entries import Origin
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import SECOND, ManualSource, MemorySink, make_ticks, run_in_loop


class SteppedSource(ManualSource):
    """Its event time advances by 10 ms with each step."""

    seconds = 100.0

    async def step(self, keys="ab", extra_ticks=()):
        self.seconds += 0.01
        await self.send(*[(key, self.seconds, 1) for key in keys], *extra_ticks)
        await asyncio.sleep(0.005)


def get_alert_labels(run):
    families = text_string_to_metric_families(run.metrics.text())
    [family] = [family for family in families if family.name == "streamts_feed_alert"]
    return [sample.labels for sample in family.samples]


async def inject_fault(state, source):
    source.stats.dropped += state == "dropped"
    source.stats.gaps += state == "gap"
    source.failure = "HTTP 503" if state == "failing" else None
    extra_ticks = {"late": [("b", 99.5, 1)], "overlap": [("b", 90, 1)]}.get(state, [])
    await source.step("a" if state == "silent" else "ab", extra_ticks)


@both_kinds
@pytest.mark.parametrize(
    ("state", "key"),
    [
        ("late", "b"),
        ("silent", "b"),
        ("dropped", None),
        ("gap", None),
        ("overlap", None),
        ("failing", None),
    ],
)
@run_in_loop
async def test_fault_reaches_alerts_sink_log_and_metrics_and_clears(kind, state, key, caplog):
    caplog.set_level(logging.INFO, "streamts")
    graph = build_graph(kind, every="10ms", lateness=0, idle_after="300ms")
    source, sink, history = SteppedSource(), MemorySink(), make_ticks(("a", 99, 1), ("b", 99, 1))
    async with graph.stream(source, sinks=sink, history=history) as run:
        for _ in range(5):
            await source.step()
        while not run.alerts:
            await inject_fault(state, source)
        for _ in range(20):
            await inject_fault(state, source)
        assert get_alert_labels(run) == [{"source": "manual", "key": key or "", "state": state}]
        source.failure = None
        while run.stats.feed_alerts:
            await source.step()
        assert get_alert_labels(run) == []
    assert [(alert.key, alert.state) for alert in run.alerts] == [(key, state), (key, "resumed")]
    assert sink.alerts == run.alerts
    logged = [(record.message, record.levelname) for record in caplog.records]
    assert (run.alerts[0].message, "WARNING") in logged
    assert (run.alerts[1].message, "INFO") in logged


@both_kinds
@run_in_loop
async def test_brief_overlap_and_single_late_tick_raise_no_alert(kind):
    graph = build_graph(kind, every="10ms", lateness=0, idle_after="300ms")
    history = [(key, i / 100, 1) for i in range(9000, 9900) for key in "ab"]
    source = SteppedSource()
    async with graph.stream(source, history=make_ticks(*history)) as run:
        await source.step()
        await asyncio.sleep(0.05)
        await source.send(*history[:1000])
        for step in range(70):
            await source.step(extra_ticks=[("b", 99.5, 1)] * (step == 30))
    assert (run.stats.overlap, run.stats.late, run.alerts) == (1000, 1, [])


@both_kinds
@run_in_loop
async def test_overlap_is_attributed_to_its_source(kind):
    graph = build_graph(kind, every="10ms", lateness=0, idle_after="300ms")
    first, second = SteppedSource("first"), SteppedSource("second")
    async with graph.stream(first, second, history=make_ticks(("b", 99, 1))) as run:
        while not run.alerts:
            await first.step("a")
            await second.step("b", [("b", 90, 1)])
    assert [(alert.source, alert.state) for alert in run.alerts] == [("second", "overlap")]


def simulate_silent_keys(has_ticked_by_second, clock_per_key=False):
    """Return the set of silent keys after each second, with an `idle_after` of 30 s."""
    monitor = IdleMonitor([Origin("x", clock_per_key=clock_per_key)], 30 * SECOND, 2 * SECOND)
    marks, keys = np.cumsum(has_ticked_by_second, axis=0), range(len(has_ticked_by_second[0]))
    keys, sources = list(map(str, keys)), np.zeros(len(keys), int)
    results = [
        monitor.check_feeds(KeyActivity(keys, sources, row), {0: True}, {}, SECOND) for row in marks
    ]
    return [{key for _, key in faults} for _, faults in results]


@pytest.mark.parametrize("clock_per_key", [False, True])
def test_sparse_key_raises_few_alerts_and_one_when_it_stops(clock_per_key):
    seconds = np.arange(4 * 3600)
    is_sparse_tick = (np.random.default_rng(0).random(seconds.size) < 1 / 60) & (seconds < 3 * 3600)
    silent = simulate_silent_keys(np.c_[seconds >= 0, is_sparse_tick], clock_per_key)
    assert is_sparse_tick.sum() > 150
    assert sum(later > earlier for earlier, later in itertools.pairwise(silent)) <= 4
    assert silent[-1] == {"1"}


def test_many_silent_keys_raise_bounded_alerts_that_stand():
    last_seconds = np.r_[1000, np.arange(300, 0, -1)]  # keys with a higher index stop earlier
    silent = simulate_silent_keys(np.arange(400)[:, None] <= last_seconds)
    assert len(silent[-1]) == MAX_KEY_ALERTS
    assert all(earlier <= later for earlier, later in itertools.pairwise(silent))


@pytest.mark.parametrize(("failure", "state"), [(None, "resumed"), ("HTTP 503", "failing")])
@run_in_loop
async def test_alert_from_before_a_restart_clears_or_is_raised_again(tmp_path, failure, state):
    alerts, seconds = [], 100.0
    for current_failure in "HTTP 503", failure:
        graph, source = build_graph("plain", every="10ms", idle_after="200ms"), SteppedSource()
        source.failure, source.seconds = current_failure, seconds
        async with graph.stream(source, checkpoint=tmp_path) as run:
            while not run.alerts:
                await source.step()
        alerts, seconds = [*alerts, *run.alerts], source.seconds
    assert [(alert.key, alert.state) for alert in alerts] == [(None, "failing"), (None, state)]


@run_in_loop
async def test_failing_alert_follows_its_cause():
    source = SteppedSource()
    async with build_graph("plain", every="10ms", idle_after="200ms").stream(source) as run:
        for count, source.failure in enumerate(["connection lost", "HTTP 403"], 1):
            while len(run.alerts) < count:
                await source.step()
    assert [alert.detail.split(": ")[1] for alert in run.alerts] == ["connection lost", "HTTP 403"]


@run_in_loop
async def test_sources_switch_when_one_starts_to_use_receipt_time():
    first, second, switched = ManualSource(), ManualSource(), []
    second.prefer_receipt_time = lambda: switched.append(True)
    async with build_graph("plain", every="1s").stream(first, second):
        await first.send(("a", 0, 1))
        assert not switched
        first.uses_receipt_time = True
        await first.send(("a", 1, 1))
        await first.send(("a", 2, 1))
    assert switched == [True]
