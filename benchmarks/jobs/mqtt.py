"""MQTT through a graph, against a bare aiomqtt loop. The broker and publisher are subprocesses.

Publishing ends before timing starts: each consumer drains a backlog of QoS 1 messages from its own
persistent session, so the publisher's throughput limits none of them. Mosquitto 2.0.11 sends a
backlog without waiting for acknowledgements, which hides the latency of disk writes.
"""

import asyncio
import json
import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiomqtt
import numpy as np
from paho.mqtt import publish

import streamts as st
from benchmarks.timing import PeerComparison, assert_results_match
from streamts.connectors import MQTT
from tests.mqtt.mosquitto import Mosquitto

MESSAGE_COUNT, ROUNDS = 10_000, 3
MESSAGES_PER_BAR = 20
RAISED_INFLIGHT_LIMIT = 100
START_MS = 1_700_000_000_000
TOPICS = "plant/a", "plant/b"
VALUES = np.random.default_rng(0).normal(20, 1, MESSAGE_COUNT)  # simulated


def run_jobs(options: Any) -> Iterator[PeerComparison]:
    peer = "aiomqtt + json.loads, no analysis"
    peer_time, graph_time, durable_time = measure_consumers(
        [time_bare_loop, time_graph, time_checkpointed_graph]
    )
    yield PeerComparison("MQTT QoS 1 through a graph", "message", graph_time, peer, peer_time, 1)
    job = "The same, on disk before each acknowledgement"
    yield PeerComparison(job, "message", durable_time, peer, peer_time, None)
    peer_time, durable_time = measure_consumers(
        [time_bare_loop, time_checkpointed_graph], f"max_inflight_messages {RAISED_INFLIGHT_LIMIT}"
    )
    job += f", with {RAISED_INFLIGHT_LIMIT} messages in flight and not 20"
    yield PeerComparison(job, "message", durable_time, peer, peer_time, None)


def measure_consumers(consumers: list[Any], *broker_settings: str) -> list[float]:
    """Return the minimum seconds per message of each of `consumers` over `ROUNDS` rounds."""
    client_ids = [f"{i}{consumer.__name__}" for i in range(ROUNDS) for consumer in consumers]
    with tempfile.TemporaryDirectory() as directory:
        broker = Mosquitto(Path(directory), "max_queued_messages 0", *broker_settings).start()
        try:
            asyncio.run(create_sessions(broker.port, client_ids))
            publisher = multiprocessing.get_context("spawn").Process(
                target=publish_messages, args=(broker.port,)
            )
            publisher.start()
            publisher.join()
            runs = zip(consumers * ROUNDS, client_ids, strict=True)
            times = [asyncio.run(consumer(broker, client_id)) for consumer, client_id in runs]
        finally:
            broker.stop()
    return list(np.reshape(times, (ROUNDS, -1)).min(axis=0) / MESSAGE_COUNT)


def publish_messages(port: int) -> None:
    payloads = (
        json.dumps({"t": START_MS + i * 1000 // MESSAGES_PER_BAR, "v": value})
        for i, value in enumerate(VALUES)
    )
    messages = [(TOPICS[i % 2], payload, 1, False) for i, payload in enumerate(payloads)]
    publish.multiple(messages, "127.0.0.1", port)


def create_client(port: int, client_id: str) -> aiomqtt.Client:
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    return aiomqtt.Client(
        "127.0.0.1", port, identifier=client_id, clean_session=False, socket_options=options
    )


async def create_sessions(port: int, client_ids: list[str]) -> None:
    for client_id in client_ids:
        async with create_client(port, client_id) as client:
            await client.subscribe("plant/#", qos=1)


async def time_bare_loop(broker: Mosquitto, client_id: str) -> float:
    values, start = [], time.perf_counter()
    async with create_client(broker.port, client_id) as client:
        async for message in client.messages:
            values.append(json.loads(message.payload)["v"])
            if len(values) == MESSAGE_COUNT:
                break
        elapsed = time.perf_counter() - start
    assert_results_match(values, VALUES)
    return elapsed


async def time_graph(broker: Mosquitto, client_id: str, checkpoint: str | None = None) -> float:
    graph = st.Graph(every="1s", lateness=0)
    a, b = map(graph.input, TOPICS)
    graph.output(a=a, score=st.RollingZScore(60)(a), corr=st.RollingCorr(60)(a, b))
    graph.drain()  # compiles the graph
    source = MQTT(broker.url, "plant/#", time="t", value="v", client_id=client_id)
    batches, row_count = [], 0
    expected_row_count = MESSAGE_COUNT // MESSAGES_PER_BAR - 1  # the last bar never closes
    async with graph.stream(source, checkpoint=checkpoint) as run:
        start = time.perf_counter()
        untimed_count = source.stats.messages
        async for batch in run:
            batches.append(batch)
            row_count += len(batch)
            if row_count == expected_row_count:
                break
        elapsed = time.perf_counter() - start
        timed_count = source.stats.messages - untimed_count
    expected = VALUES[MESSAGES_PER_BAR - 2 :: MESSAGES_PER_BAR][:-1]
    assert_results_match(np.concatenate([batch["a"] for batch in batches]), expected)
    return elapsed * MESSAGE_COUNT / timed_count


async def time_checkpointed_graph(broker: Mosquitto, client_id: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        return await time_graph(broker, client_id, directory)
