"""Graphs, sources and sinks for the runtime's tests."""

import asyncio
import contextlib
import functools
import inspect
import shutil

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.runtime.protocols import FiniteSource
from streamts.runtime.storage import checkpoint_store

SECOND = 10**9


def run_in_loop(test):
    """Run an async test, and assert that it leaves no task running."""

    @functools.wraps(test)
    def run_test(*args, **kwargs):
        async def main():
            async with asyncio.timeout(200):
                await test(*args, **kwargs)
            assert asyncio.all_tasks() == {asyncio.current_task()}

        asyncio.run(main())

    run_test.__signature__ = inspect.signature(test)
    return run_test


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


def make_ticks(*entries):
    """Return a batch with a tick for each (key, seconds, value)."""
    keys, seconds, values = zip(*entries, strict=True)
    times = [round(second * SECOND) for second in seconds]
    return pa.record_batch([times, list(keys), list(values)], schema=st.TICK_SCHEMA)


def simulate_market(count, seed=0, disorder=0.0):
    """Return simulated prices of "a" and "b", about four ticks a second."""
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.exponential(0.25, count)) + disorder * rng.random(count)
    values = 100 + np.cumsum(rng.normal(0, 0.1, count))
    return make_ticks(*zip(rng.choice(["a", "b"], count).tolist(), seconds, values, strict=True))


def build_identity_graph(*keys, **settings):
    """Return a graph whose columns are its inputs."""
    graph = st.Graph(**{"every": "1s", "lateness": 0, **settings})
    graph.output(**{key: graph.input(key) for key in keys})
    return graph


def build_analysis_graph(**settings):
    """Return a graph with windows, a vector and events."""
    graph = st.Graph(**{"every": "1s", **settings})
    a, b = graph.input("a"), graph.input("b")
    change = a.hold(5).diff()
    graph.output(
        corr=st.RollingCorr(window=20)(*st.returns(a, b)),
        acf=st.ACF(2, window=20)(change),
        jump=st.Threshold(above=0.2)(change),
    )
    return graph


async def collect_rows(run):
    return pa.Table.from_batches([batch async for batch in run], run.schema)


def assert_same_rows(actual, expected):
    """Assert equal times, nulls and events, and floats within 1e-8, as after a restore."""
    assert actual.schema.names == expected.schema.names
    assert len(actual) == len(expected)
    for name in expected.schema.names:
        actual_column, expected_column = (
            actual[name].combine_chunks(),
            expected[name].combine_chunks(),
        )
        assert actual_column.is_null().equals(expected_column.is_null()), name
        if pa.types.is_fixed_size_list(expected_column.type):
            actual_column, expected_column = actual_column.flatten(), expected_column.flatten()
        if pa.types.is_floating(expected_column.type):
            np.testing.assert_allclose(
                np.array(actual_column), np.array(expected_column), atol=1e-8, err_msg=name
            )
        else:
            assert actual_column.equals(expected_column), name


class ResumableSource(st.Source):
    """Yields its ticks `size` at a time, and can resume. At `pause_at` it blocks forever."""

    def __init__(self, batch, size=7, pause_at=None, name="resumable"):
        super().__init__(name)
        self.batch, self.size, self.pause_at = batch, size, pause_at
        self.offset, self.is_open, self.is_paused = 0, False, False

    async def __aiter__(self):
        self.is_open = True
        try:
            while self.offset < len(self.batch):
                if self.pause_at is not None and self.offset >= self.pause_at:
                    self.is_paused = True
                    await asyncio.Event().wait()
                chunk = self.batch.slice(self.offset, self.size)
                self.offset += len(chunk)
                yield chunk
        finally:
            self.is_open = False

    def position(self):
        return self.offset

    def resume(self, position):
        self.offset = position


class ManualSource(st.Source):
    """The test sends each batch, and `send` returns once the run has processed it."""

    is_current = True

    def __init__(self, name="manual", keys=None, clock_per_key=False):
        super().__init__(name)
        self.keys, self.clock_per_key = keys, clock_per_key
        self._queue = asyncio.Queue()

    async def __aiter__(self):
        while (batch := await self._queue.get()) is not None:
            try:
                yield batch
            finally:
                self._queue.task_done()

    async def send(self, *entries):
        self._queue.put_nowait(make_ticks(*entries))
        await self._queue.join()

    def end(self):
        self._queue.put_nowait(None)


class ChunkedSource(FiniteSource):
    def __init__(self, batch, size, name="chunked", keys=None):
        super().__init__(name)
        self.batch, self.size, self.keys, self.offset = batch, size, keys, 0

    def batches(self):
        for start in range(0, len(self.batch), self.size):
            self.offset = start + self.size
            yield self.batch.slice(start, self.size)


class MemorySink(st.Sink):
    def __init__(self):
        self.batches, self.alerts, self.is_open = [], [], False

    async def open(self, schema, position=None):
        self.schema, self.is_open = schema, True

    async def write(self, batch):
        self.batches.append(batch)

    async def alert(self, alert):
        self.alerts.append(alert)

    async def close(self):
        self.is_open = False

    @property
    def table(self):
        return pa.Table.from_batches(self.batches, self.schema)

    def column(self, name):
        return self.table[name].to_pylist()


def make_counting_ticks(count):
    return make_ticks(*[("a", second, float(second)) for second in range(count)])


def build_failing_graph():
    graph = st.Graph(every="1s", lateness=0)
    graph.output(inverse=st.PythonNode(lambda x: 1 / (x - 3))(graph.input("a")))
    return graph


def compute_expected_rows(ticks):
    graph = build_analysis_graph()
    graph.push_many(ticks)
    return pa.Table.from_batches([graph.close()])


class RotatingSource(ResumableSource):
    """Waits while a log in `directory` is full, so that a recording gets many small segments."""

    def __init__(self, batch, directory, **options):
        super().__init__(batch, **options)
        self.directory = directory

    def _has_full_log(self):
        with contextlib.suppress(FileNotFoundError):  # it has just been converted
            sizes = [path.stat().st_size for path in self.directory.glob("*.log")]
            return max(sizes, default=0) >= checkpoint_store.SEGMENT_BYTES
        return True

    async def __aiter__(self):
        async with contextlib.aclosing(super().__aiter__()) as batches:
            async for batch in batches:
                yield batch
                await wait_until(lambda: not self._has_full_log())


def copy_live_directory(source_directory, output_directory):
    """Copy the files as a crash would leave them. The run may be deleting an old log."""
    while True:
        with contextlib.suppress(shutil.Error):
            return shutil.copytree(source_directory, output_directory)
        shutil.rmtree(output_directory)
