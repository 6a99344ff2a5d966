"""A live run on simulated time: the real `Router` and `IdleMonitor`, with no event loop."""

import copy
import itertools
from typing import NamedTuple

import pyarrow as pa

import streamts as st
from streamts.graph.base import get_executor
from streamts.runtime.live.idle_monitor import IdleMonitor
from streamts.runtime.routing.log_entries import End, LocalTime, Origin, Start, Ticks
from streamts.runtime.routing.router import Router
from tests.graph.helpers import SECOND, build_identity_graph

DAY, YEAR = 86_400, 365 * 86_400
NOW = 1_800_000_000

# The sources, and the index of the source of each key. "c" is no input of the pair ("a", "b").
LAYOUTS = {
    "socket": ([Origin("socket")], {"a": 0, "b": 0, "c": 0}),
    "devices": ([Origin("devices", clock_per_key=True)], {"a": 0, "b": 0, "c": 0}),
    "two_sockets": ([Origin("first"), Origin("second")], {"a": 0, "b": 1, "c": 1}),
    "mixed": ([Origin("socket"), Origin("devices", clock_per_key=True)], {"a": 0, "b": 1, "c": 1}),
}


class Tick(NamedTuple):
    key: str
    time: int
    value: float


def build_graph(kind, **settings):
    """Return a graph whose outputs are its inputs: "a" and "b", or "a" for the kind "keys"."""
    settings = {"every": "1s", **settings}
    if kind == "graph":
        return build_identity_graph("a", "b", **settings)
    if kind == "keys":
        return st.KeyedGraph(lambda x: {"a": x}, **settings)
    pairs = [("a", "b"), ("c", "a"), ("b", "c")] if kind == "many_pairs" else [("a", "b")]
    return st.KeyedGraph(lambda a, b: {"a": a, "b": b}, pairs=pairs, **settings)


def make_ticks(seconds, keys="ab", start=NOW, offsets=None, value=None):
    """Return a tick of each key at each second. Its value is that second, by default."""
    offsets = offsets or {}
    return [
        Tick(key, round((second + offsets.get(key, 0)) * SECOND) + start * SECOND, value or second)
        for second in map(float, seconds)
        for key in keys
    ]


def build_batch(ticks):
    keys, times, values = map(list, zip(*ticks, strict=True))
    return pa.record_batch([times, keys, values], schema=st.TICK_SCHEMA)


def extract_rows(batch):
    """Return (time, a, b) for each row with a tick, of a `Graph` or of the pair ("a", "b")."""
    labels = batch["key"].to_pylist() if "key" in batch.schema.names else ["a|b"] * len(batch)
    columns = batch["time"].cast("int64"), batch["a"], batch["b"]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [
        row
        for label, row in zip(labels, rows, strict=True)
        if label == "a|b" and row[1:] != (None, None)
    ]


class SimulatedRun:
    def __init__(self, kind, layout, local_seconds=NOW):
        self.kind, (self.origins, self.owners) = kind, LAYOUTS[layout]
        self.local_time, self.elapsed_seconds = local_seconds * SECOND, 0
        self.log, self.batches, self.rejections = [], [], []
        self.rows, self.row_seconds = [], []  # each row, and when it was emitted
        self.entry_seconds = []
        self._create_graph()
        self.start_sources()

    def start_sources(self):
        self.monitor = IdleMonitor(self.origins, self.graph.idle_after, 2 * SECOND)
        self.submit(Start(self.origins))

    def restore_snapshot(self):
        snapshot, state = self.graph.snapshot(), copy.deepcopy(self.router.state)
        self._create_graph()
        self.executor.restore(snapshot)
        self.router.resume(state)

    def submit(self, entry):
        self.log.append(entry)
        self.entry_seconds.append(self.elapsed_seconds)
        if (batch := self.router.apply(entry)) is not None:
            self.batches.append(batch)
            self.rows += (rows := extract_rows(batch))
            self.row_seconds += [self.elapsed_seconds] * len(rows)

    def run_second(self, ticks=(), rng=None, backlogged_sources=()):
        """Submit the ticks, in random chunks if `rng` is given, and check the feeds."""
        if not self.elapsed_seconds:
            self.submit(LocalTime(self.local_time))
        for source, group in itertools.groupby(ticks, lambda tick: self.owners[tick.key]):
            group = list(group)
            chunk_size = rng.randint(1, 6) if rng else len(group)
            for chunk in itertools.batched(group, chunk_size, strict=False):
                self.submit(Ticks(source, build_batch(chunk)))
        self.local_time += SECOND
        self.elapsed_seconds += 1
        self.submit(LocalTime(self.local_time))
        is_current = {i: i not in backlogged_sources for i in range(len(self.origins))}
        activity = self.executor.get_key_activity()
        for entry in self.monitor.check_feeds(activity, is_current, self.owners, SECOND)[0]:
            self.submit(entry)

    def finish(self):
        for source in range(len(self.origins)):
            self.submit(End(source))

    def _create_graph(self):
        self.graph = build_graph(self.kind)
        self.graph.on_late(self.rejections.append)
        self.executor = get_executor(self.graph)
        self.router = Router(self.executor)
