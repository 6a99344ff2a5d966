"""The alerts of a live run: iteration, restarts, changed graphs and removed keys."""

import asyncio
import json

import pytest

import streamts as st
from streamts.runtime.live import alert_log
from tests.runtime.helpers import (
    SECOND,
    ManualSource,
    ResumableSource,
    build_analysis_graph,
    build_failing_graph,
    copy_live_directory,
    make_counting_ticks,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


def build_graph(limit=2, name="hot", message=None, **settings):
    def define(x):
        return {"mean": st.RollingMean(2)(x), name: st.Alert(message=message)(x > limit, x=x)}

    return st.KeyedGraph(define, "1s", lateness=0, **settings)


def summarize(alerts):
    return [(alert.key, alert.state, alert.time // SECOND) for alert in alerts]


async def collect_alerts(run):
    return [alert async for alert in run.iterate_alerts()]


async def send_values(source, first_second, values, key="a"):
    await source.send(*[(key, first_second + i, value) for i, value in enumerate(values)])


@run_in_loop
async def test_alert_fires_and_resolves_with_one_id():
    async with build_graph().stream(make_ticks(("a", 0, 1), ("a", 1, 3), ("a", 4, 1))) as run:
        (firing, resolved), copies = await asyncio.gather(collect_alerts(run), collect_alerts(run))
    assert [alert async for alert in run.iterate_alerts(only_new=True)] == []
    assert run.recent_alerts == copies == [firing, resolved]
    assert json.loads(json.dumps(firing.to_dict())) == {
        "id": resolved.id,
        "name": "hot",
        "key": "a",
        "time": "1970-01-01T00:00:01.000000000Z",
        "state": "firing",
        "severity": "warning",
        "message": "hot fired for a: x 3",
        "values": {"x": 3},
        "start": "1970-01-01T00:00:01.000000000Z",
        "end": None,
        "source": None,
    }
    assert (resolved.state, resolved.end, resolved.values) == ("resolved", 4 * SECOND, {"x": 1})
    assert resolved.message == "Resolved after 3 s: hot fired for a: x 3"


@pytest.mark.parametrize("is_crash", [False, True])
@run_in_loop
async def test_restart_gives_alerts_of_uninterrupted_run(is_crash, tmp_path):
    ticks = simulate_market(600)
    async with build_analysis_graph().stream(ResumableSource(ticks)) as run:
        expected = await collect_alerts(run)
    episodes = st.extract_alerts(build_analysis_graph().run(ticks))
    assert [a.id for a in expected if a.state == "firing"] == episodes["id"].to_pylist() != []
    for index, pause_at in enumerate([150, 300, 450]):
        source = ResumableSource(ticks, pause_at=pause_at)
        async with build_analysis_graph().stream(source, checkpoint=tmp_path / f"{index}") as run:
            await wait_until(lambda source=source: source.is_paused)
            if is_crash:
                copy_live_directory(tmp_path / f"{index}", tmp_path / f"{index + 1}")
        if not is_crash:
            copy_live_directory(tmp_path / f"{index}", tmp_path / f"{index + 1}")
    source = ResumableSource(ticks)
    async with build_analysis_graph().stream(source, checkpoint=tmp_path / "3") as run:
        await run.wait()
    assert run.recent_alerts == expected


@run_in_loop
async def test_unread_alerts_come_from_next_run(tmp_path):
    async with build_graph().stream(source := ManualSource(), checkpoint=tmp_path) as run:
        await send_values(source, 0, [3, 1, 3, 3])
        assert summarize([await anext(run.iterate_alerts())]) == [("a", "firing", 0)]
    async with build_graph().stream(make_ticks(("a", 5, 1)), checkpoint=tmp_path) as run:
        alerts = await collect_alerts(run)
    assert summarize(alerts) == [("a", "resolved", 1), ("a", "firing", 2), ("a", "resolved", 5)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"message": "new text"}, []),
        ({"limit": 5}, [("hot", "resolved")]),
        ({"limit": 2.5}, [("hot", "resolved"), ("hot", "firing")]),
        ({"name": "warm"}, [("hot", "resolved")]),
    ],
)
@run_in_loop
async def test_changed_graph_resolves_alert_that_no_longer_holds(change, expected, tmp_path):
    async with build_graph().stream(source := ManualSource(), checkpoint=tmp_path) as run:
        await send_values(source, 0, [3, 3])
    [first] = run.active_alerts
    async with build_graph(**change).stream(source := ManualSource(), checkpoint=tmp_path) as run:
        await send_values(source, 2, [3, 3])
    assert run.recent_alerts[0] == first
    assert [(alert.name, alert.state) for alert in run.recent_alerts[1:]] == expected


@run_in_loop
async def test_alert_that_began_in_history_fires_on_first_live_row():
    history = make_ticks(*[(key, s, 3) for s in range(3) for key in "ab"], ("b", 3, 1))
    live = make_ticks(*[(key, s, value) for s in (5, 6) for key, value in [("a", 3), ("b", 1)]])
    async with build_graph().stream(live, history=history) as run:
        assert summarize(await collect_alerts(run)) == [("a", "firing", 5)]


@run_in_loop
async def test_removing_or_replacing_key_resolves_its_alert():
    graph = build_graph(keys=["a", "b"], idle_after="1h")
    async with graph.stream(source := ManualSource()) as run:
        await source.send(*[(key, second, 3) for second in (0, 1) for key in "ab"])
        graph.remove("a")
        await wait_until(lambda: len(run.active_alerts) == 1)
        assert run.recent_alerts[-1].message.startswith("Resolved, because its key was removed")
        graph.remove("b")
        graph.add("b")
        await asyncio.sleep(0.3)
        await send_values(source, 2, [1, 1], key="b")
        await wait_until(lambda: not run.active_alerts)


@run_in_loop
async def test_feed_alert_fires_and_resolves_across_restart(tmp_path):
    def start_run():
        return build_graph(idle_after="100ms").stream(source, checkpoint=tmp_path)

    source = ManualSource("exchange")
    async with start_run() as run:
        firing = await anext(run.iterate_alerts())
    source = ManualSource("exchange")
    async with start_run() as run:
        assert run.active_alerts == [firing]
        await wait_until(lambda: run.alerts)
        await send_values(source, 0, [1])
        resolved = await anext(a async for a in run.iterate_alerts() if a.state == "resolved")
    assert (firing.name, firing.source, firing.state) == ("feed_silent", "exchange", "firing")
    assert (resolved.id, resolved.name) == (firing.id, "feed_silent")
    assert resolved.message.startswith("the feed exchange has resumed")


@run_in_loop
async def test_slow_iterator_skips_oldest_and_fast_one_misses_none(monkeypatch, caplog):
    monkeypatch.setattr(alert_log, "MAX_UNREAD_ALERTS", 100)

    async with build_graph().stream(source := ManualSource()) as run:
        slow, fast = run.iterate_alerts(), asyncio.create_task(collect_alerts(run))
        await send_values(source, 0, [3, 1] * 500 + [1])
    assert len(alerts := await fast) == 1000
    assert [alert async for alert in slow] == alerts[-100:]
    assert run.stats.unread_alerts == 900
    assert "skipping the oldest" in caplog.text


@run_in_loop
async def test_iterator_raises_error_of_run():
    async with build_failing_graph().stream(make_counting_ticks(9)) as run:
        with pytest.raises(ZeroDivisionError):
            await collect_alerts(run)
