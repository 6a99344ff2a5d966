"""Measure lost ticks and the delay of rows on three venues' recorded trades, in order of receipt.

python -m benchmarks.studies.event_time
"""

import argparse
import itertools
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamts as st
from benchmarks.data import add_data_argument
from streamts.durations import SECOND
from streamts.graph.base import get_executor
from streamts.kernels.arrays import Ints
from streamts.runtime.live.idle_monitor import IdleMonitor
from streamts.runtime.routing.log_entries import LocalTime, LogEntry, Origin, Start, Ticks
from streamts.runtime.routing.router import Router

VENUES = "bitstamp", "coinbase", "kraken"
SCENARIOS = [("", ""), *((venue, hold_up) for hold_up in ("steady", "bursts") for venue in VENUES)]
STEADY_DELAY, MAX_BURST_DELAY, MEAN_BURST_INTERVAL = 3 * SECOND, 5 * SECOND, 60 * SECOND
BATCH_INTERVAL = SECOND // 4


class Deliveries(NamedTuple):
    ticks: pa.RecordBatch
    venues: Ints
    received: Ints


class Result(NamedTuple):
    lost_count: int
    median_delay: float  # seconds from the end of a bar to the receipt that emits its row
    p99_delay: float


def delay_receipts(received: Ints, hold_up: str) -> Ints:
    """Add a simulated delay. In a burst, deliveries stop, and then all arrive at once."""
    if hold_up == "steady":
        return received + STEADY_DELAY
    rng = np.random.default_rng(0)
    count = (received.max() - received.min()) // MEAN_BURST_INTERVAL
    starts = np.sort(rng.integers(received.min(), received.max(), count))
    ends = np.maximum.accumulate(starts + rng.integers(0, MAX_BURST_DELAY, count))
    return np.maximum(received, np.r_[0, ends][np.searchsorted(starts, received)])


def load_deliveries(data: Path, delayed_venue: str, hold_up: str) -> Deliveries:
    columns = []
    for index, venue in enumerate(VENUES):
        table = pq.read_table(data / "markets" / "btc_venues" / f"{venue}.parquet")
        times, received = (
            table[name].cast(pa.timestamp("ns")).cast(pa.int64()).to_numpy()
            for name in ("time", "received")
        )
        if venue == delayed_venue:
            received = delay_receipts(received, hold_up)
        columns.append((times, np.full(len(table), index), table["price"].to_numpy(), received))
    times, venues, prices, received = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(received, kind="stable")
    keys = pa.array(VENUES).take(venues[order])
    ticks = pa.record_batch([times[order], keys, prices[order]], schema=st.TICK_SCHEMA)
    return Deliveries(ticks, venues[order], received[order])


def measure_run(deliveries: Deliveries, source_count: int, batch_interval: int) -> Result:
    """Run on simulated time, and check for idle feeds after every ten batch intervals."""
    graph = st.Graph(every="1s")
    graph.output(**{venue: graph.input(venue) for venue in VENUES})
    executor, (ticks, venues, received) = get_executor(graph), deliveries
    origins = [Origin(str(source)) for source in range(source_count)]
    router, monitor = Router(executor), IdleMonitor(origins, graph.idle_after, 2 * SECOND)
    is_current, sources = dict.fromkeys(range(source_count), True), venues % source_count
    row_times, emitted_at = [], []

    def submit(entry: LogEntry, now: int) -> None:
        if (rows := router.apply(entry)) is not None:
            row_times.append(rows["time"])
            emitted_at.extend([now] * len(rows))

    is_boundary = (np.diff(sources) != 0) | (np.diff(received // batch_interval) != 0)
    bounds = [0, *(np.flatnonzero(is_boundary) + 1).tolist(), len(ticks)]
    checked_at, check_interval = int(received[0]), 10 * batch_interval
    submit(Start(origins), checked_at)
    submit(LocalTime(checked_at), checked_at)
    for start, end in itertools.pairwise(bounds):
        while checked_at + check_interval <= received[start]:
            checked_at += check_interval
            activity = executor.get_key_activity()
            entries, _ = monitor.check_feeds(activity, is_current, {}, check_interval)
            for entry in LocalTime(checked_at), *entries:
                submit(entry, checked_at)
        submit(Ticks(int(sources[start]), ticks[start:end]), int(received[end - 1]))
    bar_ends = pa.concat_arrays(row_times).cast(pa.int64()).to_numpy() + SECOND
    median, p99 = np.percentile((np.array(emitted_at) - bar_ends) / SECOND, [50, 99])
    graph.close()
    return Result(graph.stats.late + graph.stats.wild, median, p99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    data = parser.parse_args().data
    logging.getLogger("streamts").setLevel(logging.ERROR)
    print("| Held up | One source: lost | Median | p99 | Three sources: lost | Median | p99 |")
    print("|---|" + "---:|" * 6)
    for venue, hold_up in SCENARIOS:
        deliveries = load_deliveries(data, venue, hold_up)
        cells = [f"{venue}, {hold_up}" if venue else "none"]
        for source_count in 1, len(VENUES):
            lost_count, median, p99 = measure_run(deliveries, source_count, BATCH_INTERVAL)
            cells += [f"{lost_count:,}", f"{median:.1f} s", f"{p99:.1f} s"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
