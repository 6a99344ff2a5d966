"""No tick is lost or duplicated under network, broker or consumer faults."""

import asyncio
import json
import random

import pytest

from tests.alerts.helpers import run_async, wait_until
from tests.mqtt.helpers import (
    FaultyProxy,
    SourceConsumer,
    build_messages,
    create_source,
    publish_messages,
)


@pytest.fixture
def short_outages(monkeypatch):
    """Treat every reconnection as immediate, however loaded the machine is."""
    monkeypatch.setattr("streamts.connectors.mqtt.session.MIN_OUTAGE_SECONDS", 60)


@run_async
async def test_unconsumed_messages_are_redelivered_to_next_run(broker):
    async with SourceConsumer(create_source(broker, client_id="monitor")) as first:
        await publish_messages(broker, build_messages(0, 100))
        await wait_until(lambda: first.source.stats.ticks > 20)
    await publish_messages(broker, build_messages(100, 200))
    assert 0 < len(first.values) < first.source.stats.ticks
    async with SourceConsumer(create_source(broker, client_id="monitor")) as second:
        await second.wait_for_ticks(200 - len(first.values))
    assert first.values + second.values == list(range(200))


@run_async
async def test_position_deduplicates_unacknowledged_messages(broker):
    source = create_source(broker)
    source.hold_acknowledgements()
    async with SourceConsumer(source) as first:
        await publish_messages(broker, build_messages(0, 5))
        await first.wait_for_ticks(5)
        position = json.loads(json.dumps(source.position()))
        await publish_messages(broker, build_messages(5, 10))
        await first.wait_for_ticks(10)
    restarted = create_source(broker)
    restarted.resume(position)
    async with SourceConsumer(restarted) as second:
        assert await second.wait_for_ticks(5) == [5, 6, 7, 8, 9]
    assert restarted.stats.duplicates == 5
    assert restarted.stats.gaps == 1  # the other five have only receive times


@run_async
async def test_unacknowledged_batch_is_yielded_again_by_same_source(broker):
    source = create_source(broker)
    source.hold_acknowledgements()
    async with SourceConsumer(source) as first:
        for count in 1, 2:
            await publish_messages(broker, build_messages(count, count + 1))
            await first.wait_for_ticks(count)
        source.acknowledge()
    async with SourceConsumer(source) as second:
        assert await second.wait_for_ticks(1) == [2]


@run_async
async def test_deduplicates_redeliveries_but_not_equal_payloads(broker, short_outages):
    async with FaultyProxy(broker) as proxy, SourceConsumer(create_source(proxy)) as consumer:
        proxy.drops_upstream = True
        await publish_messages(broker, [("s/a", "7")] * 10)
        await consumer.wait_for_ticks(10)
        proxy.drops_downstream = True
        await publish_messages(broker, [("s/a", "7")] * 5 + [("s/a", "8")])
        proxy.abort_connections()
        assert await consumer.wait_for_ticks(16) == [7] * 15 + [8]
        await consumer.consume_until(lambda: consumer.source.is_current)
    stats = consumer.source.stats
    assert (stats.duplicates, stats.reconnects, stats.gaps) == (10, 1, 0)


@run_async
async def test_random_disconnects_lose_and_duplicate_no_ticks(broker):
    rng = random.Random(3)
    async with FaultyProxy(broker) as proxy, SourceConsumer(create_source(proxy)) as consumer:
        await publish_messages(broker, build_messages(0, 900))
        while len(consumer.ticks) < 900:
            await consumer.wait_for_ticks(min(len(consumer.ticks) + rng.randint(1, 60), 900))
            await asyncio.sleep(rng.choice([0, 0.002]))
            proxy.abort_connections()
    assert consumer.values == list(range(900))
    assert consumer.source.stats.duplicates


@run_async
async def test_unlimited_inflight_window_is_deduplicated_and_position_shrinks(broker_factory):
    broker = broker_factory("max_inflight_messages 0", "max_queued_messages 0")
    async with FaultyProxy(broker) as proxy, SourceConsumer(create_source(proxy)) as consumer:
        proxy.drops_upstream = True
        for stop in range(300, 1_201, 300):
            await publish_messages(broker, build_messages(stop - 300, stop))
            await consumer.wait_for_ticks(stop)
        assert len(consumer.source.position()["recent"]) > 1_200 * 4
        proxy.abort_connections()
        await publish_messages(broker, build_messages(1_200, 1_500))
        assert await consumer.wait_for_ticks(1_500) == list(range(1_500))
        await wait_until(lambda: len(consumer.source.position()["recent"]) < 1_500)


@run_async
async def test_resumes_session_after_broker_restart(broker, short_outages):
    async with SourceConsumer(create_source(broker)) as consumer:
        await publish_messages(broker, build_messages(0, 100))
        await consumer.wait_for_ticks(30)
        broker.stop()
        await wait_until(lambda: not consumer.source.is_current)
        broker.start()
        await publish_messages(broker, build_messages(100, 200))
        assert await consumer.wait_for_ticks(200) == list(range(200))
    assert (consumer.source.stats.reconnects, consumer.source.stats.gaps) == (1, 0)


@run_async
async def test_lost_session_counts_as_gap(broker_factory, caplog):
    broker = broker_factory()
    async with SourceConsumer(create_source(broker)) as consumer:
        broker.stop()
        broker.start()
        await wait_until(lambda: consumer.source.stats.gaps and consumer.source.is_current)
        await publish_messages(broker, build_messages(0, 1))
        assert await consumer.wait_for_ticks(1) == [0]
    assert "ticks may be lost" in caplog.text


@run_async
async def test_deletes_session_of_random_client_id(broker):
    async with SourceConsumer(create_source(broker)) as first:
        pass
    await publish_messages(broker, build_messages(0, 1))
    async with SourceConsumer(create_source(broker, client_id=first.source.client_id)) as second:
        await publish_messages(broker, build_messages(1, 2))
        assert await second.wait_for_ticks(1) == [1]


@run_async
async def test_reconnects_after_keepalive_timeout(broker, caplog):
    async with (
        FaultyProxy(broker) as proxy,
        SourceConsumer(create_source(proxy, keepalive=2)) as consumer,
    ):
        proxy.drops_downstream = True
        await publish_messages(broker, build_messages(0, 3))
        assert await consumer.wait_for_ticks(3) == [0, 1, 2]
    assert "keepalive ping timed out" in caplog.text


@run_async
async def test_slow_consumer_pauses_reading_and_stays_connected(broker):
    async with SourceConsumer(create_source(broker, capacity=10, keepalive=2)) as consumer:
        await publish_messages(broker, build_messages(0, 500), qos=0)  # QoS 0 is never redelivered
        await asyncio.sleep(4.2)  # the broker disconnects a client that is idle for 3 s
        assert consumer.source.stats.messages <= 20
        assert not consumer.source.is_current
        assert await consumer.wait_for_ticks(500) == list(range(500))
    assert consumer.source.stats.reconnects == 0


@run_async
async def test_drop_oldest_counts_dropped_ticks(broker):
    async with SourceConsumer(
        create_source(broker, capacity=10, overflow="drop_oldest")
    ) as consumer:
        await publish_messages(broker, build_messages(0, 1))
        await consumer.wait_for_ticks(1)
        await publish_messages(broker, build_messages(1, 101), qos=0)
        await wait_until(lambda: consumer.source.stats.ticks == 101)
        assert await consumer.wait_for_ticks(11) == [0, *range(91, 101)]
    assert consumer.source.stats.dropped == 90
