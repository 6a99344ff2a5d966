"""False alarms and detection delays of `CorrelationDrift` and `VolatilityDrift`.

Run as `python -m benchmarks.studies.drift DATA_DIRECTORY`. Every detector has the default budget.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import streamts as st
from benchmarks.studies.outliers import filter_series
from streamts.durations import SECOND

DAY_SECONDS, MINUTES_PER_DAY = 86_400, 1440
# The constants were tuned on this many days at the start of each pair, and on no other real data.
TUNING_DAYS = {
    ("btc_20_days", "coinbase", "kraken"): 10,
    ("fx", "fxcm_eurusd", "oanda_eurusd"): 9,
    ("equities", "spy", "bac"): 3,
    ("equities", "aig", "spy"): 0,
    ("btc_venues", "bitstamp", "coinbase"): 0,
    ("deribit", "eth", "btc"): 0,
}
BAR_SECONDS = 1, 10, 60, 300
EARLY_OPEN = "equities, opening an hour earlier from day 10"
SESSION_TIME = "equities, with no rows between sessions"


def find_alerts(returns, bar_seconds=None, false_alarm_every=None):
    """Return the rows of the alerts on one stream's volatility, or two's correlation."""
    operator_class = st.VolatilityDrift if len(returns) == 1 else st.CorrelationDrift
    operator = operator_class(false_alarm_every).copy_for_graph(
        bar_seconds and bar_seconds * SECOND
    )
    return np.flatnonzero(operator.update_many(*returns).fired)


def measure_delay(returns, row, bar_seconds=None):
    """Return the number of rows from `row` to the next alert, or infinity."""
    alerts = find_alerts(returns, bar_seconds)
    return min(alerts[alerts >= row] - row, default=np.inf)


def format_delays(delays, limit):
    median = np.median(delays)
    text = f"{median:,.1f}".removesuffix(".0") if median <= limit else f"over {limit:,}"
    return f"{text} ({np.sum(np.array(delays) > limit)})"


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


# Real data


def load_prices(directory, market, *names):
    paths = [directory / "markets" / market / f"{name}.parquet" for name in names]
    return [filter_series(pd.read_parquet(path).set_index("time").price) for path in paths]


def compute_returns(prices, bar_seconds, is_held=False):
    """Return log returns as [input, bar], of held prices or between the bars with both prices."""
    every = f"{bar_seconds}s"
    bars = np.log(pd.concat([p.resample(every).last() for p in prices], axis=1, sort=True))
    returns = (bars.ffill() if is_held else bars.dropna()).diff()
    return returns.asfreq(every).to_numpy().T


def print_real_false_alarms(pairs):
    """Count the alerts in 8 runs of each pair: 4 bar lengths, with shared and with held returns."""
    print_header(
        *("Pair", "Days", "Budget", "Volatility: tuning days", "other days"),
        *("Correlation: tuning days", "other days", "Cold starts", "volatility", "correlation"),
        *("No clock: volatility", "correlation"),
    )
    for key, prices in pairs.items():
        counts, cold_counts, start_count = np.zeros((2, 2), int), np.zeros(2, int), 0
        clockless_counts = np.zeros(2, int)
        day_count = prices[0].resample("1h").count().gt(0).sum() / 24
        if key[0] == "equities":
            day_count = prices[0].index.normalize().nunique()
        for bar_seconds, is_held in itertools.product(BAR_SECONDS, (False, True)):
            returns, day_rows = (
                compute_returns(prices, bar_seconds, is_held),
                DAY_SECONDS // bar_seconds,
            )
            for i, inputs in enumerate((returns[:1], returns)):
                is_tuning = find_alerts(inputs, bar_seconds) < TUNING_DAYS[key] * day_rows
                counts[i] += is_tuning.sum(), (~is_tuning).sum()
                clockless_counts[i] += len(find_alerts(inputs))
            for start in range(0, returns.shape[1] - day_rows // 2, day_rows // 3):
                day = returns[:, start : start + day_rows]
                if np.count_nonzero(np.nan_to_num(day[0])) >= 100:
                    start_count += 1
                    cold_counts += [len(find_alerts(x, bar_seconds)) for x in (day[:1], day)]
        budget = sum(
            2 * day_count / max(30, 1e4 * seconds / DAY_SECONDS) for seconds in BAR_SECONDS
        )
        cells = *counts.ravel(), start_count, *cold_counts, *clockless_counts
        print_row(", ".join(key[1:]), f"{day_count:.0f}", f"{budget:.1f}", *cells)


def print_real_delays(pairs):
    """Inject changes at 10 rows among the days that were not used for tuning."""
    print_header("Pair", "Bars", "Volatility x2", "x4", "x0.25", "Correlation to 0", "negated")
    for (key, prices), bar_seconds in itertools.product(list(pairs.items())[:4], (1, 60)):
        x, y = compute_returns(prices, bar_seconds)
        day_rows = DAY_SECONDS // bar_seconds
        rows = np.flatnonzero(np.isfinite(x))
        first_row = max(TUNING_DAYS[key], 1) * day_rows
        # A change needs a day of data after it.
        rows = rows[rows >= first_row]
        rows = rows[rows < len(x) - day_rows]
        signs, delays = np.random.default_rng(0).choice([-1, 1], len(x)), []
        for row in rows[np.linspace(0, len(rows) - 1, 10).astype(int)]:
            is_changed = np.arange(len(x)) >= row
            changes = [[np.where(is_changed, factor * x, x)] for factor in (2, 4, 0.25)]
            changes += [[x, np.where(is_changed, factor * y, y)] for factor in (signs, -1)]
            delays.append([measure_delay(inputs, row, bar_seconds) for inputs in changes])
        cells = [format_delays(hours, 24) for hours in np.transpose(delays) * 24 / day_rows]
        print_row(", ".join(key[1:]), f"{bar_seconds} s", *cells)


def print_daily_alerts(directory):
    paths = [directory / f"daily/{name}-USD.csv" for name in ("BTC", "ETH")]
    closes = pd.concat([pd.read_csv(path, index_col=0).iloc[:, -1] for path in paths], axis=1)
    returns = np.log(closes.sort_index()).diff()
    print_header("Daily closes", "Alerts")
    for name, columns in {"BTC": [0], "ETH": [1], "correlation": [0, 1]}.items():
        alerts = find_alerts(returns.to_numpy().T[columns], DAY_SECONDS)
        print_row(name, ", ".join(returns.index[alerts]) or "none")


# Simulations


def simulate_returns(rng, row_count, correlation=0.8, degrees=5, clustering=0.0):
    """Return two Student's t streams. `clustering` is the deviation of their log volatility."""
    x, noise = rng.standard_t(degrees, (2, row_count))
    persistence = 0.99
    shocks = rng.normal(size=row_count) * clustering * np.sqrt(1 - persistence**2)
    volatility = np.exp(lfilter([1], [1, -persistence], shocks))
    return volatility * np.array([x, correlation * x + np.sqrt(1 - correlation**2) * noise])


