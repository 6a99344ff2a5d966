"""Writes graph snapshots and checkpoints: `python -m tests.formats.graph_cases OUTPUT_DIRECTORY`.

Between them, they have a value in every stored field and an entry of every type in a log.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

import streamts as st

SECOND = 10**9
START = 1_700_000_000 * SECOND
YEAR = 365 * 86_400


def make_ticks(seconds, keys="ab"):
    """For each second, a tick of each key whose value is that second."""
    rows = [(START + second * SECOND, key, float(second)) for second in seconds for key in keys]
    return pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=st.TICK_SCHEMA)


def define_pair(a, b):
    return {"total": st.RollingMean(3)(a + b), "age": st.Age(5)(a)}


def build_graph():
    graph = st.Graph(every="1s", idle_after="50ms")
    graph.output(**define_pair(graph.input("a"), graph.input("b")))
    return graph


def build_pairs():
    pairs = [("a", "b"), ("a", "c")]
    return st.KeyedGraph(define_pair, every="1s", idle_after="50ms", pairs=pairs)


def build_keys():
    return st.KeyedGraph(lambda x: {"mean": st.RollingMean(3)(x)}, every="1s", evict_after="60s")


BUILDERS = {"graph": build_graph, "pairs": build_pairs, "keys": build_keys}


def push_faults(graph):
    """Late, wild, unknown and missing ticks and a long gap. An outlier is pending at the end."""
    graph.push_many(make_ticks(range(10), "abz"))
    graph.push_many(make_ticks([2, YEAR], "a"))
    graph.push("b", START + 9 * SECOND, float("nan"))
    for second in range(10, 200):
        graph.push_many(make_ticks([second]))
    graph.push_many(make_ticks(range(5000, 5010)))
    graph.push_many(make_ticks([2 * YEAR], "a"))
    graph.push_many(make_ticks([5010], "a"))


def push_wrong_year(graph):
    """Ticks that are a year ahead for long enough that the watermark follows them."""
    graph.push_many(make_ticks(range(100)))
    graph.push_many(make_ticks(range(YEAR + 100, YEAR + 103)))
    graph.push_many(make_ticks(range(103, 110)))


class QueueSource(st.Source):
    def __init__(self, name, clock_per_key=False):
        super().__init__(name)
        self.clock_per_key, self.batch_count = clock_per_key, 0
        self.queue = asyncio.Queue()

    async def __aiter__(self):
        while (batch := await self.queue.get()) is not None:
            self.batch_count += 1
            yield batch
            self.queue.task_done()

    async def send(self, batch):
        self.queue.put_nowait(batch)
        await self.queue.join()

    def position(self):
        return self.batch_count

    def resume(self, position):
        self.batch_count = position


async def write_checkpoint(name, working_directory, output_directory):
    """A run with history stops at second 19. The next is copied as a kill at 29 would leave it."""
    directories = {"checkpoint": working_directory / "state", "record": working_directory / "ticks"}
    for seconds in range(8, 20), range(20, 30):
        graph, history = BUILDERS[name](), make_ticks(range(10))
        first, second = QueueSource("first"), QueueSource("second", clock_per_key=True)
        third = QueueSource("third")
        sources = first, second, third
        async with graph.stream(*sources, history=history, checkpoint_every="1h", **directories):
            third.queue.put_nowait(None)
            if name == "pairs" and seconds[0] == 8:
                graph.remove(("a", "c"))
            elif name == "pairs":
                graph.add(("b", "a"))
            await first.send(make_ticks(seconds, "a"))
            await second.send(make_ticks(seconds, "b"))
            await asyncio.sleep(0.5)  # both sources become idle
            if seconds[0] == 20:
                ignore = shutil.ignore_patterns(".lock")
                shutil.copytree(working_directory, output_directory / name, ignore=ignore)


def write_all(output_directory):
    output_directory.mkdir(parents=True)
    for name, build in BUILDERS.items():
        for scenario, push in {"faults": push_faults, "wrong-year": push_wrong_year}.items():
            push(graph := build())
            graph.drain()
            (output_directory / f"{name}-{scenario}.snapshot").write_bytes(graph.snapshot())
    for name in "graph", "pairs":
        with tempfile.TemporaryDirectory() as directory:
            asyncio.run(write_checkpoint(name, Path(directory), output_directory))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
