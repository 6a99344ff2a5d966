"""The tables of docs/lead-lag.md that use recorded feeds and the default pair monitor."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import streamts as st
from benchmarks.studies.lead_lag import print_row
from benchmarks.studies.lead_lag.markets import (
    HELD_OUT_PAIRS,
    LONG_PAIR,
    RIVER_DELAYS,
    TRIAL_PAIRS,
    compute_leader_shares,
    load_feed,
    make_unrelated,
    run_monitor,
    run_trials,
    thin_feed,
)

SHIFTS = 0.1, 0.5, 5.0  # in seconds
THINNED_SHARES = 0.5, 0.1
SEED = 10_000


def print_shift_tables(data_directory: Path) -> None:
    """Print the median minutes to an alert and the misses, for each pair and shift."""
    for pairs in TRIAL_PAIRS, HELD_OUT_PAIRS:
        print_row("Pair", *(f"+{shift:g} s" for shift in SHIFTS), header=True)
        results = []
        for name, files in pairs.items():
            a, b = (load_feed(data_directory, file) for file in files)
            trials = np.array([list(run_trials(a, b, shift, SEED)) for shift in SHIFTS])
            results.append(trials)
            print_row(name, *(f"{np.median(m):.0f}, {np.isinf(m).sum()}" for m in trials[:, :, 0]))
        minutes, errors, other_alerts = np.concatenate(results, axis=1).transpose(2, 0, 1)
        print_row(f"Noticed, of {minutes.shape[1]}", *np.isfinite(minutes).sum(axis=1))
        print_row("Median error of the shift", *(f"{e:.0%}" for e in np.nanmedian(errors, axis=1)))
        print_row("Other alerts", *other_alerts.sum(axis=1).astype(int))


def print_unchanged_table(data_directory: Path) -> None:
    names = "Alerts", "First leads", "Second leads", "Related", "Median lead, s", "Detector's, s"
    print_row("Pair", *names, header=True)
    bitflyer = {"bitFlyer, BtcBox": ("bitflyer.csv", "btcbox.csv")}
    descriptions = []
    for name, files in (TRIAL_PAIRS | LONG_PAIR | HELD_OUT_PAIRS | bitflyer).items():
        rows = run_monitor(*(load_feed(data_directory, file) for file in files))
        alerts, defined = rows.query("drift_fired"), rows.dropna(subset="lead_seconds")
        shares = *compute_leader_shares(rows), defined["lead_significant"].mean()
        leads = defined.query("lead_significant")["lead_seconds"], rows["drift_seconds"]
        cells = [f"{share:.0%}" for share in shares] + [f"{lead.median():g}" for lead in leads]
        print_row(name, len(alerts), *cells)
        descriptions += [
            f"{name}, {time}: {alert.drift_old_seconds:g} s to {alert.drift_new_seconds:g} s, "
            f"since {alert.drift_since_seconds:.0f} s before"
            for time, alert in alerts.iterrows()
        ]
    print("", *descriptions, sep="\n")


def print_control_table(data_directory: Path) -> None:
    """Print the share of rows that name a leader, and the alerts, where there is no lead."""
    print_row("Pair", "Made unrelated", "First, thinned", "Second, thinned", "Alerts", header=True)
    for name, files in (TRIAL_PAIRS | HELD_OUT_PAIRS).items():
        a, b = (load_feed(data_directory, file) for file in files)
        controls = [[(a, make_unrelated(b))]] + [
            [(feed, thin_feed(feed, share, SEED)) for share in THINNED_SHARES] for feed in (a, b)
        ]
        cells, alert_count = [], 0
        for pairs in controls:
            shares = []
            for rows in (run_monitor(*pair) for pair in pairs):
                shares.append(sum(compute_leader_shares(rows)))
                alert_count += rows["drift_fired"].sum()
            cells.append(f"{max(shares):.1%}")
        print_row(name, *cells, alert_count)


def print_sample_tables(data_directory: Path) -> None:
    load = functools.partial(load_feed, data_directory)
    print_row("Gauge", "Published, min", "Monitor's median", "`lead_lag`", header=True)
    for gauge, seconds in RIVER_DELAYS.items():
        a, b = load("river/s1"), load(f"river/{gauge}")
        whole = st.lead_lag(a.to_series(), b.to_series(), "5h", log=False).seconds
        median = run_monitor(a, b, "15min")["lead_seconds"].median()
        print_row(gauge, *(f"{value / 60:.0f}" for value in (seconds, median, whole)))
    print_row("Pair", "`lead_lag`, s", "Interval", "p-value", header=True)
    for name, files in (TRIAL_PAIRS | HELD_OUT_PAIRS).items():
        result = st.lead_lag(*(load(file).to_series() for file in files), "20s")
        interval = f"{result.low_seconds:g} to {result.high_seconds:g}"
        print_row(name, f"{result.seconds:g}", interval, f"{result.pvalue:.1g}")


def print_tape_table(data_directory: Path) -> None:
    """Print the 1 min `corr` of all trades, and of those without the off-exchange ones."""
    names = "Median, all trades", "Exchange trades", "Ratio", "Ratio on the last row"
    print_row("Pair", *names, header=True)
    trades = {
        key: pd.read_parquet(data_directory / f"markets/equities/{key.lower()}.parquet")
        .rename(columns={"price": "value"})
        .assign(key=key)
        for key in ("SPY", "BAC", "AIG")
    }
    for keys in itertools.combinations(trades, 2):
        results = []
        for excluded in "", "D":
            frames = (trades[key][trades[key]["exchange"] != excluded] for key in keys)
            ticks = [frame[["time", "key", "value"]] for frame in frames]
            corr = st.pair_monitor(*keys, every="1min").run(*ticks).to_pandas()["corr"].dropna()
            results.append([corr.median(), corr.iloc[-1]])
        medians = (f"{median:.3f}" for median, _ in results)
        print_row(", ".join(keys), *medians, *(f"{ratio:.0%}" for ratio in np.divide(*results)))
