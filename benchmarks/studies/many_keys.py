"""The cost of a new key, and the pause for a checkpoint, in a keyed graph with many keys.

python -m benchmarks.studies.many_keys
"""

import asyncio
import itertools
import tempfile
import time

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.durations import SECOND

KEY_COUNTS = 1000, 99_000
NEW_KEY_COUNT = 300
BATCH_TICKS, BATCH_INTERVAL = 100, 0.005
START = 1_700_000_000 * SECOND


def build_ticks(keys: list[str], second: int) -> pa.RecordBatch:
    columns = [np.full(len(keys), START + second * SECOND), keys, np.ones(len(keys))]
    return pa.record_batch(columns, schema=st.TICK_SCHEMA)


def build_warm_graph(keys: list[str]) -> st.KeyedGraph:
    graph = st.KeyedGraph(lambda x: {"mean": st.RollingMean(20)(x)}, every="1s", idle_after="1h")
    for second in range(4):
        graph.push_many(build_ticks(keys, second))
    graph.drain()
    return graph


def time_new_key(graph: st.KeyedGraph) -> float:
    """Return the mean seconds for the first tick of a key, alone in its batch."""
    batches = [build_ticks([f"new {i}"], 4) for i in range(NEW_KEY_COUNT)]
    start = time.perf_counter()
    for batch in batches:
        graph.push_many(batch)
    return (time.perf_counter() - start) / NEW_KEY_COUNT


async def time_checkpoints(graph: st.KeyedGraph, keys: list[str]) -> tuple[float, float]:
    """Return the seconds that the run takes to start, and its longest pause over a checkpoint.

    A pause is the time between two batches, less the source's sleep.
    """
    pauses = []

    async def generate_ticks():
        for second in itertools.count(4):
            for chunk in itertools.batched(keys, BATCH_TICKS, strict=False):
                batch, start = build_ticks(list(chunk), second), time.perf_counter()
                yield batch
                await asyncio.sleep(BATCH_INTERVAL)
                pauses.append(time.perf_counter() - start - BATCH_INTERVAL)

    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        async with graph.stream(
            generate_ticks(), checkpoint=directory, checkpoint_every="2s"
        ) as run:
            start_seconds = time.perf_counter() - start
            await asyncio.sleep(1)
            pauses.clear()
            while run._checkpointer.count < 2:  # noqa: ASYNC110 (`stats` would add its own time)
                await asyncio.sleep(0.05)
            return start_seconds, max(pauses)


def main() -> None:
    print("| Keys | A new key | Initial checkpoint | Longest pause of input |\n|---|---|---|---|")
    for key_count in KEY_COUNTS:
        keys = [f"key {i}" for i in range(key_count)]
        graph = build_warm_graph(keys)
        new_key, (start, pause) = time_new_key(graph), asyncio.run(time_checkpoints(graph, keys))
        print(f"| {key_count:,} | {new_key * 1e6:.0f} µs | {start:.1f} s | {pause * 1e3:.0f} ms |")


if __name__ == "__main__":
    main()
