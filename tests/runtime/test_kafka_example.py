"""The Kafka example, against librdkafka's mock cluster on loopback."""

import asyncio
import contextlib
import json
import shutil
import signal
from argparse import Namespace

import pyarrow as pa
import pytest
from confluent_kafka import Producer

from examples import kafka_source
from tests.runtime.helpers import (
    MemorySink,
    assert_same_rows,
    copy_live_directory,
    run_in_loop,
    wait_until,
)

TOPIC = "prices"
PARTITIONS = {"x": 0, "y": 1}
TICKS = [
    {"time": 1_700_000_000_000 + 1000 * second, "key": key, "value": 100.0 + second**2 % modulus}
    for second in range(300)
    for key, modulus in (("x", 7), ("y", 11))
]


class MockCluster:
    """The cluster lives in the producer, and has four partitions in each topic."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self.producer.list_topics(TOPIC, timeout=10).brokers.values()
        assert broker.host == "127.0.0.1"
        self.config = {"bootstrap.servers": f"{broker.host}:{broker.port}", "log_level": 0}

    def send(self, ticks):
        for tick in ticks:
            self.producer.produce(TOPIC, json.dumps(tick), partition=PARTITIONS[tick["key"]])
        assert self.producer.flush(10) == 0


@pytest.fixture
def cluster():
    cluster = MockCluster()
    yield cluster
    cluster.producer = None


def compute_rows(row_count):
    ticks = kafka_source.build_batch([kafka_source.Tick(**tick) for tick in TICKS])
    return kafka_source.build_graph("x", "y").run(ticks)[:row_count]


@run_in_loop
async def test_rows_wait_for_a_partition_that_is_minutes_behind(cluster):
    cluster.producer.produce(TOPIC, b"not JSON", partition=0)
    cluster.send(tick for tick in TICKS if tick["key"] == "x")
    cluster.send(tick for tick in TICKS[:20] if tick["key"] == "y")
    sources, sink = kafka_source.create_sources(cluster.config, TOPIC), MemorySink()
    async with kafka_source.build_graph("x", "y").stream(*sources, sinks=sink) as run:
        await wait_until(lambda: run.stats.ticks == 310)
        assert len(sink.table) == 8
        cluster.send(tick for tick in TICKS[20:] if tick["key"] == "y")
        await wait_until(lambda: run.stats.ticks == 600 and all(s.is_current for s in sources))
    assert (len(sources), run.stats.late, sources[0].stats.errors) == (4, 0, 1)
    assert_same_rows(sink.table, compute_rows(298))


@run_in_loop
async def test_service_reads_each_message_once_after_crash(cluster, tmp_path):
    output, state = tmp_path / "rows.arrows", tmp_path / "state"
    servers = cluster.config["bootstrap.servers"]
    options = Namespace(servers=servers, topic=TOPIC, keys=["x", "y"], state=state, output=output)

    def read_rows():
        with contextlib.suppress(OSError, pa.ArrowInvalid):  # it is absent, or being written
            return pa.ipc.open_stream(output.read_bytes()).read_all()
        return []

    for ticks, row_count in (TICKS[:300], 148), (TICKS[300:], 298):
        cluster.send(ticks)
        service = asyncio.create_task(kafka_source.run_service(options))
        await wait_until(lambda count=row_count: len(read_rows()) >= count)
        crashed = copy_live_directory(state, tmp_path / "crashed")  # as a kill would leave it
        signal.raise_signal(signal.SIGTERM)
        await service
        shutil.rmtree(state)
        crashed.rename(state)
    assert_same_rows(read_rows(), compute_rows(298))


@run_in_loop
async def test_reports_missing_offset_and_unavailable_broker(cluster, monkeypatch):
    monkeypatch.setattr(kafka_source, "REQUEST_TIMEOUT", 0.1)
    cluster.send(TICKS[:20])
    source = kafka_source.KafkaPartition(cluster.config, TOPIC, 0)
    source.resume(1000)
    async with kafka_source.build_graph("x", "y").stream(source) as run:
        await wait_until(lambda: run.stats.ticks == 10 and source.is_current)
        assert source.stats.gaps == 1
        source.failure, source.is_current = "a connection that has recovered", False
        await wait_until(lambda: source.is_current and not source.failure)
        cluster.producer = None
        await wait_until(lambda: source.failure)
        assert not source.is_current
        await wait_until(lambda: "failing" in [alert.state for alert in run.stats.feed_alerts])
