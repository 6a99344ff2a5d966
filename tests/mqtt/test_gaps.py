"""A gap is counted if the broker dropped messages or their times are unknown, and only then."""

import asyncio
import random

import pytest

from streamts.connectors.mqtt.packet_ids import PacketIdSequence
from tests.alerts.helpers import run_async
from tests.mqtt.helpers import (
    FaultyProxy,
    SourceConsumer,
    build_messages,
    build_readings,
    create_source,
    publish_messages,
    start_session,
)


async def receive_backlog(broker, messages, **options):
    """Publish `messages` while the source is down. Return its values and its number of gaps."""
    await start_session(broker, "id")
    await publish_messages(broker, messages)
    source = create_source(broker, client_id="id", **options)
    async with SourceConsumer(source) as consumer:
        await consumer.consume_until(lambda: source.is_current)
        await consumer.consume_until(lambda: len(consumer.ticks) == source.stats.ticks)
    return consumer.values, source.stats.gaps


@pytest.mark.parametrize(
    ("settings", "count", "received_count", "gap_count"),
    [
        ([], 0, 0, 0),
        ([], 999, 999, 0),
        ([], 1_000, 1_000, 0),
        ([], 1_100, 1_000, 1),
        (["sys_interval 0"], 1_100, 1_000, 1),
        (["max_queued_messages 50"], 80, 50, 1),
        (["max_queued_messages 0"], 1_100, 1_100, 0),
    ],
)
@run_async
async def test_queue_overflow_while_down_is_gap(
    broker_factory, settings, count, received_count, gap_count
):
    messages = [("elsewhere", "1"), *build_readings("s/a", range(count))]
    result = await receive_backlog(broker_factory(*settings), messages, time="t", value="v")
    assert result == (list(range(received_count)), gap_count)


@run_async
async def test_queue_overflow_behind_slow_consumer_is_gap(broker_factory, caplog):
    broker = broker_factory("max_queued_messages 10")
    async with SourceConsumer(create_source(broker)) as consumer:
        await publish_messages(broker, build_messages(0, 200))
        await consumer.wait_for_ticks(25)
        await publish_messages(broker, [("s/a", "-1")])
        await consumer.consume_until(lambda: -1 in consumer.values)
    assert consumer.source.stats.gaps >= 1
    assert "the broker's queue overflowed" in caplog.text


@pytest.mark.parametrize("options", [{}, {"parse": lambda topic, data: [(None, topic, data)]}])
@run_async
async def test_backlog_with_only_receive_times_is_one_gap(broker, options, caplog):
    result = await receive_backlog(broker, build_messages(0, 60), **options)
    assert result == (list(range(60)), 1)
    assert "only receive times" in caplog.text


@run_async
async def test_untimed_backlog_after_outage_is_gap(broker):
    async with FaultyProxy(broker) as proxy, SourceConsumer(create_source(proxy)) as consumer:
        proxy.rejects_connections = True
        proxy.abort_connections()
        await publish_messages(broker, build_messages(0, 5))
        await asyncio.sleep(1)
        proxy.rejects_connections = False
        await consumer.wait_for_ticks(5)
    assert consumer.source.stats.gaps == 1


@run_async
async def test_reconnects_during_continuous_feed_are_no_gap(broker_factory):
    broker, count = broker_factory("max_queued_messages 0"), 5_000
    await start_session(broker, "id")
    publisher = asyncio.create_task(publish_messages(broker, build_readings("s/a", range(count))))
    async with FaultyProxy(broker) as proxy:
        source = create_source(proxy, time="t", value="v", client_id="id")
        async with SourceConsumer(source) as consumer:
            for stop in range(500, count, 500):
                await consumer.wait_for_ticks(stop)
                proxy.abort_connections()
            await consumer.consume_until(lambda: len(consumer.ticks) >= count and source.is_current)
    await publisher
    assert (consumer.values, source.stats.gaps) == (list(range(count)), 0)


@run_async
async def test_restart_with_only_retained_messages_is_no_gap(broker_factory):
    broker = broker_factory("max_queued_messages 10")
    await publish_messages(broker, [(f"s/{n}", "1") for n in range(100)], retain=True)
    await start_session(broker, "id")
    async with SourceConsumer(create_source(broker, client_id="id")) as consumer:
        await consumer.consume_until(lambda: consumer.source.is_current)
        await asyncio.sleep(0.2)  # the broker's queue of retained messages drains
        await publish_messages(broker, build_messages(0, 5))
        assert await consumer.wait_for_ticks(5) == list(range(5))
    assert consumer.source.stats.gaps == 0


@pytest.mark.parametrize(
    ("packet_ids", "skipped_count"),
    [
        ([65_532, 65_533, 65_534, 65_535, 1, 2], 0),
        ([65_530, 65_531, 65_532, 65_533, 3], 4),
        ([1, 2, 3, 4, 50_005], 50_000),
        ([1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 7], 0),  # a pool of reused IDs
        (random.Random(0).choices(range(1, 65_536), k=100_000), 0),
    ],
)
def test_counts_skipped_ids_only_in_sequential_numbering(packet_ids, skipped_count):
    sequence = PacketIdSequence()
    assert sum(sequence.count_skipped(item, False) for item in packet_ids) == skipped_count
