"""Scenarios and Monte Carlo experiments for the lead-lag estimator and its drift detector."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import fftconvolve

import streamts as st
from benchmarks.studies.lead_lag.subjects import BAR_OPERATORS, Subject
from streamts import simulate

MAX_LAG, FALSE_ALARM_INTERVAL, FIRST_SEED = 20, 1_000_000, 10_000
CHANGE_ROW, ROWS_AFTER_CHANGE = 5_000, 5_000
NOON_ROW, INJECTED_DELAY = 43_200, 45  # in rows of one second

# A typical price change per row is 0.01, at a price of 100.
FEED_SCENARIOS: dict[str, dict[str, Any]] = {
    "Both tick in every row": {},
    "Bid-ask bounce, 2 moves wide": {"spread": 2e-4},
    "Rounded to a tick of 2 moves": {"tick": 0.02},
    "Follower in a fifth of the rows": {"activity": (1, 0.2)},
    "Sparse, bouncing and rounded": {"activity": (0.5, 0.3), "spread": 1e-4, "tick": 0.01},
    "True lag 3.5": {"lag": 3.5},
    "True lag 3.4": {"lag": 3.4},
}
STATIONARY_SCENARIOS = {
    **FEED_SCENARIOS,
    "Correlation 0.3": {"corr": 0.3},
    "Correlation 0.1": {"corr": 0.1},
    "Never related": {"corr": 0},
}
LAG_CHANGE = {"lag": {0: 3, CHANGE_ROW: 7}}
# Label: (market options, expected alert kind, expected new lag).
CHANGE_SCENARIOS: dict[str, tuple[dict[str, Any], str, float]] = {
    "3 to 7, correlation 0.6": (LAG_CHANGE, "moved", 7),
    "3 to 7, correlation 0.3": ({**LAG_CHANGE, "corr": 0.3}, "moved", 7),
    "3 to 4, correlation -0.6": ({"lag": {0: 3, CHANGE_ROW: 4}, "corr": -0.6}, "moved", 4),
    "3 to 7, with bounce": ({**LAG_CHANGE, "spread": 2e-4}, "moved", 7),
    "3 to 7, rounded": ({**LAG_CHANGE, "tick": 0.02}, "moved", 7),
    "3 to 7, follower in a fifth of the rows": ({**LAG_CHANGE, "activity": (1, 0.2)}, "moved", 7),
    "3 to -3": ({"lag": {0: 3, CHANGE_ROW: -3}}, "reversed", -3),
    "Correlation 0.6 to 0": ({"corr": {0: 0.6, CHANGE_ROW: 0}}, "lost", np.nan),
    "Correlation 0.3 to 0": ({"corr": {0: 0.3, CHANGE_ROW: 0}}, "lost", np.nan),
}


def print_row(*cells: Any, header: bool = False) -> None:
    line = f"| {' | '.join(map(str, cells))} |"
    print(f"\n{line}\n{'|---' * len(cells)}|" if header else line, flush=True)


def simulate_markets(
    run_count: int, row_count: int, first_seed: int = FIRST_SEED, **market_options: Any
) -> Iterator[Any]:
    return (
        simulate.market(row_count, seed=first_seed + i, **market_options) for i in range(run_count)
    )


def simulate_broad_peak(row_count: int, seed: int) -> list[np.ndarray]:
    """Return a simulated price pair that resembles the recorded day.

    Both feeds are sparse and dominated by bid-ask bounce. The follower's impulse response spans
    about a minute, with a mean lag of 24 rows.
    """
    rng, lags = np.random.default_rng(seed), np.arange(200)
    volatility = np.exp(simulate.arma(row_count, [0.9998], sigma=0.01, seed=rng))
    leader_returns = 7e-5 * volatility * rng.standard_t(4, row_count)
    response = lags * np.exp(-lags / 12)
    follower_returns = fftconvolve(leader_returns, response / response.sum())[:row_count]
    follower_returns += 3.5e-5 * rng.standard_t(4, row_count)
    pair = []
    for returns, activity, bounce in (
        (leader_returns, 0.2 * volatility, 2.5e-4),
        (follower_returns, 0.12, 3e-4),
    ):
        prices = 100 * np.exp(returns.cumsum() + rng.laplace(0, bounce, row_count))
        pair.append(np.where(rng.random(row_count) < activity, prices, np.nan))
    return pair


def forward_fill(prices: np.ndarray) -> np.ndarray:
    return st.Hold(prices.size).update_many(prices)


def measure_false_positive_rate(
    run_count: int, row_count: int, subject: Subject = BAR_OPERATORS, **market_options: Any
) -> float:
    pairs = simulate_markets(run_count, row_count, **{**market_options, "corr": 0})
    return float(np.mean([subject.estimate(*pair, MAX_LAG).significant for pair in pairs]))


def evaluate_intervals(
    run_count: int, row_count: int, subject: Subject = BAR_OPERATORS, **market_options: Any
) -> tuple[float, float, float]:
    """Return the power, and the coverage and median width of the significant runs' intervals."""
    pairs = simulate_markets(run_count, row_count, **market_options)
    results = [subject.estimate(*pair, MAX_LAG) for pair in pairs]
    low, high = np.array([(result.low, result.high) for result in results if result.significant]).T
    lag = market_options.get("lag", 3)
    return low.size / run_count, np.mean((low <= lag) & (lag <= high)), np.median(high - low)


