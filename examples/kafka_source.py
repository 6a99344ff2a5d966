"""A source for each partition of a Kafka topic, and a service that correlates two of its keys.

Each message is JSON such as {"time": 1700000000000, "key": "AAPL", "value": 189.5}, with the time
in milliseconds since 1970. All messages of a key must go to one partition.

    pip install confluent-kafka
    python examples/kafka_source.py localhost:9092 prices AAPL MSFT --state state -o rows.arrows

The offsets are in the checkpoint, with the graph's state, so a restart reads each message once.
"""

import argparse
import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

import streamts as st
from streamts.connectors import ArrowSink

MAX_BATCH_MESSAGES = 10_000
POLL_INTERVAL, REQUEST_TIMEOUT = 0.01, 2.0  # seconds
MILLISECOND = 1_000_000  # nanoseconds
CONSUMER_CONFIG = {
    "group.id": "streamts",  # the library requires one, although no consumer joins the group
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "queued.max.messages.kbytes": 8192,  # beyond this, the backlog stays in the broker
}


class Tick(msgspec.Struct):
    time: Annotated[int, msgspec.Meta(ge=0, lt=2**62 // MILLISECOND)]
    key: str
    value: float


class KafkaPartition(st.Source):
    """One partition, and so one clock: if it has a backlog, the rows wait for it."""

    is_current = False  # until the end of the partition has been reached

    def __init__(self, config: dict[str, Any], topic: str, partition: int) -> None:
        super().__init__(f"{topic}-{partition}")  # the checkpoint stores the offset by this name
        self._config, self._topic, self._partition = config, topic, partition
        self._next_offset = OFFSET_BEGINNING

    def position(self) -> int:
        return self._next_offset

    def resume(self, position: int) -> None:
        self._next_offset = position

    async def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        consumer = Consumer(self._config | CONSUMER_CONFIG | {"error_cb": self._handle_error})
        try:
            self._assign_partition(consumer)
            while True:
                # The library fetches in its own threads, so this call does not block the loop.
                messages = consumer.consume(MAX_BATCH_MESSAGES, timeout=0)
                if ticks := [t for m in messages if (t := self._handle_message(consumer, m))]:
                    self.stats.ticks += len(ticks)
                    yield build_batch(ticks)  # `position` is already after these ticks
                elif self.failure:
                    await self._probe_broker(consumer)
                await asyncio.sleep(0 if messages else POLL_INTERVAL)
        finally:
            await asyncio.to_thread(consumer.close)

    def _assign_partition(self, consumer: Consumer) -> None:
        consumer.assign([TopicPartition(self._topic, self._partition, self._next_offset)])

    def _handle_message(self, consumer: Consumer, message: Message) -> Tick | None:
        """Return the tick in `message`, or None if that is an event or is invalid."""
        error = message.error()
        self.is_current = error is not None and error.code() == KafkaError._PARTITION_EOF
        if error is None:
            self._next_offset = message.offset() + 1
            self.stats.messages += 1
            try:
                return msgspec.json.decode(message.value() or b"", type=Tick)
            except ValueError:  # raising would fail the run on this message at every restart
                self.stats.errors += 1
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:  # the broker has deleted that offset
            self.stats.gaps += 1
            self._next_offset = OFFSET_BEGINNING
            self._assign_partition(consumer)
        elif not self.is_current:
            raise KafkaException(error)
        return None

    def _handle_error(self, error: KafkaError) -> None:
        """The library reconnects by itself. Meanwhile the partition may gain a backlog."""
        if error.fatal():
            raise KafkaException(error)
        self.failure, self.is_current = error.str(), False

    async def _probe_broker(self, consumer: Consumer) -> None:
        """Clear `failure` once the broker answers, even if the partition has no new message."""
        partition = TopicPartition(self._topic, self._partition)
        with contextlib.suppress(KafkaException):
            offsets = await asyncio.to_thread(
                consumer.get_watermark_offsets, partition, timeout=REQUEST_TIMEOUT
            )
            if offsets:
                first, end = offsets
                self.failure, self.is_current = None, max(self._next_offset, first) >= end


def build_batch(ticks: list[Tick]) -> pa.RecordBatch:
    times = [tick.time * MILLISECOND for tick in ticks]
    columns = [times, [tick.key for tick in ticks], [tick.value for tick in ticks]]
    return pa.record_batch(columns, schema=st.TICK_SCHEMA)


def create_sources(config: dict[str, Any], topic: str) -> list[KafkaPartition]:
    """Return a source for each partition of `topic`. It blocks until the broker answers."""
    with contextlib.closing(Consumer(config | CONSUMER_CONFIG)) as consumer:
        metadata = consumer.list_topics(topic, timeout=5 * REQUEST_TIMEOUT).topics[topic]
    if metadata.error:
        raise KafkaException(metadata.error)
    return [KafkaPartition(config, topic, partition) for partition in sorted(metadata.partitions)]


def build_graph(a: str, b: str) -> st.Graph:
    graph = st.Graph(every="1s")
    graph.output(corr=st.RollingCorr(window=60)(*st.returns(graph.input(a), graph.input(b))))
    return graph


async def run_service(options: argparse.Namespace) -> None:
    config = {"bootstrap.servers": options.servers}
    sources = await asyncio.to_thread(create_sources, config, options.topic)
    graph, sink = build_graph(*options.keys), ArrowSink(options.output)
    async with graph.stream(*sources, sinks=sink, checkpoint=options.state) as run:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, run.stop)
        await run.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("servers", help="the bootstrap servers, such as localhost:9092")
    parser.add_argument("topic", help="the topic of the ticks")
    parser.add_argument("keys", nargs=2, help="the two keys to correlate")
    parser.add_argument("--state", help="the checkpoint directory")
    parser.add_argument("-o", "--output", default="rows.arrows", help="the file for the rows")
    logging.basicConfig()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run_service(parser.parse_args()))
