"""Shared benchmark inputs: simulated series, and the location of the recorded market data."""

import argparse
import os
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamts as st
from streamts.durations import SECOND

START_TIME = 1_800_000_000 * SECOND
WINDOW = 500
DATA_DIRECTORY = Path(os.environ.get("STREAMTS_TEST_DATA", "../shared/data"))


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, default=DATA_DIRECTORY, help="the directory of recorded data"
    )


def simulate_returns(row_count: int, series_count: int = 2, seed: int = 1) -> np.ndarray:
    """Return heavy-tailed, correlated returns of shape `(series_count, row_count)`."""
    shocks = np.random.default_rng(seed).standard_t(4, (series_count + 1, row_count))
    return shocks[1:] + shocks[0]


def simulate_prices(row_count: int, series_count: int = 2) -> np.ndarray:
    return 100 * np.exp(1e-4 * simulate_returns(row_count, series_count).cumsum(axis=1))


def build_ticks(keys: list[str], values: np.ndarray, start_time: int = START_TIME) -> pa.Table:
    """Return a table with one tick per key per second. `values[i]` is the series of `keys[i]`."""
    row_count = values.shape[1]
    times = np.repeat(start_time + np.arange(row_count) * SECOND, len(keys))
    key_column = pa.array(keys).take(np.tile(np.arange(len(keys)), row_count))
    return pa.table([times, key_column, values.T.ravel()], schema=st.TICK_SCHEMA)


def shift_series(x: np.ndarray, lag: int) -> np.ndarray:
    """Return `x` delayed by `lag` rows and padded with leading zeros."""
    return np.r_[np.zeros(lag), x[: x.size - lag]]
