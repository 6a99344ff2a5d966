"""Measure the resident memory of a live run over 50 million simulated ticks. Linux only.

python -m benchmarks.studies.memory
"""

import argparse
import asyncio
import resource
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.connectors import ArrowSink, ParquetSink

BATCH_SIZE = 1000
TICK_INTERVAL_NS = 100_000  # 10,000 ticks per second
REPORT_COUNT = 10


def read_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def build_graph() -> st.Graph:
    graph = st.Graph(every="100ms")
    x, y = graph.input("x"), graph.input("y")
    returns, query = x.log_return(), np.sin(np.linspace(0, 2 * np.pi, 64))
    graph.output(
        corr=st.RollingCorr(window=500)(*st.returns(x, y)),
        acf=st.ACF(20, window=500)(returns),
        ar=st.AR(5, halflife=500)(returns),
        adf=st.ADF(window=500, lags=5)(x.log() - y.log()),
        match=st.SubsequenceDTW(query, band=6, max_cost=8)(x),
    )
    return graph


async def generate_batches(tick_count: int) -> AsyncIterator[pa.RecordBatch]:
    """Yield `tick_count` ticks, some of them late.

    Every batch is newly allocated, so that a retained batch increases the resident memory.
    """
    rng, level = np.random.default_rng(0), 0.0
    keys = pa.array(["x", "y"] * (BATCH_SIZE // 2))
    for offset in range(0, tick_count, BATCH_SIZE):
        times = (offset + np.arange(BATCH_SIZE)) * TICK_INTERVAL_NS
        times[-1] -= 5 * 10**9
        walk = level + rng.normal(0, 1e-5, BATCH_SIZE).cumsum()
        level, values = walk[-1], 100 * np.exp(walk + rng.normal(0, 1e-5, BATCH_SIZE))
        yield pa.record_batch([times, keys, values], schema=st.TICK_SCHEMA)


async def measure_memory(tick_count: int, directory: Path, record: bool) -> None:
    sinks = [ArrowSink(directory / "rows.arrows"), ParquetSink(directory / "rows", max_rows=2000)]
    options = {"checkpoint": directory / "state", "record": directory / "ticks" if record else None}
    print("| Million ticks | Rows | Checkpoints | Resident MB, lowest | Highest |")
    print("|---|---|---|---|---|")
    async with build_graph().stream(generate_batches(tick_count), sinks=sinks, **options) as run:
        reported_count, rss_samples = 0, []
        async for _ in run:
            rss_samples.append(read_resident_megabytes())
            if (stats := run.stats).ticks >= reported_count + tick_count // REPORT_COUNT:
                reported_count += tick_count // REPORT_COUNT
                counts = f"{reported_count / 1e6:g} | {stats.rows:,} | {stats.checkpoints}"
                print(f"| {counts} | {min(rss_samples):.0f} | {max(rss_samples):.0f} |")
                rss_samples.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ticks", type=int, default=50_000_000)
    parser.add_argument("--record", action="store_true", help="also record the ticks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(measure_memory(arguments.ticks, Path(directory), arguments.record))
