"""Runs with a dashboard on an event loop in another thread, so that a test can block or freeze."""

import asyncio
import contextlib
import functools
import itertools
import json
import threading
import time

import httpx
import pandas as pd
import pyarrow as pa
from websockets.sync.client import connect

import streamts as st
from streamts.app.dashboard import Dashboard
from streamts.monitor import pair_outputs

VENUES = "kraken", "bitstamp", "coinbase"  # the first pair lacks the leader, which is coinbase
START, SHIFT_TIME, LIVE_START, END = (
    pd.Timestamp(f"2026-01-05 {clock}", tz="UTC") for clock in ("14:40", "15:20", "15:45", "19:00")
)
KRAKEN_SHIFT = pd.Timedelta("3s")
TIMEOUT = 60


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT
    while not (value := get_value()):
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.05)
    return value


class BackgroundRun:
    """A run of the graph from `build_graph`, whose ticks are passed to `send_ticks`."""

    def __init__(self, build_graph, title="", checkpoint=None):
        self._build_graph, self._title, self._checkpoint = build_graph, title, checkpoint
        self.batches, self.port = [], 0

    def __enter__(self):
        self.dashboard, is_ready = Dashboard(self.port, title=self._title), threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run_graph(is_ready)])
        self._thread.start()
        while not is_ready.wait(0.05):
            assert self._thread.is_alive(), "the run failed to start"
        self.url, self.port = self.dashboard.url, self.dashboard.port
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self.run.stop)
        self._thread.join()

    def send_ticks(self, ticks):
        self._loop.call_soon_threadsafe(self._queue.put_nowait, ticks)

    @contextlib.contextmanager
    def freeze_loop(self):
        is_released = threading.Event()
        self._loop.call_soon_threadsafe(is_released.wait)
        try:
            yield
        finally:
            is_released.set()

    def get_rows(self, key=None):
        rows = pa.Table.from_batches(self.batches.copy(), self.run.schema).to_pandas()
        return rows if key is None else rows[rows.key == key]

    def read_ranking(self):
        return httpx.get(f"{self.url}ranking.json", trust_env=False, timeout=TIMEOUT).json()

    def connect_client(self, **options):
        return connect(f"ws{self.url[4:]}rows", proxy=None, max_size=None, **options)

    def read_sections(self, **view):
        """Return the latest value of each section, once the server has answered `view`."""
        with self.connect_client() as client:
            sections = json.loads(client.recv())
            if view:
                client.send(json.dumps(view))
                for _ in range(2):  # a periodic message may precede the answer
                    sections |= json.loads(client.recv())
            return sections

    async def _run_graph(self, is_ready):
        self._loop, self._queue = asyncio.get_running_loop(), asyncio.Queue()

        async def read_queue():
            while True:
                yield await self._queue.get()

        sinks = [self.dashboard, self.batches.append]
        stream = self._build_graph().stream(read_queue(), sinks=sinks, checkpoint=self._checkpoint)
        async with stream as self.run:
            self.dashboard.attach(self.run)
            is_ready.set()
            await self.run.wait()


def read_venue_ticks(data):
    """Return real trades. From `SHIFT_TIME` on, Kraken's are delayed, which injects a drift."""
    frames = []
    for name in VENUES:
        path = data / "markets" / "btc_venues" / f"{name}.parquet"
        filters = [("time", ">=", START), ("time", "<", END)]
        frame = pd.read_parquet(path, columns=["time", "price", "received"], filters=filters)
        if name == "kraken":
            frame.loc[frame.time >= SHIFT_TIME, ["time", "received"]] += KRAKEN_SHIFT
        frames.append(frame.rename(columns={"price": "value"}).assign(key=name))
    return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)


class VenueReplay(BackgroundRun):
    """Three real venues: an hour at once, and then at 50 times their speed inside `play_ticks`."""

    STEP, STEP_SECONDS = pd.Timedelta("5s"), 0.1

    def __init__(self, ticks, checkpoint):
        pairs = list(itertools.combinations(VENUES, 2))
        outputs = functools.partial(pair_outputs, pairs=len(pairs))
        graph = functools.partial(st.KeyedGraph, outputs, "1s", idle_after="1s", pairs=pairs)
        super().__init__(graph, "BTC on three venues", checkpoint)
        self._ticks, self.time, self.muted_venue = ticks, START, None

    def advance_to(self, end):
        ticks = self._ticks[slice(*self._ticks.time.searchsorted([self.time, end]))]
        self.time = end
        if len(ticks := ticks[ticks.key != self.muted_venue]):
            self.send_ticks(pa.Table.from_pandas(ticks, preserve_index=False))

    @contextlib.contextmanager
    def play_ticks(self):
        is_stopped = threading.Event()

        def send_steps():
            while not is_stopped.wait(self.STEP_SECONDS):
                self.advance_to(self.time + self.STEP)

        thread = threading.Thread(target=send_steps)
        thread.start()
        try:
            yield
        finally:
            is_stopped.set()
            thread.join()
            self.muted_venue = None