def measure_false_leader_rate(
    run_count: int, row_count: int, fill: Callable[[Any], Any], subject: Subject = BAR_OPERATORS
) -> float:
    pairs = simulate_markets(run_count, row_count, lag=0, activity=(1, 0.1))
    return float(np.mean([subject.estimate(x, fill(y), MAX_LAG).leader != 0 for x, y in pairs]))


def detect_drift(
    pair: Any, budget: int = FALSE_ALARM_INTERVAL, subject: Subject = BAR_OPERATORS
) -> Any:
    return subject.detect(*pair, MAX_LAG, budget)


def count_false_alarms(
    run_count: int,
    row_count: int,
    budget: int = FALSE_ALARM_INTERVAL,
    subject: Subject = BAR_OPERATORS,
    **market_options: Any,
) -> tuple[int, float]:
    """Return the number of false alarms, and the fraction of rows with a lag estimate."""
    pairs = simulate_markets(run_count, row_count, **market_options)
    runs = (detect_drift(pair, budget, subject) for pair in pairs)
    statistics = [(run.fired.sum(), np.isfinite(run.lag).mean()) for run in runs]
    alarm_counts, known_fractions = np.array(statistics).T
    return int(alarm_counts.sum()), known_fractions.mean()


def measure_detection_delays(
    run_count: int,
    market_options: dict[str, Any],
    kind: str,
    new_lag: float,
    subject: Subject = BAR_OPERATORS,
) -> tuple[Any, float]:
    """Return the detection delays in rows, and the fraction of runs with one, correct alert."""
    detection_delays, correct_count = [], 0
    pairs = simulate_markets(run_count, CHANGE_ROW + ROWS_AFTER_CHANGE, **market_options)
    for run in (detect_drift(pair, subject=subject) for pair in pairs):
        detection_delays.append(find_first_true(run.fired[CHANGE_ROW:]))
        alerts = np.flatnonzero(run.fired)
        correct_count += (
            alerts.size == 1
            and alerts[0] >= CHANGE_ROW
            and getattr(run, kind)[alerts[0]]
            and np.array_equal(run.new_lag[alerts], [new_lag], equal_nan=True)
        )
    return np.array(detection_delays), correct_count / run_count


def find_first_true(flags: np.ndarray) -> float:
    """Return the index of the first true element of `flags`, or infinity if there is none."""
    return float(flags.argmax()) if flags.any() else np.inf


def load_recorded_day(data_directory: Path) -> list[np.ndarray]:
    """Return the recorded bitFlyer and BtcBox prices for each second of one day."""
    day = []
    for name in "bitflyer", "btcbox":
        ticks = st.read_ticks(data_directory / "ticks" / f"{name}.csv", time="date", value="last")
        prices = np.full(86_400, np.nan)
        seconds = ticks["time"].to_numpy().astype("datetime64[s]").astype(int) % 86_400
        prices[seconds] = ticks["value"].to_numpy()
        day.append(prices)
    return day


def mask_hours(prices: np.ndarray, hour: int, hours: int = 17) -> np.ndarray:
    """Return `prices` with NaN for `hours` hours, starting at `hour`."""
    row_hours = np.arange(prices.size) // 3600
    return np.where((hour <= row_hours) & (row_hours < hour + hours), np.nan, prices)


def inject_delay(prices: np.ndarray, start: int = NOON_ROW) -> np.ndarray:
    """Return `prices` with the rows from `start` on shifted later by `INJECTED_DELAY` rows."""
    return np.concatenate(
        [prices[:start], np.full(INJECTED_DELAY, np.nan), prices[start:-INJECTED_DELAY]]
    )


def measure_broad_peak_delays(
    run_count: int, max_lags: Sequence[int], subject: Subject = BAR_OPERATORS
) -> np.ndarray:
    """Return the detection delay of a lag injected at noon, by `max_lags` entry and run."""
    detection_delays = []
    for x, y in (simulate_broad_peak(2 * NOON_ROW, FIRST_SEED + i) for i in range(run_count)):
        runs = subject.detect_each(x, inject_delay(y), max_lags, FALSE_ALARM_INTERVAL)
        detection_delays.append([find_first_true(fired[NOON_ROW:]) for fired in runs])
    return np.transpose(detection_delays)
