"""Graphs and ticks for the tests of graphs."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.graph.base import SingleSource, get_executor

SECOND = 10**9


def build_identity_graph(*keys, **settings):
    """Return a graph that outputs its inputs."""
    graph = st.Graph(**settings)
    graph.output(**{key: graph.input(key) for key in keys})
    return graph


def push_seconds(graph, *seconds, key="a", source=0):
    """Push a tick at each of `seconds`, with that time as its value."""
    times = [round(second * SECOND) for second in seconds]
    ticks = pa.record_batch([times, [key] * len(times), list(seconds)], schema=st.TICK_SCHEMA)
    get_executor(graph).push_ticks(ticks, source)


def set_sources(graph, count, clock_per_key=False):
    get_executor(graph).set_sources([SingleSource(clock_per_key=clock_per_key)] * count)


def mark_idle(graph, source, seconds):
    get_executor(graph).mark_source_idle(source, seconds * SECOND)


def get_seconds(batch):
    return [time / SECOND for time in batch["time"].cast(pa.int64()).to_pylist()]


def get_defined(batch, column="a"):
    return batch[column].drop_null().to_pylist()


def simulate_market(seed, count=1000, spacing=0.3):
    """Return simulated ticks of two keys, in order of time."""
    rng = np.random.default_rng(seed)
    times = (rng.exponential(spacing, count).cumsum() * SECOND).astype(
        np.int64
    ) + 1_800_000_000 * SECOND
    values = 100 * np.exp(rng.normal(0, 1e-3, count).cumsum())
    columns = [times, rng.choice(["a", "b"], count), values]
    return pa.table(columns, schema=st.TICK_SCHEMA)


@contextlib.contextmanager
def repeat_in_threads(*functions):
    """Call each function repeatedly in a thread of its own, and raise their exceptions."""
    is_done = threading.Event()

    def repeat_call(function):
        while not is_done.wait(1e-4):
            function()

    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(repeat_call, function) for function in functions]
        try:
            yield
        finally:
            is_done.set()
    for future in futures:
        future.result()
