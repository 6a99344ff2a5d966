"""Warping paths, soft-DTW and streaming subsequence alignment (SPRING)."""

import numpy as np
from aeon.distances import soft_dtw_distance
from dtaidistance.dtw import warping_path_fast
from dtaidistance.subsequence.dtw import subsequence_alignment
from tslearn import metrics

import streamts as st
from benchmarks.data import simulate_returns
from benchmarks.timing import (
    PeerComparison,
    assert_results_match,
    measure_best_times,
    measure_fastest_peer,
)


def run_jobs(options):
    for length, band in (365, 30), (2000, 200), (2000, None):
        yield compare_dtw_path(length, band)
    for length in 128, 1000:
        yield compare_soft_dtw(length)
    yield compare_spring(10, "a tight limit")
    yield compare_spring(np.inf, "no limit")


def compare_dtw_path(length, band):
    x, y = simulate_returns(length).cumsum(axis=1)
    window = None if band is None else band + 1  # dtaidistance's window includes the diagonal

    def run_streamts():
        return st.dtw_path(x, y, band).path

    def run_dtaidistance():
        return warping_path_fast(x, y, window=window)

    assert_results_match(run_streamts(), run_dtaidistance())
    streamts_time, peer_time = measure_best_times(run_streamts, run_dtaidistance)
    job = f"`dtw_path`, n={length}, band {band}"
    return PeerComparison(job, "call", streamts_time, "dtaidistance", peer_time, 2)


def compare_soft_dtw(length):
    x, y = 100 * simulate_returns(length).cumsum(axis=1)

    def run_streamts():
        return st.soft_dtw(x, y, gamma=1.0)

    peers = {
        "aeon": lambda: soft_dtw_distance(x, y, gamma=1.0),
        "tslearn": lambda: metrics.soft_dtw(x, y, gamma=1.0),
    }
    for run_peer in peers.values():
        assert_results_match(abs(run_streamts()), abs(run_peer()))  # aeon returns the magnitude
    return PeerComparison(
        f"`soft_dtw`, n={length}", "call", *measure_fastest_peer(run_streamts, peers), 3
    )


def compare_spring(max_cost, label, row_count=50_000, query_length=128):
    """Search for a time-stretched, noisy copy of the query embedded in noise of the same scale."""
    noise, query = simulate_returns(row_count)[0], np.sin(np.arange(query_length) / 8)
    series = noise / noise.std()
    embedded = slice(row_count // 2, row_count // 2 + 2 * query_length)
    series[embedded] = query.repeat(2) + 0.1 * series[embedded]

    def run_streamts():
        return st.SPRING(query, max_cost).update_many(series)

    def run_dtaidistance():
        return subsequence_alignment(query, series, penalty=0, use_c=True).best_match()

    matches, expected = run_streamts(), run_dtaidistance()
    assert_results_match(np.nanmin(matches.cost), (expected.value * query_length) ** 2)
    assert_results_match(matches.end[np.nanargmin(matches.cost)], expected.segment[1])
    times = measure_best_times(run_streamts, run_dtaidistance)
    streamts_time, peer_time = (time / row_count for time in times)
    job = f"`SPRING`, query {query_length}, {label}"
    return PeerComparison(job, "row", streamts_time, "dtaidistance", peer_time, 2)
