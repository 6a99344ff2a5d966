"""When a broker refuses or disconnects, the source continues or names the cause."""

import asyncio

import pytest
from paho.mqtt.client import CONNECT, SUBSCRIBE

from streamts.connectors import MQTTSink
from tests.alerts.helpers import build_rows, open_sink, run_async, wait_until
from tests.mqtt.helpers import (
    FaultyProxy,
    SourceConsumer,
    build_messages,
    create_paho_session,
    create_source,
    publish_messages,
)


def accept_only_level(level, return_code=1):
    """Return an interceptor for a broker that accepts one MQTT protocol level."""

    def intercept_connect(packet_type, body):
        if packet_type == CONNECT and body[2 + body[1]] != level:
            return bytes([0x20, 2, 0, return_code])
        return None

    return intercept_connect


@run_async
async def test_receives_backlog_of_qos2_session(broker):
    await create_paho_session(broker, "id", ["s/#"], qos=2)
    await publish_messages(broker, build_messages(0, 100), qos=2)
    async with SourceConsumer(create_source(broker, client_id="id")) as first:
        await first.wait_for_ticks(30)
    await publish_messages(broker, build_messages(100, 110), qos=2)
    async with SourceConsumer(create_source(broker, client_id="id")) as second:
        await second.wait_for_ticks(110 - len(first.values))
    assert first.values + second.values == list(range(110))


@pytest.mark.parametrize(("level", "return_code"), [(5, 1), (5, 0x84), (3, 1)])
@run_async
async def test_falls_back_to_other_protocol_version(broker, level, return_code):
    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = accept_only_level(level, return_code)
        async with SourceConsumer(create_source(proxy, value="size", client_id="id")):
            pass
        async with open_sink(MQTTSink(proxy.url, "s/out")) as sink:
            await sink.write(build_rows([0] * 50))
        async with SourceConsumer(create_source(proxy, value="size", client_id="id")) as consumer:
            assert await consumer.wait_for_ticks(50) == list(range(50))
    assert sink.stats.failures == 0


@run_async
async def test_rejection_of_every_protocol_version_raises(broker):
    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = accept_only_level(None)
        with pytest.raises(ConnectionError, match=r"rejected MQTT 3\.1\.1, 5\.0 and 3\.1"):
            await anext(aiter(create_source(proxy)))


@run_async
async def test_shared_client_id_is_named_as_cause(broker, caplog):
    first, second = (create_source(broker, client_id="id") for _ in range(2))
    async with SourceConsumer(first) as consumer:
        rival = asyncio.ensure_future(anext(aiter(second)))
        await wait_until(lambda: "same client_id" in (first.failure or ""))
        rival.cancel()
        await asyncio.wait([rival])
        await wait_until(lambda: first.is_current and first.failure is None)
        await publish_messages(broker, build_messages(0, 3))
        assert await consumer.wait_for_ticks(3) == [0, 1, 2]
    assert "another client may be using the same client_id" in caplog.text


@pytest.mark.parametrize(
    ("packet_type", "build_response", "reason"),
    [
        (CONNECT, lambda body: b"\x20\x02\x00\x05", "rejected the connection: Not authorized"),
        (CONNECT, lambda body: b"\x20\x02\x00\x01", "rejected MQTT 3.1.1"),
        (CONNECT, lambda body: b"", "closed the connection without a response"),
        (SUBSCRIBE, lambda body: b"\x90\x03" + body[:2] + b"\x80", "rejected the subscription"),
    ],
)
@run_async
async def test_rejection_after_healthy_connection_is_retried(
    broker, packet_type, build_response, reason
):
    async with FaultyProxy(broker) as proxy, SourceConsumer(create_source(proxy)) as consumer:
        source = consumer.source
        proxy.intercept_packet = lambda type_, body: (
            build_response(body) if type_ == packet_type else None
        )
        proxy.abort_connections()
        await wait_until(lambda: reason in (source.failure or ""))
        await publish_messages(broker, build_messages(0, 3))
        proxy.intercept_packet = lambda type_, body: None
        assert await consumer.wait_for_ticks(3) == [0, 1, 2]
        await wait_until(lambda: source.failure is None)


@pytest.mark.parametrize(("qos", "is_current"), [(0, True), (1, False)])
@run_async
async def test_disconnected_source_is_current_only_if_it_expects_no_backlog(
    broker, qos, is_current
):
    async with SourceConsumer(create_source(broker, qos=qos)) as consumer:
        broker.stop()
        await wait_until(lambda: consumer.source.failure)
        assert consumer.source.is_current == is_current


@pytest.mark.parametrize(("client_id", "is_current"), [(None, True), ("id", False)])
@run_async
async def test_unreachable_source_is_current_only_without_session(broker, client_id, is_current):
    broker.stop()
    source = create_source(broker, client_id=client_id)
    next_batch = asyncio.ensure_future(anext(aiter(source)))
    await wait_until(lambda: source.failure)
    assert source.is_current == is_current
    next_batch.cancel()
    await asyncio.wait([next_batch])
