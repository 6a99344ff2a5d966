"""The baseline drift detector: the peak of a rolling cross-correlation."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

import streamts as st
from benchmarks.studies.lead_lag import (
    FALSE_ALARM_INTERVAL,
    MAX_LAG,
    find_first_true,
    simulate_markets,
)


def estimate_peak_lags(pair: Any, window: int, transform: Callable[[Any], Any]) -> np.ndarray:
    """Return the lag that maximizes the rolling cross-correlation, or NaN until `window` fills."""
    cross_corr = st.CrossCorr(MAX_LAG, window)
    returns = transform(np.diff(np.log(pair), prepend=0.0))
    returns[:, 0] = 0
    chunks = np.array_split(returns, returns.shape[1] // 2000, axis=1)
    peak_lags = np.concatenate(
        [cross_corr.update_many(*chunk).corr.argmax(axis=1) for chunk in chunks]
    )
    return np.where(np.arange(peak_lags.size) < window, np.nan, peak_lags - MAX_LAG)


def tune_peak_picker(
    corr: float, transform: Callable[[Any], Any], run_count: int
) -> tuple[int, Any]:
    """Return the shortest `window` within the false alarm budget, and its detection delays.

    The baseline is tuned with the true `corr` and initial lag. Incorrect estimates that are less
    than a window apart count as one false alarm.
    """
    stationary_pairs = list(simulate_markets(4, FALSE_ALARM_INTERVAL, first_seed=0, corr=corr))

    def count_alarms(window: int) -> int:
        error_rows = (
            np.flatnonzero(abs(estimate_peak_lags(pair, window, transform) - 3) > 0)
            for pair in stationary_pairs
        )
        return sum((np.diff(rows, prepend=-np.inf) > window).sum() for rows in error_rows)

    windows = np.geomspace(100, 25_600, 33).astype(int).tolist()
    max_alarms = len(stationary_pairs)
    window = windows[bisect.bisect(windows, False, key=lambda w: count_alarms(w) <= max_alarms)]
    pairs = simulate_markets(run_count, 3 * window + 2000, lag={0: 3, window + 2000: 7}, corr=corr)
    lags = (estimate_peak_lags(pair, window, transform)[window + 2000 :] for pair in pairs)
    return window, np.array([find_first_true(peak_lags != 3) for peak_lags in lags])
