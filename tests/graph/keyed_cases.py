"""Keys, pairs and simulated ticks for the tests of keyed graphs."""

import itertools

import numpy as np
import pyarrow as pa

import streamts as st
from tests.graph.helpers import SECOND, simulate_market

KEYS = [f"key {i}" for i in range(7)]
PAIRS = list(itertools.combinations(KEYS[:5], 2))


def simulate_many_keys(seed, count=6000, disorder=0.0):
    """Return ticks of KEYS with a long gap halfway, each delayed by up to `disorder` seconds."""
    rng, ticks = np.random.default_rng(seed), simulate_market(seed, count, spacing=0.05)
    times = ticks["time"].cast("int64").to_numpy() + (np.arange(count) > count // 2) * 9000 * SECOND
    ticks = pa.table([times, rng.choice(KEYS, count), ticks["value"]], schema=st.TICK_SCHEMA)
    return ticks.take(np.argsort(times + rng.uniform(0, disorder * SECOND, count), kind="stable"))
