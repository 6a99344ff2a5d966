"""The comparison of a graph of two log returns and their rolling correlation with its peers."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import screamer

from benchmarks.data import WINDOW
from benchmarks.peers.csp_client import start_csp_worker
from benchmarks.peers.inputs import SeriesByKey, split_by_key
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times

TARGETS = {"screamer `Pipeline`": 2, "csp": 8}


def run_screamer(series: SeriesByKey, pairs: list[tuple[str, str]]) -> list[np.ndarray]:
    """Return the rolling correlation of the log returns of each of `pairs`."""
    inputs = screamer.Input("a"), screamer.Input("b")
    returns = screamer.CombineLatest()(*(screamer.LogReturn()(price) for price in inputs))
    pipeline = screamer.Pipeline(list(inputs), [screamer.RollingCorr(WINDOW)(returns)])
    return [pipeline(series[a], series[b])[0] for a, b in pairs]


def compare_correlation_graph(
    job: str,
    run_streamts: Callable[[], Any],
    streamts_tail: Any,
    ticks: pa.Table,
    pairs: list[tuple[str, str]],
    csp_python: Path | None,
    extra_peers: dict[str, Callable[[], list[np.ndarray]]] | None = None,
) -> list[PeerComparison]:
    """Time `run_streamts` against screamer, csp and `extra_peers` on `pairs` of keys in `ticks`.

    Each peer must reproduce `streamts_tail`, the final correlations of the last pair. The times of
    screamer and csp include splitting `ticks` by key. csp is skipped if `csp_python` is None.
    """
    peers = {"screamer `Pipeline`": lambda: run_screamer(split_by_key(ticks), pairs)}
    with contextlib.ExitStack() as stack:
        if csp_python is None:
            print("Skipping csp: pass --csp-python to time it.", file=sys.stderr)
        else:
            peers["csp"] = stack.enter_context(start_csp_worker(csp_python, ticks, pairs, WINDOW))
        peers |= extra_peers or {}
        for run_peer in peers.values():
            peer_tail = run_peer()[-1][-len(streamts_tail) :]
            assert_results_match(streamts_tail, peer_tail, tolerance=1e-7)
        times = measure_best_times(run_streamts, *peers.values())
    row_count = len(ticks) // 2  # each output row consumes one tick from both keys of its pair
    streamts_time, *peer_times = (time / row_count for time in times)
    return [
        PeerComparison(job, "row", streamts_time, peer, peer_time, TARGETS.get(peer))
        for peer, peer_time in zip(peers, peer_times, strict=True)
    ]
