"""Reading a CSV file of simulated ticks whose dates are not ISO 8601, against pandas and polars."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import streamts as st
from benchmarks.timing import PeerComparison, SelfTimed, measure_best_times, measure_time

ROW_COUNT = 1_000_000
TIME_FORMATS = {
    "31.01.2024 13:05:00": "%d.%m.%Y %H:%M:%S",
    "01/31/2024 01:05:00 PM": "%m/%d/%Y %I:%M:%S %p",
}


def read_with_pandas(path: str, time_format: str) -> pd.DataFrame:
    return pd.read_csv(path, parse_dates=["time"], date_format=time_format)


def read_with_polars(path: str, time_format: str) -> pl.DataFrame:
    return pl.read_csv(path).with_columns(pl.col("time").str.to_datetime(time_format))


@dataclass
class PolarsProcess(SelfTimed):
    """`read_with_polars` in a process where polars has two threads, as the CSV reader does."""

    path: str
    time_format: str

    def measure_time(self) -> float:
        command = [sys.executable, "-m", __name__, self.path, self.time_format]
        environment = os.environ | {"POLARS_MAX_THREADS": "2"}
        return float(subprocess.check_output(command, env=environment))


def run_jobs(options: argparse.Namespace) -> Iterator[PeerComparison]:
    times = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="7s", unit="ns")
    prices = (5000 + np.random.default_rng(0).normal(size=ROW_COUNT).cumsum()).round(2)
    for example, time_format in TIME_FORMATS.items():
        with tempfile.TemporaryDirectory() as directory:
            path = str(Path(directory, "ticks.csv"))
            frame = pl.DataFrame({"time": times.to_numpy(), "price": prices})
            frame.write_csv(path, datetime_format=time_format)
            readers = partial(st.read_ticks, path), partial(read_with_pandas, path, time_format)
            for table in *(read() for read in readers), read_with_polars(path, time_format):
                np.testing.assert_array_equal(table["time"].to_numpy(), times)
            seconds = measure_best_times(*readers, PolarsProcess(path, time_format))
        streamts_time, pandas_time, polars_time = (time / ROW_COUNT for time in seconds)
        job = f"CSV of {ROW_COUNT:,} ticks with times such as {example}"
        yield PeerComparison(job, "tick", streamts_time, "pandas", pandas_time, 2)
        yield PeerComparison(job, "tick", streamts_time, "polars", polars_time, 2)


if __name__ == "__main__":
    print(min(measure_time(partial(read_with_polars, *sys.argv[1:])) for _ in range(3)))
