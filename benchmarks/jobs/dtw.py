"""The DTW distance between two series, and DTW subsequence search."""

import functools
import itertools
import sys
from statistics import geometric_mean

import numpy as np
from aeon.distances import dtw_distance
from dtaidistance.dtw import distance_fast

import streamts as st
from benchmarks.data import simulate_returns
from benchmarks.peers.ucr import UCRMon, UCRSuite
from benchmarks.timing import (
    PeerComparison,
    assert_results_match,
    measure_best_times,
    measure_fastest_peer,
)

MAX_ATTEMPTS = 10


def run_jobs(options):
    for length, band in (365, 30), (2000, 200), (2000, None):
        yield compare_distance(length, band)
    peers = (
        ("UCR Suite", UCRSuite, options.ucr, "--ucr", 3),
        ("UCR-MON", UCRMon, options.ucr_mon, "--ucr-mon", 2),
    )
    for name, peer_class, path, option, target in peers:
        if path is None:
            print(f"Skipping dtw_search beside {name}: pass {option}.", file=sys.stderr)
        else:
            create_search = functools.partial(peer_class, path.resolve())
            yield from summarize_searches(name, create_search, target, options.data)


def compare_distance(length, band):
    x, y = simulate_returns(length).cumsum(axis=1)
    # dtaidistance's window includes the diagonal, and aeon's is a fraction of the length.
    window, fraction = (None, None) if band is None else (band + 1, (band + 0.5) / length)

    def run_streamts():
        return st.dtw(x, y, band)

    peers = {
        "dtaidistance": lambda: distance_fast(x, y, window=window, use_pruning=False) ** 2,
        "dtaidistance with pruning": lambda: distance_fast(x, y, window=window) ** 2,
        "aeon": lambda: dtw_distance(x, y, window=fraction),
    }
    for run_peer in peers.values():
        assert_results_match(run_streamts(), run_peer())
    job = f"`dtw`, n={length}, band {band}"
    return PeerComparison(job, "call", *measure_fastest_peer(run_streamts, peers), 3)


def summarize_searches(peer, create_search, target, data_directory):
    """Yield the geometric mean of all search cases, then the case with the lowest ratio."""
    ecg = np.loadtxt(data_directory / "series/ecg.csv", skiprows=1)
    walk, query_walk = simulate_returns(200_000, seed=2).cumsum(axis=1)
    datasets = {"random walk": (walk, query_walk[::-1]), "ECG": (ecg[:-8000], ecg[-7000:])}
    comparisons = [
        compare_search(
            peer, create_search, name, series, query_source[:length].copy(), band_fraction
        )
        for (name, (series, query_source)), length, band_fraction in itertools.product(
            datasets.items(), (128, 256, 512), (0.05, 0.1)
        )
    ]
    streamts_time = geometric_mean(comparison.streamts_time for comparison in comparisons)
    peer_time = geometric_mean(comparison.peer_time for comparison in comparisons)
    job = f"`dtw_search`, geometric mean of {len(comparisons)}"
    yield PeerComparison(job, "row", streamts_time, peer, peer_time, target)
    yield min(comparisons, key=lambda comparison: comparison.ratio)


def compare_search(peer, create_search, dataset_name, series, query, band_fraction):
    def run_streamts():
        return st.dtw_search(series, query, int(band_fraction * query.size))

    match, search = run_streamts(), create_search(series, query, band_fraction)
    start, distance = search.find_match()
    assert_results_match([*match.start, *match.cost], [start, distance**2], search.tolerance)
    times = np.full(3, np.inf)
    for _ in range(MAX_ATTEMPTS):  # noise can make the overhead seem longer than the search
        times = np.minimum(times, measure_best_times(run_streamts, search.search, search.overhead))
        if times[1] > times[2]:
            break
    streamts_time, peer_time = times[0] / series.size, (times[1] - times[2]) / series.size
    job = f"`dtw_search`, the worst: {dataset_name}, query {query.size}, band {band_fraction:.0%}"
    return PeerComparison(job, "row", streamts_time, peer, peer_time, 1)
