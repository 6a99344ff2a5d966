"""No single row decides a finding, and a real move stays in the data."""

import numpy as np
import pytest

import streamts as st
from streamts.app.report import build_report
from tests.report.inputs import build_tables

X, Y = st.simulate.market(750, lag=0, corr=0.8, volatility=0.02, seed=1)


def compute_correlation(x, y):
    return np.corrcoef(np.diff(np.log([x, y])))[0, 1]


def scale_rows(values, rows, factor):
    scaled = values.copy()
    scaled[rows] *= factor
    return scaled


@pytest.mark.parametrize("row", [0, 1, 400, 749])
@pytest.mark.parametrize("factor", [100, 1.8, 0, -1])
def test_one_bad_close_is_named_and_changes_no_finding(row, factor):
    tables = build_tables("1d", x=scale_rows(X, row, factor), y=Y)
    result = build_report(tables).json()
    assert result["corr"] == pytest.approx(compute_correlation(X, Y), abs=0.01)
    assert (result["leader"], result["series"][0]["changes"]) == (None, "log returns")
    dates = [str(time.as_py().date()) for time in tables["x"]["time"][row : row + 2]]
    assert any(date in result["findings"][-1] for date in dates)


@pytest.mark.parametrize("factor", [1 / 2, 1 / 20, 10])
def test_split_is_named_and_no_value_is_rejected(factor):
    tables = build_tables("1d", x=scale_rows(X, slice(300, None), factor), y=Y)
    result = build_report(tables).json()
    series = result["series"][0]
    assert result["corr"] == pytest.approx(compute_correlation(X, Y), abs=0.01)
    assert (series["rejected"], series["last"]) == (0, X[-1] * factor)
    assert [(jump["before"], jump["after"]) for jump in series["jumps"]] == [
        (X[299], X[300] * factor)
    ]
    assert build_report(tables, filter_outliers=False).json()["corr"] < 0.65


def test_crash_of_related_series_is_kept():
    x, y = (scale_rows(prices, slice(300, None), 0.6) for prices in (X, Y))
    result = build_report(build_tables("1d", x=x, y=y)).json()
    assert result["corr"] == pytest.approx(compute_correlation(x, y))


def test_one_common_jump_does_not_relate_independent_series():
    x, y = (scale_rows(prices, slice(300, None), 0.3) for prices in (X, Y[::-1]))
    assert compute_correlation(x, y) > 0.7
    assert abs(build_report(build_tables("1d", x=x, y=y)).json()["corr"]) < 0.1


def test_recovery_from_a_gradual_fall_is_no_jump(data):
    ticks = st.read_ticks(data / "series/machine_temperature_system_failure.csv")
    [series] = build_report({"machine": ticks}).json()["series"]
    assert (series["rejected"], series["jumps"]) == (0, [])


def test_jump_in_signed_values_changes_no_correlation():
    x, y = np.log(X) - 5, np.log(Y) - 5
    result = build_report(build_tables("1d", x=x + 3 * (np.arange(x.size) >= 300), y=y)).json()
    assert result["series"][0]["changes"] == "differences"
    assert result["corr"] == pytest.approx(compute_correlation(X, Y), abs=0.01)