def compute_cycle(name, hours):
    """Return the relative volatility at `hours` since the start, and NaN while closed."""
    hour = (hours + (name == EARLY_OPEN) * (hours > 240)) % 24
    if name == SESSION_TIME:
        hour = 9.5 + hours % 6.5
    if name.startswith("equities"):
        session_fraction = np.where((hour >= 9.5) & (hour < 16), (hour - 9.5) / 6.5, np.nan)
        return 1 + 3 * np.exp(-10 * session_fraction) + np.exp(-10 * (1 - session_fraction))
    if name == "FX sessions":
        return np.select([hour < 7, hour < 12, hour < 16, hour < 21], [1, 2, 3, 1.8], 0.8)
    return np.exp(0.5 * np.sin(2 * np.pi * hour / 24))


CYCLES = "equities", EARLY_OPEN, SESSION_TIME, "FX sessions", "sinusoid"


def simulate_cycle(rng, name, bar_seconds, day_count):
    """Return returns that start at a random time. Their correlation rises with the volatility."""
    row_count = day_count * DAY_SECONDS // bar_seconds
    volatility = compute_cycle(name, rng.uniform(0, 24) + np.arange(row_count) * bar_seconds / 3600)
    correlation = 0.75 - 0.3 / volatility
    return volatility * simulate_returns(rng, row_count, correlation)


def print_simulated_false_alarms():
    print_header("Returns", "Budget in rows", "Allowed", "Volatility", "Correlation")
    models = {"Gaussian": (1e9, 0), "t(3)": (3, 0), "t(5), clustered": (5, 0.5)}
    for (name, (degrees, clustering)), budget in itertools.product(models.items(), (10**4, 10**6)):
        counts = np.zeros(2, int)
        for rng in map(np.random.default_rng, range(100)):
            returns = simulate_returns(rng, 100_000, 0.5, degrees, clustering)
            counts += [len(find_alerts(x, None, budget)) for x in (returns[:1], returns)]
        print_row(name, f"{budget:,}", f"{10**7 // budget:,}", *counts)
    print_header(
        "Cycle",
        "Bars",
        "Allowed",
        "Volatility",
        "on the first day",
        "Correlation",
        "on the first day",
    )
    for name, bar_seconds in itertools.product(CYCLES, (5, 60)):
        counts = np.zeros((2, 2), int)
        for rng in map(np.random.default_rng, range(30)):
            returns = simulate_cycle(rng, name, bar_seconds, 15)
            for i, inputs in enumerate((returns[:1], returns)):
                alerts = find_alerts(inputs, bar_seconds)
                counts[i] += len(alerts), np.sum(alerts * bar_seconds < DAY_SECONDS)
        print_row(name, f"{bar_seconds} s", 15, *counts.ravel())


def print_simulated_delays():
    factors, correlations = (1.5, 2, 4, 0.5), (0.6, 0.4, 0)
    print_header(
        "Setting", *(f"Volatility x{f}" for f in factors), *(f"0.8 to {c}" for c in correlations)
    )
    settings = {
        "no clock": (None, 4000, False),
        "1 s bars, first day": (1, 10_000, False),
        "1 min bars, sinusoid, day 2": (60, 3 * MINUTES_PER_DAY // 2, True),
        "1 min bars, sinusoid, day 8": (60, 15 * MINUTES_PER_DAY // 2, True),
    }
    for name, (bar_seconds, row, has_cycle) in settings.items():
        rows, delays = np.arange(row + 3000), []
        for rng in map(np.random.default_rng, range(100, 120)):
            cycle = compute_cycle("sinusoid", rng.uniform(0, 24) + rows / 60) if has_cycle else 1
            x = cycle * simulate_returns(rng, len(rows))[0]
            changes = [[np.where(rows >= row, factor * x, x)] for factor in factors]
            changes += [
                cycle * simulate_returns(rng, len(rows), np.where(rows >= row, correlation, 0.8))
                for correlation in correlations
            ]
            delays.append([measure_delay(inputs, row, bar_seconds) for inputs in changes])
        print_row(name, *(format_delays(column, 3000) for column in np.transpose(delays)))


if __name__ == "__main__":
    real_pairs = {key: load_prices(Path(sys.argv[1]), *key) for key in TUNING_DAYS}
    print_real_false_alarms(real_pairs)
    print_real_delays(real_pairs)
    print_daily_alerts(Path(sys.argv[1]))
    print_simulated_false_alarms()
    print_simulated_delays()
