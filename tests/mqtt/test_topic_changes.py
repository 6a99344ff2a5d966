"""`subscribe`, `unsubscribe` and `clock` of the MQTT source."""

import pytest

import streamts as st
from tests.alerts.helpers import run_async, wait_until
from tests.mqtt.helpers import (
    FaultyProxy,
    SourceConsumer,
    build_readings,
    create_source,
    publish_messages,
)

SUBSCRIBE, SUBACK = 0x80, 0x90


@run_async
async def test_changes_survive_reconnection_and_restart(broker):
    async with FaultyProxy(broker) as proxy:
        source = create_source(proxy, ["a", "s/1"], client_id="monitor")
        async with SourceConsumer(source) as consumer:
            await source.subscribe(["b", "s/+"])
            await source.unsubscribe("a")
            await publish_messages(broker, [("a", "0"), ("s/1", "1"), ("s/2", "2"), ("b", "3")])
            assert await consumer.wait_for_ticks(3) == [1, 2, 3]
            proxy.abort_connections()
            await source.unsubscribe("s/+")
            await wait_until(lambda: source.position()["filters"] == ["s/1", "b"])
            await publish_messages(broker, [("a", "0"), ("s/2", "0"), ("s/1", "4")])
            assert await consumer.wait_for_ticks(4) == [1, 2, 3, 4]
        assert (source.stats.unmatched, source.stats.gaps) == (0, 0)
    await publish_messages(broker, [("a", "0"), ("b", "5")])
    restarted = create_source(broker, ["a", "s/1"], client_id="monitor")
    restarted.resume(source.position())
    async with SourceConsumer(restarted) as consumer:
        await publish_messages(broker, [("a", "0"), ("b", "6")])
        assert await consumer.wait_for_ticks(2) == [5, 6]
    assert restarted.topics == ["s/1", "b"]


@run_async
async def test_rejected_topic_is_removed(broker):
    def reject_subscription(packet_type, body):
        is_rejected = packet_type == SUBSCRIBE and b"secret" in body
        return bytes([SUBACK, 3, *body[:2], 0x80]) if is_rejected else None

    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = reject_subscription
        source = create_source(proxy, "a")
        async with SourceConsumer(source) as consumer:
            with pytest.raises(PermissionError, match="rejected the subscription to 'secret'"):
                await source.subscribe("secret")
            await publish_messages(broker, [("a", "1")])
            assert await consumer.wait_for_ticks(1) == [1]
    assert source.topics == ["a"]


@run_async
async def test_keyed_graph_changes_topics(broker):
    graph, source = st.KeyedGraph(lambda x: {"x": x}, every="1s"), create_source(broker, "s/#")
    async with graph.stream(source):
        graph.add("s/covered", "t")
        await wait_until(lambda: source.position()["filters"] == ["s/#", "t"])
        graph.remove("s/covered", "t")
        await wait_until(lambda: source.position()["filters"] == ["s/#"])


@run_async
async def test_receipt_clock_replaces_payload_time(broker):
    with pytest.raises(ValueError, match="without timestamps"):
        create_source(broker, clock="exchange")
    source = create_source(broker, time="t", value="v", clock="receipt")
    async with SourceConsumer(source) as consumer:
        await publish_messages(broker, build_readings("s/a", [0]))
        await consumer.wait_for_ticks(1)
    assert consumer.ticks[0][0] > 1_750_000_000 * 10**9
    assert (source.uses_receipt_time, source.clock_per_key) == (True, False)
