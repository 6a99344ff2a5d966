import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.durations import SECOND
from tests.oracles.order_statistics import compute_order_statistic
from tests.order_statistics.helpers import run_in_all_ways, simulate_values

VALUES = simulate_values(np.random.default_rng(0), 2600)
VALUES[::37] = np.nan
PRESENT = pd.Series(VALUES).dropna()


def assert_matches(operator, expected):
    actual = run_in_all_ways(operator, VALUES)
    np.testing.assert_allclose(actual, expected.reindex(range(VALUES.size)), 1e-13, 1e-13)


@pytest.mark.parametrize("window", [*range(1, 18), 23, 24, 512, 1031])
def test_extrema_match_pandas(window):
    assert_matches(st.RollingMin(window), PRESENT.rolling(window).min())
    assert_matches(st.RollingMax(window, min_periods=1), PRESENT.rolling(window, 1).max())


@pytest.mark.parametrize("window", [1, 2, 7, 8, 9, 512, 1031])
@pytest.mark.parametrize("quantile", [0, 0.1, 0.5, 0.99, 1])
def test_quantile_matches_pandas(window, quantile):
    expected = PRESENT.rolling(window, 1).quantile(quantile)
    assert_matches(st.RollingQuantile(window, quantile, min_periods=1), expected)


@pytest.mark.parametrize(("window", "min_periods"), [(None, None), (None, 600), (30, None)])
def test_drawdown_matches_pandas_and_requires_a_positive_peak(window, min_periods):
    rolling = PRESENT.rolling(window) if window else PRESENT.expanding(min_periods or 1)
    peak = rolling.max()
    assert_matches(st.Drawdown(window, min_periods), PRESENT / peak.where(peak > 0) - 1)


@pytest.mark.parametrize("window", [None, 1])
def test_drawdown_without_a_positive_peak_is_degenerate(window):
    drawdown = st.Drawdown(window)
    assert np.isnan(drawdown.update_many([-2, 0])).all()
    assert drawdown.status == "degenerate"


@pytest.mark.parametrize(
    "operator", [st.RollingMin("16s"), st.RollingMedian("16s"), st.RollingQuantile("31s", 0.8, 3)]
)
def test_duration_across_gaps_matches_oracle(operator):
    values = VALUES[:600].copy()
    for start, length in (50, 7), (100, 8), (150, 15), (200, 16), (300, 100):
        values[start : start + length] = np.nan
    actual = run_in_all_ways(operator.copy_for_graph(SECOND), values)
    np.testing.assert_allclose(actual, compute_order_statistic(operator, values)["value"], 1e-13)


@pytest.mark.parametrize(
    ("create", "name"),
    [
        (lambda: st.RollingQuantile(5, 1.5), "quantile"),
        (lambda: st.RollingQuantile("5s", float("nan")), "quantile"),
        (lambda: st.RollingMedian(0), "window"),
        (lambda: st.RollingMedian(5, min_periods=6), "min_periods"),
        (lambda: st.RollingMax(5, min_periods=0), "min_periods"),
        (lambda: st.Drawdown(min_periods=0), "min_periods"),
    ],
)
def test_invalid_argument_is_named(create, name):
    with pytest.raises(st.ArgumentError, match=f"^{name} must be"):
        create()
