"""Measure the pair monitor's time and memory per pair: `python -m benchmarks.capacity`.

Linux only.
"""

import functools
import itertools
import resource
import time

import numpy as np
import pyarrow as pa

import streamts as st
from benchmarks.data import START_TIME, build_ticks, simulate_returns
from benchmarks.timing import measure_time
from streamts.durations import MINUTE
from streamts.graph.base import get_executor
from streamts.monitor import pair_outputs

PAIR_COUNT = 1000
KEYS = [f"S{i}USDT" for i in range(2 * PAIR_COUNT)]
WARM_UP_SECONDS = 2100
TIMED_SECONDS = 510  # covers one complete block of each rolling window
ROUND_SECONDS = 30


def main():
    runs, peaks = {}, []
    for threads in 1, 2:
        pairs = zip(KEYS[::2], KEYS[1::2], strict=True)
        graph = st.KeyedGraph(pair_outputs, "1s", pairs=pairs, threads=threads)
        batches = generate_batches()
        time_pushes(graph, batches, WARM_UP_SECONDS, 5)
        time_pushes(graph, batches, ROUND_SECONDS, 1)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
        runs[threads] = graph, batches
    live_times = dict.fromkeys(runs, 0.0)
    for _ in range(TIMED_SECONDS // ROUND_SECONDS):  # alternate, so that load affects both equally
        for threads, (graph, batches) in runs.items():
            live_times[threads] += time_pushes(graph, batches, ROUND_SECONDS, 1) / TIMED_SECONDS
    print("| Ticks arrive | Threads | A pair's row | Faster than real time |\n|---|---|---|---|")
    for threads, (graph, batches) in runs.items():
        table = pa.Table.from_batches([next(batches) for _ in range(TIMED_SECONDS)])
        table_time = measure_time(functools.partial(graph.run, table)) / TIMED_SECONDS
        for label, seconds in (
            ("a second at a time", live_times[threads]),
            ("as a table", table_time),
        ):
            row_time = f"{seconds / PAIR_COUNT * 1e6:.1f} µs"
            print(f"| {label} | {threads} | {row_time} | {1 / seconds:.0f}x |", flush=True)
    state = get_executor(graph).runners[0].state.words.nbytes / 1024
    print(f"\nState: {state:.0f} KiB a pair. Peak memory, live on one thread: {peaks[0]:.0f} MB.")
    start = time.perf_counter()
    snapshot_kib = len(graph.snapshot()) / PAIR_COUNT / 1024
    print(f"Snapshot: {snapshot_kib:.0f} KiB a pair, in {time.perf_counter() - start:.1f} s.")


def generate_batches():
    """Yield one batch per second of a simulated market, with one tick per key."""
    levels = np.zeros((len(KEYS), 1))
    for minute in itertools.count():
        levels = levels[:, -1:] + simulate_returns(60, len(KEYS), seed=minute).cumsum(axis=1)
        table = build_ticks(KEYS, 100 * np.exp(1e-4 * levels), START_TIME + minute * MINUTE)
        yield from table.to_batches(len(KEYS))


def time_pushes(graph, batches, batch_count, batches_per_push):
    """Push the next `batch_count` of `batches`, and return the seconds spent in `graph`."""
    elapsed = 0.0
    for _ in range(batch_count // batches_per_push):
        batch = pa.concat_batches([next(batches) for _ in range(batches_per_push)])
        start = time.perf_counter()
        graph.push_many(batch)
        graph.drain()
        elapsed += time.perf_counter() - start
    return elapsed


if __name__ == "__main__":
    main()
