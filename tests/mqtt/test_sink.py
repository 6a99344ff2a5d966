import asyncio
import json
import re

import aiomqtt
import pytest

from streamts.connectors import MQTTSink
from tests.alerts.helpers import FAST_BACKOFF, SCHEMA, build_rows, open_sink, run_async, wait_until
from tests.mqtt.helpers import FaultyProxy, SourceConsumer, create_source
from tests.runtime.helpers import ResumableSource, build_identity_graph, make_ticks


async def publish_and_receive(broker, batch, count, topic, **options):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("#", qos=1)
        async with open_sink(MQTTSink(broker.url, topic, **options)) as sink:
            await sink.write(batch)
            messages = [await anext(client.messages) for _ in range(count)]
    await asyncio.sleep(0.01)  # aiomqtt does not await its background tasks
    assert sink.stats.sent == count
    return [(message.topic.value, json.loads(message.payload)) for message in messages]


@run_async
async def test_publishes_rows_as_json(broker):
    messages = await publish_and_receive(
        broker, build_rows([0, 1], sizes=[None, 2.5]), 2, "out/{key}"
    )
    first = {"time": "2023-11-14T22:13:20.000000000Z", "key": "pump", "jump_fired": False}
    assert messages[0] == ("out/pump", first | {"size": None})
    assert messages[1][1]["size"] == 2.5


@run_async
async def test_events_only_filters_rows(broker):
    [(topic, row)] = await publish_and_receive(
        broker, build_rows([0, 1, 0]), 1, "out", events_only=True, qos=0
    )
    assert (topic, row["size"]) == ("out", 1)


@run_async
async def test_escapes_key_in_topic(broker):
    messages = await publish_and_receive(
        broker, build_rows([0] * 4, ["a/é", "+#\0%", "$SYS", ""]), 4, "{key}"
    )
    assert [topic for topic, _ in messages] == ["a/é", "%2B%23%00%25", "%24SYS", "%"]


@run_async
async def test_unreachable_broker_blocks_at_capacity_and_position_keeps_pending_rows(broker):
    def create_sink(**options):
        return MQTTSink(broker.url, "s/out", backoff=FAST_BACKOFF, capacity=30, **options)

    async with SourceConsumer(create_source(broker, value="size")) as consumer:
        broker.stop()
        async with open_sink(create_sink(grace=0.01)) as sink:
            await sink.write(build_rows([0] * 20))
            position = json.loads(json.dumps(await sink.commit()))
        async with open_sink(create_sink(), position) as sink:
            writer = asyncio.create_task(sink.write(build_rows([0] * 280, first=20)))
            await wait_until(lambda: sink.stats.failures > 1)
            assert (sink.pending, writer.done()) == (30, False)
            broker.start()
            await writer
            assert await consumer.wait_for_ticks(300) == list(range(300))


@pytest.mark.parametrize("oversized_indexes", [{0}, {7, 8, 45}])
@run_async
async def test_drops_only_rows_that_exceed_broker_limit(broker_factory, caplog, oversized_indexes):
    broker = broker_factory("max_packet_size 300")
    keys = ["x" * 400 if index in oversized_indexes else "a" for index in range(50)]
    expected = sorted(set(range(50)) - oversized_indexes)
    async with SourceConsumer(create_source(broker, value="size")) as consumer:
        async with open_sink(MQTTSink(broker.url, "s/out", backoff=FAST_BACKOFF)) as sink:
            await sink.write(build_rows([0] * 50, keys))
            await wait_until(lambda: not sink.pending)
        values = await consumer.consume_until(lambda: 49 in consumer.values)
    assert list(dict.fromkeys(values)) == expected  # delivery is at least once
    assert (sink.stats.sent, sink.stats.dropped) == (len(expected), len(oversized_indexes))
    assert re.search(r"dropped a row, because .* of \d+ bytes to 's/out'", caplog.text)


@run_async
async def test_keeps_row_that_is_rejected_for_its_topic(broker, caplog):
    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = lambda _, body: b"" if b"s/b" in body else None
        async with open_sink(MQTTSink(proxy.url, "s/{key}", backoff=FAST_BACKOFF)) as sink:
            await sink.write(build_rows([0, 0], ["a", "b"]))
            await wait_until(lambda: sink.stats.failures > 5)
            proxy.intercept_packet = lambda _, body: None
    assert (sink.stats.sent, sink.stats.dropped) == (2, 0)
    assert "to 's/b'; check that the client may publish to that topic" in caplog.text


@run_async
async def test_rejects_invalid_topics():
    with pytest.raises(ValueError, match=r"no \+ or #"):
        MQTTSink("mqtt://127.0.0.1", "out/#")
    with pytest.raises(ValueError, match="no key column"):
        await MQTTSink("mqtt://127.0.0.1", "out/{key}").open(SCHEMA.remove(1))


@pytest.mark.parametrize("first_host", ["127.0.0.1", "127.0.0.2"], ids=["same URL", "corrected"])
@run_async
async def test_next_run_sends_rows_pending_at_shutdown(broker, tmp_path, first_host):
    def create_run(url=broker.url, **options):
        sink = MQTTSink(url, "s/out", backoff=FAST_BACKOFF, capacity=3, **options)
        source = ResumableSource(make_ticks(*[("a", n, n) for n in range(20)]), size=10)
        return sink, build_identity_graph("a").stream(
            source, sinks=sink, checkpoint=tmp_path / "state"
        )

    async with SourceConsumer(create_source(broker, value="a")) as consumer:
        broker.stop()
        sink, run = create_run(broker.url.replace("127.0.0.1", first_host), grace=0.01)
        async with run:
            await wait_until(lambda: sink.pending == 3)
        broker.start()
        async with create_run()[1] as run:
            await run.wait()
        assert await consumer.wait_for_ticks(20) == list(range(20))
