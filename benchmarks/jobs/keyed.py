"""Keyed graphs: 1,000 pairs against the peers, and scaling with the number of keys."""

import functools

import pyarrow.compute as pc

import streamts as st
from benchmarks.data import WINDOW, build_ticks, simulate_prices
from benchmarks.peers.correlation_graph import compare_correlation_graph
from benchmarks.timing import PeerComparison, measure_best_times


def run_jobs(options):
    yield from compare_pairs(options.csp_python)
    yield from compare_key_counts()


def simulate_market(key_count, row_count):
    """Return the keys and the tick table of a simulated market."""
    keys = [f"S{i}USDT" for i in range(key_count)]
    return keys, build_ticks(keys, simulate_prices(row_count, key_count))


def define_correlation(a, b):
    return {"corr": st.RollingCorr(WINDOW)(a.log_return(), b.log_return())}


def compare_pairs(csp_python, pair_count=1000, row_count=2000):
    keys, ticks = simulate_market(2 * pair_count, row_count)
    pairs = list(zip(keys[::2], keys[1::2], strict=True))

    def run_streamts():
        return st.KeyedGraph(define_correlation, every="1s", pairs=pairs).run(ticks)

    tail = run_streamts().filter(pc.field("key") == "|".join(pairs[-1]))["corr"][-1000:]
    job = f"{pair_count:,} pairs of log returns and a correlation, from a table of ticks"
    return compare_correlation_graph(job, run_streamts, tail, ticks, pairs, csp_python)


def compare_key_counts(key_count=10_000, row_count=500):
    """Compare the time per tick with `key_count` keys against a baseline of 100 keys."""

    def build_graph():
        return st.KeyedGraph(lambda x: {"ar": st.AR(2)(x.log_return())}, every="1s")

    def run_table(ticks):
        build_graph().run(ticks)

    def push_batches(ticks):
        graph = build_graph()
        for batch in ticks.to_batches(len(ticks) // row_count):
            graph.push_many(batch)
            graph.drain()

    small, large = simulate_market(100, row_count)[1], simulate_market(key_count, row_count)[1]
    for label, process_ticks in ("from a table", run_table), ("a batch a second", push_batches):
        process_ticks(small)
        small_time, large_time = measure_best_times(
            functools.partial(process_ticks, small), functools.partial(process_ticks, large)
        )
        job = f"AR(2) for {key_count:,} keys, {label}"
        yield PeerComparison(
            job, "tick", large_time / len(large), "100 keys", small_time / len(small), 0.5
        )
