"""Monthly data, `--offset` and `--calendar`, in `watch`, `report` and `pair_monitor`."""

import json

import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.app.settings import choose

PERIODS = [("1mo", "MS", "ME", 240), ("3mo", "QS", "QE", 80), ("1y", "YS", "YE", 50)]


def simulate_pair(first_times, second_times):
    """Return two tables of ticks, and the correlation of their returns, which is about 0.91."""
    covariance = np.array([[1, 0.91], [0.91, 1]]) / 2500
    returns = np.random.default_rng(1).multivariate_normal([0, 0], covariance, len(first_times))
    tables = [
        pd.DataFrame({"time": times, "key": key, "value": 100 * np.exp(column.cumsum())})
        for key, times, column in zip("ab", (first_times, second_times), returns.T, strict=True)
    ]
    return tables, np.corrcoef(returns[1:].T)[0, 1]


def write_files(tables):
    for key, table in zip("ab", tables, strict=True):
        table.drop(columns="key").to_csv(f"{key}.csv", index=False)
    return "a.csv", "b.csv"


@pytest.mark.parametrize(("every", "start_rule", "end_rule", "count"), PERIODS)
def test_start_and_end_stamps_give_no_false_leader(cli, every, start_rule, end_rule, count):
    times = [pd.date_range("1975", periods=count, freq=rule) for rule in (start_rule, end_rule)]
    tables, corr = simulate_pair(*times)
    paths = write_files(tables)
    watch = cli("watch", *paths)
    assert f"--every {every} " in watch.stderr
    for rows in watch.rows, st.pair_monitor("a", "b", every=every).run(*tables).to_pylist():
        assert len(rows) == count
        assert rows[-1]["corr"] == pytest.approx(corr, abs=0.01)
        assert not any(row["lead_leader"] for row in rows)
    report = json.loads(cli("report", *paths, "--json").stdout)
    assert (report["every"], report["leader"]) == (every, None)
    assert f"correlate at {corr:.2f}" in " ".join(report["findings"])


@pytest.mark.parametrize(
    ("rule", "every"),
    [("BME", "1mo"), ("WOM-1FRI", "1mo"), ("6MS", "6mo"), ("4W", "4w"), ("30D", "30d")],
)
def test_default_bars_tell_months_from_fixed_periods(rule, every):
    times = pd.date_range("2000", periods=60, freq=rule)
    assert choose({"a": simulate_pair(times, times)[0][0]}).every == every


@pytest.mark.parametrize(
    ("flags", "first_time", "count"),
    [
        (["--calendar", "XNYS"], "2024-01-02T14:30", 61),
        (["--offset", "17h", "--tz", "America/New_York"], "2023-12-31T22:00", 91),
    ],
)
def test_flags_set_where_bars_begin(cli, flags, first_time, count):
    times = pd.date_range("2024-01-01 05:30", "2024-03-31 05:30", freq="h", tz="UTC")
    paths = write_files(simulate_pair(times, times)[0])
    watch = cli("watch", *paths, "--every", "1d", *flags)
    assert (watch.rows[0]["time"][:16], len(watch.rows)) == (first_time, count)
    assert " ".join(flags[:2]) in watch.stderr
    report = cli("report", *paths, "--every", "1d", *flags, "--json")
    assert f"over {count - 1} shared intervals" in report.stdout
