"""Replay of a large CSV file of simulated ticks through a rolling correlation, against pandas."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
lazy import pandas as pd  # lazy, so that this import adds nothing to the measured peak memory

import streamts as st
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times
from streamts.connectors import File
from streamts.connectors.files.formats.containers import list_files
from streamts.connectors.files.formats.csv_fast_parser import parse_chunk
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import KEY_TYPE, ParseSpec

ROW_COUNT = int(os.environ.get("STREAMTS_BENCHMARK_ROWS", 10_000_000))
CHUNK_SIZE = 500_000
WINDOW = 300
MAX_MEGABYTES = 500


def write_ticks(path: Path, row_count: int) -> None:
    """Write `row_count` ticks of two symbols, each at 5 Hz with jittered timestamps, to `path`."""
    rng, level = np.random.default_rng(0), 0.0
    schema = pa.schema({"time": pa.timestamp("ms"), "symbol": pa.string(), "price": pa.float64()})
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(path, schema, write_options=options) as writer:
        for start in range(0, row_count, CHUNK_SIZE):
            indices = np.arange(start, min(start + CHUNK_SIZE, row_count))
            times = 1_767_225_600_000 + indices * 100 + rng.integers(100, size=indices.size)
            walk = level + np.cumsum(rng.normal(0, 1e-4, indices.size))
            prices = np.where(indices % 2, 3000, 60_000) * np.exp(rng.normal(walk, 1e-4))
            symbols = pa.array(["BTC", "ETH"]).take(indices % 2)
            writer.write(pa.record_batch([times, symbols, prices.round(2)], schema=schema))
            level = walk[-1]


def run_streamts(path: Path) -> np.ndarray:
    graph = st.Graph(every="1s")
    graph.output(corr=st.RollingCorr(WINDOW)(graph.input("BTC"), graph.input("ETH")))
    return graph.run(File(path))["corr"].to_numpy()


def run_pandas(path: Path, engine: str) -> np.ndarray:
    ticks = pd.read_csv(path, engine=engine, parse_dates=["time"], dtype={"symbol": "category"})
    prices = ticks.set_index("time")
    btc, eth = (prices.price[prices.symbol == s].resample("1s").last() for s in ("BTC", "ETH"))
    return btc.rolling(WINDOW).corr(eth).to_numpy()


def compare_parsers(path: Path) -> PeerComparison:
    """Time the two parsers alone, on one thread, with the same chunks and column types."""
    chunks = [chunk for chunk, _ in list_files(path, ReadOptions())[0].read_chunks()]
    chunks[0] = chunks[0].partition(b"\n")[2]  # without the header
    types = {"time": pa.timestamp("ns"), "symbol": KEY_TYPE, "price": pa.float64()}
    names, spec = list(types), ParseSpec(types, ".")
    read = pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 22, column_names=names)
    arrow_types = types | {"symbol": pa.dictionary(pa.int32(), pa.string())}
    convert = pyarrow.csv.ConvertOptions(check_utf8=False, column_types=arrow_types)

    def parse_own() -> list[Any]:
        return [parse_chunk(chunk, names, ",", spec) for chunk in chunks]

    def parse_arrow() -> list[pa.Table]:
        return [pyarrow.csv.read_csv(pa.BufferReader(c), read, None, convert) for c in chunks]

    assert_results_match(parse_own()[-1]["price"], parse_arrow()[-1]["price"])
    row_count = sum(chunk.count(b"\n") for chunk in chunks)
    own, arrow = (time / row_count for time in measure_best_times(parse_own, parse_arrow))
    return PeerComparison(
        "The CSV parser alone, on one thread", "tick", own, "pyarrow", arrow, None
    )


def measure_peak_megabytes(path: Path) -> float:
    """Return the peak resident memory of a new process that only replays `path`. Linux only."""
    command = [sys.executable, "-m", __name__, str(path)]
    status = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def run_jobs(options: argparse.Namespace) -> Iterator[PeerComparison]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "ticks.csv")
        write_ticks(path, ROW_COUNT)
        assert_results_match(run_streamts(path), run_pandas(path, "pyarrow"))
        job = f"CSV of {ROW_COUNT:,} ticks to a rolling correlation"
        if sys.platform == "linux":
            peak = measure_peak_megabytes(path)
            job += f", in {peak:.0f} MB" + " (over the limit)" * (peak > MAX_MEGABYTES)
        times = measure_best_times(
            lambda: run_streamts(path),
            lambda: run_pandas(path, "c"),
            lambda: run_pandas(path, "pyarrow"),
        )
        yield compare_parsers(path)
    streamts_time, c_time, pyarrow_time = (time / ROW_COUNT for time in times)
    yield PeerComparison(job, "tick", streamts_time, "pandas", c_time, 2)
    yield PeerComparison(job, "tick", streamts_time, 'pandas, engine="pyarrow"', pyarrow_time, None)


if __name__ == "__main__":
    run_streamts(Path(sys.argv[1]))
    print(Path("/proc/self/status").read_text())
