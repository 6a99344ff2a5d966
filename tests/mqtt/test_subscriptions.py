"""Each message gives one tick, whatever the filters of the source and of its session."""

import asyncio
import itertools
import json
import random

import pytest
from paho.mqtt.client import SUBSCRIBE, topic_matches_sub

from streamts.connectors.mqtt.broker import Broker
from streamts.connectors.mqtt.filters import TopicMatcher, iterate_matching_filters, merge_filters
from tests.alerts.helpers import run_async, wait_until
from tests.mqtt.helpers import (
    FaultyProxy,
    SourceConsumer,
    build_messages,
    build_readings,
    create_paho_session,
    create_source,
    publish_messages,
    start_session,
)


@pytest.fixture(params=["true", "false"])
def broker(request, broker_factory):
    return broker_factory(f"allow_duplicate_messages {request.param}")


async def wait_for_cleanup(consumer):
    subscriptions = consumer.source._subscriptions
    await consumer.consume_until(
        lambda: not (subscriptions._suspect_topics or subscriptions._unverified_topics)
    )


def test_filter_functions_match_paho():
    topics = [
        "/".join(levels) for n in range(1, 5) for levels in itertools.product("ab", repeat=n)
    ] + ["$a/a"]
    candidates = sorted({item for topic in topics for item in iterate_matching_filters(topic)})
    for topic in topics[:-1]:
        expected = [item for item in candidates if topic_matches_sub(item, topic)]
        assert sorted(iterate_matching_filters(topic)) == expected
    rng = random.Random(0)
    for _ in range(200):
        filters = rng.sample(candidates, 4)
        merged, matcher = merge_filters(filters), TopicMatcher(filters)
        for topic in topics:
            is_match = any(topic_matches_sub(item, topic) for item in filters)
            assert matcher.matches_topic(topic) == is_match
            assert is_match <= sum(topic_matches_sub(item, topic) for item in merged) <= 1


@pytest.mark.parametrize(
    "topics", [["s/#", "s/a/x", "s/#"], ["s/+/x", "s/a/+"], ["s/a/x", "+/+/x", "s/a/#"]]
)
@run_async
async def test_overlapping_filters_give_one_tick_per_message(broker, topics):
    values = [7, 7, 7, 1, 2, 2, 3]
    async with SourceConsumer(create_source(broker, topics)) as consumer:
        await publish_messages(broker, [("s/a/x", str(value)) for value in values])
        assert await consumer.consume_until(lambda: 3 in consumer.values) == values
    assert consumer.source.stats.gaps == 0


@run_async
async def test_covering_filter_adds_no_topics(broker):
    async with SourceConsumer(create_source(broker, ["s/+/x", "s/a/+"])) as consumer:
        await publish_messages(broker, [("s/b/y", "1"), ("s/b/x", "2"), ("s/a/y", "3")])
        assert await consumer.wait_for_ticks(2) == [2, 3]
    assert consumer.source.stats.unmatched == 1


@run_async
async def test_rejected_covering_filter_falls_back_to_given_filters(broker, caplog):
    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = lambda packet_type, body: (
            b"" if packet_type == SUBSCRIBE and b"s/+/+" in body else None
        )
        async with SourceConsumer(create_source(proxy, ["s/+/x", "s/a/+"])) as consumer:
            await publish_messages(broker, [("s/b/x", "2"), ("s/a/y", "3")])
            assert await consumer.wait_for_ticks(2) == [2, 3]
    assert "closed the connection while subscribing" in caplog.text
    assert "each is subscribed separately" in caplog.text


@run_async
async def test_position_removes_previous_filters(broker):
    async with SourceConsumer(create_source(broker, ["s/#", "old"], client_id="id")) as first:
        position = json.loads(json.dumps(first.source.position()))
    source = create_source(broker, "s/a", client_id="id")
    source.resume(position)
    async with SourceConsumer(source) as second:
        await publish_messages(broker, [("old", "9"), ("s/b", "9"), *build_messages(0, 50)])
        assert await second.wait_for_ticks(50) == list(range(50))
    assert (source.stats.messages, source.position()["filters"]) == (50, ["s/a"])


@pytest.mark.parametrize(("old", "new"), [("#", "s/a"), ("s/a", "s/#"), ("+/a", "s/+")])
@run_async
async def test_unknown_previous_filter_is_inferred_and_removed(broker, old, new):
    await start_session(broker, "id", [old, "other/+"])
    async with SourceConsumer(create_source(broker, new, client_id="id")) as consumer:
        stats = consumer.source.stats
        await wait_until(lambda: consumer.source.is_current)
        await publish_messages(broker, [("other/a", "9"), *build_messages(0, 100)])
        assert await consumer.consume_until(lambda: 99 in consumer.values) == list(range(100))
        await wait_for_cleanup(consumer)
        await publish_messages(broker, [("other/b", "9"), *[("s/a", "7")] * 3, ("s/a", "-1")])
        await consumer.consume_until(lambda: -1 in consumer.values)
    assert consumer.values[100:] == [7, 7, 7, -1]
    assert (stats.unmatched, stats.gaps) == (1, 0)


@run_async
async def test_backlog_of_overlapping_filters_gives_one_tick_per_message(broker):
    await create_paho_session(broker, "id", ["s/#", "s/a"], qos=1)
    await publish_messages(broker, build_readings("s/a", range(100)))
    source = create_source(broker, ["s/#", "s/a"], time="t", value="v", client_id="id")
    async with SourceConsumer(source) as consumer:
        assert await consumer.consume_until(
            lambda: source.is_current and 99 in consumer.values
        ) == list(range(100))
    assert source.stats.gaps == 0


@run_async
async def test_restart_without_position_keeps_equal_readings(broker):
    await start_session(broker, "id")
    await publish_messages(broker, [("s/a", "7")] * 30)
    async with SourceConsumer(create_source(broker, client_id="id")) as consumer:
        await consumer.consume_until(lambda: consumer.source.is_current)
        for count in range(31, 35):
            await publish_messages(broker, [("s/a", "7")])
            assert await consumer.wait_for_ticks(count) == [7] * count
            await wait_for_cleanup(consumer)


@run_async
async def test_subscribes_to_at_most_eight_filters_per_request(broker):
    topics = [f"sensor/{n}" for n in range(20)]

    def enforce_limit(packet_type, body):
        return b"" if packet_type == SUBSCRIBE and body.count(b"sensor/") > 8 else None

    async with FaultyProxy(broker) as proxy:
        proxy.intercept_packet = enforce_limit
        async with SourceConsumer(create_source(proxy, topics)) as consumer:
            await publish_messages(broker, [(topic, str(n)) for n, topic in enumerate(topics)])
            assert await consumer.wait_for_ticks(20) == list(range(20))
    assert consumer.source.stats.reconnects == 0


@pytest.mark.parametrize("method", ["subscribe", "unsubscribe"])
@run_async
async def test_cancelled_request_logs_no_error(broker, caplog, method):
    async with Broker(broker.url, None, None, None, 30).open_connection("id") as connection:
        request = asyncio.create_task(getattr(connection, method)("plant/#"))
        await asyncio.sleep(0)
        request.cancel()
        assert await connection.subscribe_to_filters(["other"], 1) == {"other": 1}
    assert "Unexpected message ID" not in caplog.text
