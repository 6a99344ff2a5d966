"""Measure the error rates of lead-lag estimates and alerts, and the detection delay.

python -m benchmarks.studies.lead_lag [TABLE ...] prints the tables of docs/lead-lag.md.
The constants were tuned on seeds below 1,000, which no figure here uses.
"""

import argparse
from pathlib import Path

import numpy as np

import streamts as st
from benchmarks.data import add_data_argument
from benchmarks.studies.lead_lag import (
    CHANGE_SCENARIOS,
    FALSE_ALARM_INTERVAL,
    FEED_SCENARIOS,
    FIRST_SEED,
    ROWS_AFTER_CHANGE,
    STATIONARY_SCENARIOS,
    count_false_alarms,
    evaluate_intervals,
    find_first_true,
    forward_fill,
    inject_delay,
    load_recorded_day,
    mask_hours,
    measure_broad_peak_delays,
    measure_detection_delays,
    measure_false_leader_rate,
    measure_false_positive_rate,
    print_row,
    simulate_broad_peak,
)
from benchmarks.studies.lead_lag.market_tables import (
    print_control_table,
    print_sample_tables,
    print_shift_tables,
    print_tape_table,
    print_unchanged_table,
)
from benchmarks.studies.lead_lag.peak_picker import tune_peak_picker
from benchmarks.studies.lead_lag.subjects import BAR_OPERATORS, MONITOR, Subject


def format_quantiles(detection_delays: np.ndarray) -> list[str]:
    quantiles = np.quantile(detection_delays, [0.5, 0.9], method="higher")
    return [
        f"{delay:,.0f}" if delay < np.inf else f"over {ROWS_AFTER_CHANGE:,}" for delay in quantiles
    ]


def print_estimate_tables(subject: Subject) -> None:
    names = "Unrelated yet significant", "Related and significant", "Coverage", "Median width"
    print_row("Feeds", *names, header=True)
    for name, market_options in FEED_SCENARIOS.items():
        power, coverage, width = evaluate_intervals(500, 2000, subject=subject, **market_options)
        false_positive_rate = measure_false_positive_rate(
            2000, 2000, subject=subject, **market_options
        )
        print_row(
            name, f"{false_positive_rate:.1%}", f"{power:.0%}", f"{coverage:.1%}", f"{width:g}"
        )
    print_row("No lag, one feed ten times sparser", "A leader is reported", header=True)
    for name, fill in ("Missing", np.asarray), ("Held", forward_fill):
        print_row(name, f"{measure_false_leader_rate(1000, 5000, fill, subject):.1%}")


def print_false_alarm_table(subject: Subject) -> None:
    print_row("No change", "False alarms in 20 million rows", "Rows with a known lead", header=True)
    for name, market_options in STATIONARY_SCENARIOS.items():
        alarms, known_fraction = count_false_alarms(
            20, FALSE_ALARM_INTERVAL, subject=subject, **market_options
        )
        print_row(name, alarms, f"{known_fraction:.0%}")


def print_delay_tables(subject: Subject) -> None:
    print_row("Change", "Median delay, rows", "90th percentile", "One right alert", header=True)
    for name, change in CHANGE_SCENARIOS.items():
        detection_delays, correct_fraction = measure_detection_delays(300, *change, subject)
        print_row(name, *format_quantiles(detection_delays), f"{correct_fraction:.1%}")
    if subject is MONITOR:
        return
    print_row("Peak-picker, 3 to 7", "Window", "Median delay, rows", "90th percentile", header=True)
    for corr in 0.6, 0.3:
        for name, transform in ("returns", np.array), ("their signs", np.sign):
            window, detection_delays = tune_peak_picker(corr, transform, 300)
            print_row(
                f"Correlation {corr}, on {name}", f"{window:,}", *format_quantiles(detection_delays)
            )


def print_broad_peak_table(subject: Subject) -> None:
    max_lags = 20, 45, 60, 75, 90
    alarms = np.zeros(len(max_lags), int)
    for pair in (simulate_broad_peak(FALSE_ALARM_INTERVAL, FIRST_SEED + i) for i in range(20)):
        alarms += np.sum(subject.detect_each(*pair, max_lags, FALSE_ALARM_INTERVAL), axis=1)
    names = "False alarms in 20 million rows", "Median delay, minutes", "Within 2 hours"
    print_row("`max_lag`", *names, header=True)
    for max_lag, alarm_count, detection_delays in zip(
        max_lags, alarms, measure_broad_peak_delays(300, max_lags, subject), strict=True
    ):
        print_row(
            f"{max_lag} s",
            alarm_count,
            f"{np.median(detection_delays) / 60:.0f}",
            f"{np.mean(detection_delays <= 7200):.0%}",
        )


def print_recorded_day_table(data_directory: Path, subject: Subject) -> None:
    x, y = load_recorded_day(data_directory)
    gapped_lags = [
        st.lead_lag(mask_hours(x, hour), mask_hours(y, hour), 60).lag for hour in range(8)
    ]
    print(f"\n{st.lead_lag(x, y, 60)}\nWithout 17 hours, from each hour to 07:00: {gapped_lags}")
    hours = range(4, 22, 2)
    print_row("`max_lag`", "Alerts on the day", *(f"{hour:02}:00" for hour in hours), header=True)
    for max_lag in 60, 75, 90, 120, 180:
        runs = [inject_delay(y, hour * 3600) for hour in hours] + [y]
        *delayed_alerts, baseline = (
            subject.detect(x, run, max_lag, FALSE_ALARM_INTERVAL).fired for run in runs
        )
        detection_delays = (
            find_first_true(run[hour * 3600 :])
            for hour, run in zip(hours, delayed_alerts, strict=True)
        )
        print_row(
            f"{max_lag} s", baseline.sum(), *(f"{delay / 60:.0f}" for delay in detection_delays)
        )


def main() -> None:
    market_tables = {
        "shifts": print_shift_tables,
        "unchanged": print_unchanged_table,
        "controls": print_control_table,
        "samples": print_sample_tables,
        "tape": print_tape_table,
    }
    simulated_tables = {
        "estimates": print_estimate_tables,
        "broad": print_broad_peak_table,
        "delays": print_delay_tables,
        "alarms": print_false_alarm_table,
    }
    names = [*market_tables, "day", *simulated_tables]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=names, help="default: all")
    parser.add_argument(
        "--monitor", action="store_true", help="run the pair monitor in place of the bar operators"
    )
    add_data_argument(parser)
    options = parser.parse_args()
    subject = MONITOR if options.monitor else BAR_OPERATORS
    for name in options.tables or names:
        if name in simulated_tables:
            simulated_tables[name](subject)
        elif not options.data.is_dir():
            print(f"Skipping {name}: --data {options.data} is not a directory.")
        elif name == "day":
            print_recorded_day_table(options.data, subject)
        else:
            market_tables[name](options.data)


if __name__ == "__main__":
    main()
