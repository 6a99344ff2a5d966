"""Simulated ticks, and the runs of an operator that must give identical results."""

import numpy as np
import pandas as pd

MILLISECOND = 10**6


def simulate_values(rng, count):
    """Return a noisy cycle on a grid, so that it has trends, ties, negatives and both zeros."""
    return np.round(3 - 8 * np.cos(np.arange(count) / 90) + rng.standard_t(3, count))


def simulate_ticks(seed=0):
    """Return times and values, with bursts, gaps, shared timestamps and missing values."""
    rng = np.random.default_rng(seed)
    spacings = np.concatenate(
        [rng.poisson(mean, count) for mean, count in [(40, 400), (0.3, 2500), (700, 60), (9, 700)]]
    )
    values = simulate_values(rng, spacings.size)
    values[rng.random(values.size) < 0.05] = np.nan
    return spacings.cumsum() * 5.0 * MILLISECOND, values


def create_series(times, values):
    return pd.Series(values, pd.to_datetime(times.astype(np.int64)))


def run_in_all_ways(operator, *inputs):
    """Return the results, after checking that chunks and restores change no bit of them."""
    whole, chunked, restored = (operator.copy_for_graph(operator.every) for _ in range(3))
    expected = whole.update_many(*inputs)
    splits = np.random.default_rng(1).integers(len(inputs[0]), size=12)
    chunks = np.split(np.array(inputs), np.sort([0, *splits, *(splits + 1), *(splits + 4)]), axis=1)
    chunked_results, restored_results = [], []
    for chunk in chunks:
        chunked_results.append(chunked.update_many(*chunk))
        snapshot, restored = restored.snapshot(), operator.copy_for_graph(operator.every)
        restored.restore(snapshot)
        restored_results.append(restored.update_many(*chunk))
    for results in chunked_results, restored_results:
        assert np.concatenate(results, axis=-1).tobytes() == np.asarray(expected).tobytes()
    assert whole.snapshot() == chunked.snapshot() == restored.snapshot()
    return expected
