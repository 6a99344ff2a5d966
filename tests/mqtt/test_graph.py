"""The MQTT source in a running graph."""

import asyncio
import contextlib
import json
import random
import signal
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

import streamts as st
from streamts.runtime.storage.recording import Recording
from tests.alerts.helpers import MockHTTPServer, run_async, wait_until
from tests.conftest import ROOT
from tests.mqtt.helpers import (
    START_SECONDS,
    FaultyProxy,
    SourceConsumer,
    build_readings,
    create_source,
    publish_messages,
    start_session,
)


def build_two_sensor_graph(**options):
    graph = st.Graph(every="1s", **options)
    graph.output(a=graph.input("s/a"), b=graph.input("s/b"))
    return graph


def get_columns(batches, count):
    table = pa.Table.from_batches(batches).slice(0, count)
    return table["a"].to_pylist(), table["b"].to_pylist()


@contextlib.asynccontextmanager
async def spawn_python(*arguments):
    # A shell starts a background job with SIGINT ignored, which a child process would inherit.
    # A handler is instead reset to the default action.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable, *map(str, arguments), stdout=asyncio.subprocess.PIPE
        )
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


@run_async
async def test_clock_skew_causes_no_late_ticks(broker):
    graph, batches = build_two_sensor_graph(idle_after="1h"), []
    source = create_source(broker, time="t", value="v")
    async with graph.stream(source, sinks=batches.append):
        await wait_until(lambda: source.is_current)
        pairs = zip(
            build_readings("s/a", range(5, 45)), build_readings("s/b", range(40)), strict=True
        )
        await publish_messages(broker, [message for pair in pairs for message in pair])
        await wait_until(lambda: sum(map(len, batches)) >= 35)
    assert get_columns(batches, 35) == ([None] * 5 + list(range(5, 35)), list(range(35)))
    assert graph.stats.late == 0


@run_async
async def test_outage_backlog_is_processed_without_late_ticks(broker):
    graph, batches = build_two_sensor_graph(idle_after="2s"), []
    async with FaultyProxy(broker) as proxy:
        source = create_source(proxy, time="t", value="v")
        async with graph.stream(source, sinks=batches.append) as run:
            await wait_until(lambda: source.is_current)
            await publish_messages(
                broker, build_readings("s/a", range(3)) + build_readings("s/b", range(3))
            )
            await wait_until(lambda: graph.stats.ticks == 6)
            proxy.rejects_connections = True
            proxy.abort_connections()
            await publish_messages(
                broker, build_readings("s/a", range(2, 300)) + build_readings("s/b", range(2, 300))
            )
            await wait_until(lambda: run.alerts)
            await asyncio.sleep(2.5)  # the outage outlasts idle_after
            assert {alert.state for alert in run.alerts} == {"failing"}
            proxy.rejects_connections = False
            await wait_until(lambda: sum(map(len, batches)) >= 295)
    assert get_columns(batches, 295) == (list(range(295)),) * 2
    assert graph.stats.late == 0


@run_async
async def test_local_times_are_read_in_graph_zone_across_end_of_summer_time(broker):
    graph, batches = st.Graph(every="1min", tz="Europe/Berlin", idle_after="1h"), []
    graph.output(a=graph.input("s/a"), b=graph.input("s/b"))
    times = [datetime(2025, 10, 25, 23, 30, tzinfo=UTC) + timedelta(minutes=n) for n in range(181)]
    texts = [f"{time.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%dT%H:%M:%S}" for time in times]
    payloads = [json.dumps({"t": text, "v": n}) for n, text in enumerate(texts)]
    source = create_source(broker, time="t", value="v")
    async with graph.stream(source, sinks=batches.append):
        await wait_until(lambda: source.is_current)
        await publish_messages(broker, [(t, item) for item in payloads for t in ("s/a", "s/b")])
        await wait_until(lambda: sum(map(len, batches)) >= 179)
    assert get_columns(batches, 179) == (list(range(179)),) * 2
    row_times = pa.Table.from_batches(batches)["time"].to_pylist()
    assert row_times[:179] == times[:179]
    assert graph.stats.late == 0


