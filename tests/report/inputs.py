"""Simulated inputs for reports."""

import numpy as np
import pyarrow as pa

import streamts as st


def build_tables(every="1s", **series):
    return {name: st.simulate.ticks({name: values}, every) for name, values in series.items()}


def build_table(times, values):
    times = np.asarray(times, "datetime64[ns]")
    return pa.table([times, ["key"] * len(times), np.asarray(values, float)], schema=st.TICK_SCHEMA)


def simulate_pair(rows=2000, every="1s", seed=1, **options):
    x, y = st.simulate.market(rows, seed=seed, **options)
    return build_tables(every, x=x, y=y)


def simulate_followers(delays, rows=3000, seed=1):
    """Return prices that lag a common factor by `delays` rows. A delay of None is independent."""
    rng = np.random.default_rng(seed)
    factor, prices = rng.standard_t(4, rows + 50), {}
    for name, delay in delays.items():
        shared = 0 if delay is None else factor[50 - delay :][:rows]
        prices[name] = 100 * np.exp(1e-3 * np.cumsum(shared + rng.standard_t(4, rows)))
    return build_tables(**prices)


def read_directory(directory):
    return {path.stem: st.read_ticks(path) for path in sorted(directory.iterdir())}
