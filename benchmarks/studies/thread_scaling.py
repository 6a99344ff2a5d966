"""Measure what limits a second thread on 1,000 live pairs, on Linux.

`python -m benchmarks.studies.thread_scaling` alternates short rounds of one thread, two threads,
two independent processes, and a compute loop in one and in two processes. The speedup of the
threads is the cores that they keep busy, divided by the growth of their CPU time. Serial code and
waiting lower the first, and the machine raises the second.
"""

import itertools
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np

import streamts as st
from benchmarks.capacity import KEYS, WARM_UP_SECONDS, generate_batches, time_pushes
from streamts.monitor import pair_outputs

ROUND_COUNT, BATCHES_PER_ROUND = 30, 8
PERCENTILES = 10, 50, 90
BUSY_STATE_COUNT = 3  # user, nice and system


class Workload:
    """A warm graph and its input."""

    def __init__(self, threads):
        pairs = zip(KEYS[::2], KEYS[1::2], strict=True)
        self._graph = st.KeyedGraph(pair_outputs, "1s", pairs=pairs, threads=threads)
        self._batches = generate_batches()
        time_pushes(self._graph, self._batches, WARM_UP_SECONDS, 30)

    def time_round(self):
        """Return the elapsed seconds and the CPU seconds of the next batches."""
        batches = list(itertools.islice(self._batches, BATCHES_PER_ROUND))
        start_cpu_time = time.process_time()
        elapsed = time_pushes(self._graph, iter(batches), BATCHES_PER_ROUND, 1)
        return elapsed, time.process_time() - start_cpu_time


def main():
    pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.Process(target=serve_rounds, args=(child_pipe,), daemon=True).start()
    single, threaded = Workload(threads=1), Workload(threads=2)
    pipe.recv()
    print_rounds([measure_round(single, threaded, pipe) for _ in range(ROUND_COUNT)])


def print_rounds(rounds):
    print(f"| Percentile | {' | '.join(map(str, PERCENTILES))} |\n|---|---|---|---|")
    for name in rounds[0]:
        values = np.percentile([figures[name] for figures in rounds], PERCENTILES)
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |")


def measure_round(single, threaded, pipe):
    start_times, start_cpu_time = read_cpu_times(), time.process_time()
    single_time, single_cpu_time = single.time_round()
    threaded_time, threaded_cpu_time = threaded.time_round()
    cpu_times = read_cpu_times() - start_times
    other_cpu_time = cpu_times[:BUSY_STATE_COUNT].sum() - (time.process_time() - start_cpu_time)
    pipe.send("graph")
    process_speedup = single_time / single.time_round()[0] + single_time / pipe.recv()
    compute_time = time_compute_loop()
    pipe.send("compute")
    compute_speedup = compute_time / time_compute_loop() + compute_time / pipe.recv()
    return {
        "One thread, ms per batch": 1e3 * single_time / BATCHES_PER_ROUND,
        "Speedup of two threads": single_time / threaded_time,
        "Busy cores with two threads": threaded_cpu_time / threaded_time,
        "Growth of CPU time with two threads": threaded_cpu_time / single_cpu_time,
        "Speedup of two processes": process_speedup,
        "Threads relative to processes": single_time / threaded_time / process_speedup,
        "Compute loop, ms": 1e3 * compute_time,
        "Speedup of two compute loops": compute_speedup,
        "Steal time, %": 100 * cpu_times[-1] / cpu_times.sum(),
        "Other processes, %": 100 * other_cpu_time / cpu_times.sum(),
    }


def serve_rounds(pipe):
    workload = Workload(threads=1)
    pipe.send("ready")
    while True:
        pipe.send(workload.time_round()[0] if pipe.recv() == "graph" else time_compute_loop())


def time_compute_loop():
    """Multiply matrices that fit in the L1 cache, and are too small for BLAS to use threads."""
    matrix, start = np.ones((32, 32)), time.perf_counter()
    for _ in range(20_000):
        np.matmul(matrix, matrix)
    return time.perf_counter() - start


def read_cpu_times():
    """Return the system's CPU seconds in each state. The last is steal time."""
    return np.array(Path("/proc/stat").read_text().split()[1:9], int) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
