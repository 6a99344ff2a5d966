"""From a websocket through a graph to Arrow, against a bare `websockets` loop.

Bars are 10 ms long, so the simulated feed gives one row per 100 messages.
"""

import asyncio
import json
import multiprocessing
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
from websockets.asyncio.client import connect

import streamts as st
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times
from benchmarks.websocket_server import (
    BURST_MESSAGE_COUNT,
    MESSAGES_PER_SECOND,
    PACED_MESSAGE_COUNT,
    SYMBOLS,
    TRADE_SIZE,
    simulate_ticks,
    start_server,
)
from streamts.connectors import Binance

BAR_NS = 10**7
THROUGHPUT_TARGET = 5
FIELD_NAMES, FIELDS_TARGET = ("size", "side"), 0.83  # at most 20% more time per message


def build_correlation_graph():
    graph = st.Graph(every=f"{BAR_NS}ns")
    graph.output(rolling_corr=st.RollingCorr(100)(*st.returns(*map(graph.input, SYMBOLS))))
    return graph


def build_monitor():
    return st.pair_monitor(*SYMBOLS, every=f"{BAR_NS}ns")


GRAPH_BUILDERS = {"a rolling correlation": build_correlation_graph, "`pair_monitor`": build_monitor}


def run_jobs(options):
    ticks = simulate_ticks()
    with start_server(ticks) as (url, pipe):
        yield from compare_throughput(url, ticks)
        yield compare_fields(url)
        for name in GRAPH_BUILDERS:
            yield from measure_latency(url, pipe, name, ticks["time"][:PACED_MESSAGE_COUNT])


def compare_throughput(url, ticks):
    assert_results_match(asyncio.run(run_bare_loop(url)), ticks["value"][-1])
    assert read_bytes(url) > 100 * BURST_MESSAGE_COUNT
    jobs = {"Websocket to Arrow, with no graph": partial(read_table, url, [])}
    for name, build_graph in GRAPH_BUILDERS.items():
        table = pa.Table.from_batches(asyncio.run(run_graph(url, build_graph))[0])
        expected = build_graph().run(ticks)
        assert table["time"] == expected["time"]
        for column in {"a_price", "corr", "rolling_corr", "adf_stat"} & {*expected.column_names}:
            assert_results_match(table[column].to_numpy(), expected[column].to_numpy())
        job = f"Websocket through {name} to Arrow, 100 messages a bar"
        jobs[job] = partial(run_graph, url, build_graph)
    peer_time, sender_time, *times = np.divide(
        measure_best_times(
            lambda: asyncio.run(run_bare_loop(url)),
            partial(read_bytes, url),
            *(lambda run=run: asyncio.run(run()) for run in jobs.values()),
        ),
        BURST_MESSAGE_COUNT,
    )
    peer = "bare `websockets` + `json.loads`"
    for job, job_time in zip(jobs, times, strict=True):
        yield PeerComparison(job, "message", job_time, peer, peer_time, THROUGHPUT_TARGET)
    job, peer = "Websocket to Arrow, against the sender's limit", "`recv_into`, no parsing"
    yield PeerComparison(job, "message", times[0], peer, sender_time, None)


def compare_fields(url):
    """Time the source alone, because a graph's own cost would hide that of the fields."""
    table = asyncio.run(read_table(url, FIELD_NAMES))
    signed_sizes = table["size"].to_numpy() * table["side"].to_numpy()
    assert_results_match(signed_sizes, np.full(BURST_MESSAGE_COUNT, -TRADE_SIZE))
    times = measure_best_times(
        lambda: asyncio.run(read_table(url, FIELD_NAMES)), lambda: asyncio.run(read_table(url, []))
    )
    with_fields, without_fields = np.divide(times, BURST_MESSAGE_COUNT)
    job, peer = "Websocket to Arrow with `size` and `side`", "without them"
    return PeerComparison(job, "message", with_fields, peer, without_fields, FIELDS_TARGET)


def read_bytes(url):
    """Receive the burst without parsing it, and return its size."""
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nSec-WebSocket-Key: unused\r\n\r\n")
        return sum(iter(partial(connection.recv_into, bytearray(1 << 18)), 0))


async def run_bare_loop(url):
    """Decode every message from `url` and return the last price."""
    async with connect(url, proxy=None) as connection:
        async for frame in connection:
            message = json.loads(frame)
    return float(message["data"]["p"])


async def read_table(url, field_names):
    source = Binance(SYMBOLS, url=url, reconnect=False)
    source.select_fields(field_names, is_recorded=False)
    return pa.Table.from_batches([batch async for batch in source])


async def run_graph(url, build_graph, background_coroutine=None):
    """Stream `url` through a new graph, and return the batches and their arrival times."""
    batches, arrival_times = [], []
    async with build_graph().stream(Binance(SYMBOLS, url=url, reconnect=False)) as run:
        task = background_coroutine and asyncio.create_task(background_coroutine)
        async for batch in run:
            arrival_times.append(time.monotonic())
            batches.append(batch)
    if task:
        task.cancel()
    return batches, arrival_times


def consume_paced_feed(url, build_graph):
    """Return each row's bar start and arrival time, and the longest event loop stall."""
    stalls = []

    async def record_loop_stalls():
        while True:
            start = time.monotonic()
            await asyncio.sleep(0.001)
            stalls.append(time.monotonic() - start - 0.001)

    batches, arrival_times = asyncio.run(
        run_graph(f"{url}/paced", build_graph, record_loop_stalls())
    )
    bar_starts = np.concatenate([batch["time"].cast(pa.int64()).to_numpy() for batch in batches])
    return bar_starts, np.repeat(arrival_times, [len(batch) for batch in batches]), max(stalls)


def measure_latency(url, pipe, name, event_times):
    build_graph = GRAPH_BUILDERS[name]
    # Use a new process, as a service would: nothing is loaded yet, and the garbage collector has
    # no objects from earlier jobs to scan.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        future = executor.submit(consume_paced_feed, url, build_graph)
        bar_starts, arrival_times, max_stall = future.result()
    send_times = pipe.recv()
    closing_indices = np.searchsorted(event_times, bar_starts + BAR_NS + build_graph().lateness)
    # The last bars have no closing frame: the end of the feed closes them.
    has_closing_frame = closing_indices < PACED_MESSAGE_COUNT
    latencies = arrival_times[has_closing_frame] - send_times[closing_indices[has_closing_frame]]
    assert latencies.min() > 0
    label = f"at {MESSAGES_PER_SECOND:,} messages a second, through {name}"
    p99 = np.percentile(latencies, 99)
    yield PeerComparison(
        f"Closing frame sent to batch, p99, {label}", "bar", p99, "budget", 2e-3, 1
    )
    yield PeerComparison(f"Longest event loop stall, {label}", "run", max_stall, "budget", 1e-2, 1)
