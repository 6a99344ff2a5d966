"""The fixed cost of `push_many` and `drain`, which bounds the latency of a live run.

The peer is `push` of the same two ticks or, with `--checkout`, the same calls in another version
of streamts. That version runs this file as a script, so it imports only what both have.
"""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa

import streamts as st

BATCH_COUNT = 1000
KEYS = "a", "b"
START_TIME, SECOND = 1_700_000_000 * 10**9, 10**9
JOBS = {  # (kind of graph, type of input): the target against commit 0d5ac5a
    ("Graph", "batch"): 3,
    ("Graph", "table"): None,
    ("Graph", "dict"): None,
    ("KeyedGraph of a pair", "batch"): 10,
    ("KeyedGraph of keys", "batch"): 10,
}


def run_jobs(options):
    from benchmarks.timing import PeerComparison, assert_results_match

    def compare(peer, time_peer):
        for (kind, input_type), target in JOBS.items():
            pairs = [(time_calls(kind, input_type), time_peer(kind, input_type)) for _ in range(7)]
            (own_time, own_sum), (peer_time, peer_sum) = map(min, zip(*pairs, strict=True))
            assert_results_match(own_sum, peer_sum)
            job = f"`push_many` and `drain` of a {input_type} of two ticks, in a {kind}"
            yield PeerComparison(
                job, "call", own_time, peer, peer_time, options.checkout and target
            )

    if options.checkout is None:
        yield from compare("`push` twice", lambda kind, _: time_calls(kind, "ticks"))
        return
    environment = {**os.environ, "PYTHONPATH": str(options.checkout)}
    environment.pop("NUMBA_CACHE_DIR", None)  # the other version has its own cache
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", __file__], env=environment, **pipes) as process:

        def time_checkout(kind, input_type):
            print(kind, input_type, sep=",", file=process.stdin, flush=True)
            return tuple(map(float, process.stdout.readline().split()))

        yield from compare(options.checkout.name, time_checkout)


def time_calls(kind, input_type):
    """Return the seconds for one bar of two ticks, and the sum of the outputs."""
    graph, inputs = build_graph(kind), build_inputs(input_type)

    def push_each(ticks):
        for tick in ticks:
            graph.push(*tick)

    push = push_each if input_type == "ticks" else graph.push_many
    for ticks in inputs[:20]:  # a key's first ticks take longer
        push(ticks)
    start = time.perf_counter()
    for ticks in inputs[20:]:
        push(ticks)
        graph.drain()
    elapsed = time.perf_counter() - start
    return elapsed / (BATCH_COUNT - 20), sum(graph.close()["out"].to_pylist())


def build_graph(kind):
    if kind == "KeyedGraph of keys":
        return st.KeyedGraph(lambda x: {"out": st.RollingMean(100)(x)}, "1s")
    if kind == "KeyedGraph of a pair":
        return st.KeyedGraph(lambda a, b: {"out": st.RollingCorr(100)(a, b)}, "1s", pairs=[KEYS])
    graph = st.Graph("1s")
    graph.output(out=st.RollingCorr(100)(*map(graph.input, KEYS)))
    return graph


def build_inputs(input_type):
    """Return simulated ticks of each key in each second, as one argument a second."""
    values = np.random.default_rng(0).normal(size=(BATCH_COUNT, 2)).tolist()
    columns = [
        {"time": [START_TIME + second * SECOND] * 2, "key": list(KEYS), "value": pair}
        for second, pair in zip(itertools.count(), values)
    ]
    convert = {
        "dict": dict,
        "batch": lambda ticks: pa.record_batch(ticks, st.TICK_SCHEMA),
        "table": lambda ticks: pa.table(ticks, st.TICK_SCHEMA),
        "ticks": lambda ticks: [*zip(ticks["key"], ticks["time"], ticks["value"], strict=True)],
    }
    return list(map(convert[input_type], columns))


if __name__ == "__main__":
    for line in sys.stdin:
        print(*time_calls(*line.strip().split(",")), flush=True)
