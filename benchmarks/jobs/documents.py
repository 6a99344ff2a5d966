"""Reading a JSON array of simulated ticks, against pandas and polars."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import streamts as st
from benchmarks.timing import PeerComparison, measure_best_times

ROW_COUNT = 500_000


def read_with_pandas(path: Path) -> pd.DataFrame:
    frame = pd.read_json(path, dtype=False)
    return frame.assign(time=pd.to_datetime(frame["time"], format="ISO8601"))


def read_with_polars(path: Path) -> pl.DataFrame:
    return pl.read_json(path).with_columns(pl.col("time").str.to_datetime())


def run_jobs(options: argparse.Namespace) -> Iterator[PeerComparison]:
    times = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="7s", unit="ns")
    prices = (5000 + np.random.default_rng(0).normal(size=ROW_COUNT).cumsum()).round(2)
    frame = pd.DataFrame({"time": times, "symbol": ["A", "B"] * (ROW_COUNT // 2), "price": prices})
    with tempfile.TemporaryDirectory() as directory:
        frame.to_json(path := Path(directory, "ticks.json"), orient="records", date_format="iso")
        readers = [partial(f, path) for f in (st.read_ticks, read_with_pandas, read_with_polars)]
        for read in readers:
            np.testing.assert_array_equal(read()["time"].to_numpy(), times)
        streamts_time, *peer_times = (time / ROW_COUNT for time in measure_best_times(*readers))
    job = f"JSON array of {ROW_COUNT:,} ticks"
    for peer, time in zip(("pandas", "polars"), peer_times, strict=True):
        yield PeerComparison(job, "tick", streamts_time, peer, time, 2)