@run_async
async def test_broker_queue_overflow_raises_feed_alert(broker_factory):
    broker = broker_factory("max_queued_messages 50")
    await start_session(broker, "id")
    await publish_messages(broker, build_readings("s/a", range(80)))
    source = create_source(broker, time="t", value="v", client_id="id")
    async with build_two_sensor_graph(idle_after="2s").stream(source) as run:
        await wait_until(lambda: "gap" in {alert.state for alert in run.alerts})
    assert (source.stats.ticks, source.stats.gaps) == (50, 1)


@run_async
async def test_disconnected_source_without_backlog_does_not_block_healthy_source(broker):
    graph, batches = build_two_sensor_graph(idle_after="1s"), []
    async with FaultyProxy(broker) as proxy:
        healthy = create_source(broker, "s/a", time="t", value="v")
        failing = create_source(proxy, "s/b", time="t", value="v", qos=0)
        async with graph.stream(healthy, failing, sinks=batches.append) as run:
            await wait_until(lambda: healthy.is_current and failing.is_current)
            await publish_messages(broker, build_readings("s/a", [0]) + build_readings("s/b", [0]))
            await wait_until(lambda: graph.stats.ticks == 2)
            proxy.rejects_connections = True
            proxy.abort_connections()
            await publish_messages(broker, build_readings("s/a", range(1, 20)))
            await wait_until(lambda: sum(map(len, batches)) >= 15)
            await wait_until(lambda: "failing" in {alert.state for alert in run.alerts})
    assert get_columns(batches, 15)[0] == list(range(15))


@run_async
async def test_sigkill_loses_and_duplicates_no_messages(broker_factory, tmp_path):
    broker, count = broker_factory("max_queued_messages 0"), 1_000
    await start_session(broker, "service")
    command = ROOT / "tests/mqtt/crashing_service.py", broker.url, tmp_path
    for crash_point, seconds in ("yielded", range(500)), ("logged", range(500, count)):
        await publish_messages(broker, build_readings("s/a", seconds))
        async with spawn_python(*command, crash_point) as service:
            assert await service.wait() == -signal.SIGKILL
    await publish_messages(broker, build_readings("s/a", range(count, count + 3), [-1] * 3))
    async with spawn_python(*command, "never") as service:
        ticks, late, duplicates = map(int, (await service.communicate())[0].split())
    assert (ticks, late) == (count + 3, 0)
    assert duplicates > 0
    recorded = pa.Table.from_batches(Recording(tmp_path / "ticks").batches())
    assert recorded["value"].to_pylist() == [*range(count), -1, -1, -1]


@run_async
async def test_example_detects_spike_in_simulated_readings(broker, tmp_path):
    rng, topics = random.Random(2), ["plant/boiler", "plant/chiller"]
    await start_session(broker, "sensormonitor", topics)
    scores = create_source(broker, "monitor/scores", time="time", value="plant/boiler score")
    async with MockHTTPServer() as endpoint, SourceConsumer(scores) as consumer:
        for topic in topics:
            values = [rng.gauss(20, 0.1) for _ in range(100)]
            values[80] += 5 * (topic == "plant/boiler")
            await publish_messages(
                broker, build_readings(topic, range(100), values, ("time", "celsius"))
            )
        options = "--state", tmp_path / "state", "--webhook", endpoint.url
        script = ROOT / "examples/mqtt_sensors.py"
        async with spawn_python(script, broker.url, *topics, *options) as example:
            assert await example.stdout.readline() == b"2023-11-14 22:14:40 plant/boiler unusual\n"
            await consumer.wait_for_ticks(30)
            await wait_until(lambda: endpoint.accepted)
            example.send_signal(signal.SIGINT)
            remaining_output, _ = await example.communicate()
    assert (example.returncode, remaining_output) == (0, b"")
    assert [time for time, _, score in consumer.ticks if score > 5] == [
        (START_SECONDS + 80) * 10**9
    ]
    assert [alert["name"] for alert in endpoint.accepted] == ["plant/boiler unusual"]
